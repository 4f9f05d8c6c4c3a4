"""Whatever earlier runs left may be damaged, and tonight is published all the same."""

import getpass
import shutil
from datetime import timedelta

import pytest

from edrisk.analysts.query import query
from edrisk.commands import night as command
from edrisk.commands.monitor import monitor
from edrisk.core.errors import EdriskError
from edrisk.gates.waivers import grant, in_force
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import execute
from edrisk.runtime import clock
from edrisk.workspace.folder import Workspace
from tests import damages
from tests.demo_site import LAST_NIGHT, run_night
from tests.runner import toys

pytestmark = pytest.mark.slow
YESTERDAY = LAST_NIGHT - timedelta(days=1)


@pytest.fixture(scope="module")
def used(trained, tmp_path_factory):
    """With a night, its monitoring, a standing waiver and a killed run."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("used") / "workspace"))
    command.night(workspace.root, YESTERDAY.isoformat(), waive=["no_visits"], reason="Closed.", until="2026-03-09")
    monitor(workspace.root, YESTERDAY.isoformat())
    killed = begin_night(workspace, "main", YESTERDAY)
    execute(toys.SCORE, killed, "main")
    killed.sign_of_life.release()
    return workspace


@pytest.mark.parametrize(
    ("damage", "patterns", "retains"),
    [
        (damages.truncate, ["risk/**/*.parquet", "runs/**/*.*", "staging/*/plan.json"], False),
        (damages.flip, ["runs/**/*.*", "staging/*/journal/*"], True),
        (damages.reshape, ["risk/**/*.parquet", "runs/**/*.json"], False),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_tonight_is_published_and_each_damaged_file_is_named(
    used, tmp_path, caplog, monkeypatch, damage, patterns, retains
):
    workspace = Workspace(shutil.copytree(used.root, tmp_path / "workspace"))
    patterns = [*patterns, "waivers/*", "reports/.runs.parquet", "monitoring/*/summary.json"]
    paths = [path for pattern in patterns for path in workspace.root.glob(pattern)]
    for path in (*paths, *workspace.reports.rglob("*.html"), workspace.catalog):
        damage(path)
    if retains:
        monkeypatch.setattr(clock, "now", lambda: LAST_NIGHT)
        toys.configure(workspace, '[retention]\nrun_records = "7d"\nunpromoted_models = "7d"')

    tonight = run_night(workspace)
    assert [path for path in paths if str(path) not in caplog.text and (path.exists() or not retains)] == []
    assert "unexpected" not in caplog.text
    assert any(workspace.runs.glob("*-train-*")) != retains
    assert list(workspace.staging.iterdir()) == []
    assert tonight["run_id"][0] in (workspace.reports / "index.html").read_text("utf-8")
    current = query(workspace, "SELECT count(*), any_value(last_run_status) FROM current_risks")
    assert current.row(0) == (len(tonight), "published")


def test_a_user_without_a_name_can_waive(workspace, monkeypatch):
    def nameless():
        raise KeyError("getpwuid(): uid not found")

    monkeypatch.setattr(getpass, "getuser", nameless)
    run = begin_night(workspace, "main", LAST_NIGHT)
    grant(run, ["no_visits"], "Closed.")
    assert in_force(run)["no_visits"].by.startswith("user ")


def test_one_sites_crash_skips_no_other(workspace, monkeypatch):
    def begin(workspace, site, as_of):
        if site == "main":
            raise ValueError(toys.PATIENT)
        raise EdriskError(f"{site} had its turn.")

    toys.configure(workspace, '[sources.north]\nlocation = "warehouse"')
    monkeypatch.setattr(command, "begin_night", begin)
    with pytest.raises(EdriskError, match=r"(?s)unexpected ValueError.*north had its turn") as caught:
        command.night(workspace.root, LAST_NIGHT.isoformat())
    assert toys.PATIENT not in str(caught.value)

import shutil
import threading
from concurrent.futures import Future
from datetime import timedelta

import polars as pl
import pytest

from edrisk.commands import backfill as command
from edrisk.commands.backfill import backfill
from edrisk.core.errors import EdriskError, GateStop
from edrisk.stages import extract
from edrisk.stages import night_gates as gates
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record
from tests.demo_site import LAST_NIGHT, run_night
from tests.runner import toys

pytestmark = pytest.mark.slow
DAY = timedelta(days=1)


def kinds(workspace):
    return [pl.read_parquet(path)["run_kind"][0] for _, path in sorted(workspace.published("main").items())]


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(command, "NIGHT", (toys.SCORE, toys.PUBLISH))


@pytest.mark.drill
def test_a_backfill_gives_the_live_risks_and_marks_them(workspace):
    live = run_night(workspace)
    backfill(workspace.root, "2026-03-01", "2026-03-01", replace=True)
    filled = pl.read_parquet(workspace.published("main")[LAST_NIGHT])
    assert set(filled["run_kind"]) == {"backfill"}
    assert filled.drop("run_id", "run_kind").equals(live.drop("run_id", "run_kind"))


@pytest.mark.usefixtures("quick")
def test_it_resumes_around_live_nights_and_refreshes_once(workspace, monkeypatch, capsys):
    # A night from cron starts some seconds late.
    toys.night(workspace, LAST_NIGHT - DAY + timedelta(seconds=7))
    backfill(workspace.root, "2026-02-26", "2026-02-26")
    refreshes = []
    monkeypatch.setattr("edrisk.runner.refresh.refresh", refreshes.append)
    backfill(workspace.root, "2026-02-26", "2026-03-01")
    assert kinds(workspace) == ["backfill", "backfill", "live", "backfill"]
    assert capsys.readouterr().out.splitlines()[-1] == "main: 2 published, 2 published before"
    assert refreshes == [workspace]


@pytest.mark.usefixtures("quick")
def test_a_gate_stops_its_own_night_only(workspace, monkeypatch):
    score = toys.score
    monkeypatch.setattr(
        toys, "score", lambda run, site: (toys.stop if run.plan.as_of < LAST_NIGHT else score)(run, site)
    )
    with pytest.raises(GateStop, match="2026-02-28 02:00 UTC: The lab feed is empty"):
        backfill(workspace.root, "2026-02-28", "2026-03-01")
    assert list(workspace.published("main")) == [LAST_NIGHT]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("2026-01-01", "2026-03-01"), "would know its future"),
        (("2026-03-01", "2026-02-01"), "is after --to"),
        (("2026-03-01", "2999-01-01"), "has not come yet"),
        (("1 March", "2026-03-01"), "--from '1 March' is not a date"),
        (("2026-03-01", "2026-03-01", ["mian"]), r"no \[sources.mian\]"),
    ],
)
def test_a_wrong_request_runs_nothing(workspace, arguments, message):
    with pytest.raises(EdriskError, match=message):
        backfill(workspace.root, *arguments)
    assert len(list(workspace.runs.iterdir())) == 1


@pytest.mark.drill
def test_a_night_prepared_early_equals_one_run_by_itself_also_after_a_stop(workspace, tmp_path, monkeypatch):
    stopped, judge = LAST_NIGHT - DAY, gates.judge

    def stop_one(run, *arguments):
        return toys.stop(run, "main") if run.plan.as_of == stopped else judge(run, *arguments)

    monkeypatch.setattr(gates, "judge", stop_one)
    apart = Workspace(shutil.copytree(workspace.root, tmp_path / "apart"))
    with pytest.raises(GateStop):
        backfill(workspace.root, "2026-02-26", "2026-03-01")
    records = [read_record(workspace, path.name) for path in sorted(workspace.runs.glob("*-main-*"))]
    assert [(r.status, r.as_of - r.window_start) for r in records] == [
        ("done", DAY),
        ("done", DAY),
        ("stopped", DAY),
        ("done", 2 * DAY),
    ]
    assert not list(workspace.staging.iterdir())
    for as_of, path in sorted(workspace.published("main").items()):
        assert (
            pl.read_parquet(path).drop("run_id", "run_kind").equals(run_night(apart, as_of).drop("run_id", "run_kind"))
        )


def test_a_source_that_fails_leaves_one_record_and_nothing_staged(workspace):
    (workspace.root / "warehouse" / "lab_result.parquet").unlink()
    with pytest.raises(EdriskError, match="no table lab_result"):
        backfill(workspace.root, "2026-02-26", "2026-03-01")
    assert [read_record(workspace, path.name).status for path in workspace.runs.glob("*-main-*")] == ["failed"]
    assert not list(workspace.staging.iterdir())


@pytest.mark.usefixtures("quick")
def test_ctrl_c_during_a_query_ends_every_site(workspace, monkeypatch, capsys):
    def query(run, site):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(toys, "score", query)
    toys.configure(workspace, '[sources.south]\nlocation = "warehouse"')
    with pytest.raises(KeyboardInterrupt):
        backfill(workspace.root, "2026-02-27", "2026-03-01")
    (record,) = (read_record(workspace, path.name) for path in workspace.runs.glob("*-main-*"))
    assert record.message == "The run was interrupted during score."
    assert "south" not in capsys.readouterr().out
    assert not list(workspace.staging.iterdir())


@pytest.mark.usefixtures("quick")
def test_ctrl_c_while_waiting_for_the_next_night_leaves_nothing_staged(workspace, monkeypatch):
    def interrupt_once(future):
        monkeypatch.setattr(Future, "exception", wait)
        raise KeyboardInterrupt

    wait = Future.exception
    monkeypatch.setattr(Future, "exception", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        backfill(workspace.root, "2026-02-27", "2026-03-01")
    assert kinds(workspace) == ["backfill"]
    assert not list(workspace.staging.iterdir())


@pytest.mark.parametrize(("threads", "is_early"), [(1, False), (2, True)])
def test_one_thread_gets_no_head_start(workspace, monkeypatch, threads, is_early):
    readers = []
    monkeypatch.setattr(extract, "extract", lambda run, site: readers.append(threading.current_thread()) or {})
    monkeypatch.setattr(command, "NIGHT", (command.NIGHT[0], toys.SCORE, toys.PUBLISH))
    toys.configure(workspace, f"[resources]\nthreads = {threads}")
    backfill(workspace.root, "2026-02-28", "2026-03-01")
    assert sorted(reader is not threading.main_thread() for reader in readers) == [False, is_early]

"""Runs the manual's `sh` blocks."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from edrisk.analysts.query import query
from edrisk.cli import app
from edrisk.runtime import clock
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import read_card, versions
from tests.demo_site import LAST_NIGHT, create_workspace, run_night
from tests.docs.manual import DOCS, NOT_RUN, PAGES, ROOT, blocks, prose
from tests.drills.stack import free_port
from tests.pipeline import patients_since

pytestmark = pytest.mark.drill
# The versions that the pages name, and their places among the workspace's, by as-of.
VERSIONS = {"20260128T040000Z-5d1e07b3": 0, "20260301T020000Z-889a97c8": -1}


def test_the_tutorial_delivers_its_patients_alert(trained, tmp_path):
    """The tests' small site stands in for the demo's. Its last night is long past, as for a reader who comes back."""
    demo = Workspace(shutil.copytree(trained.root, tmp_path / "demo"))
    run_night(demo)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(blocks("sh", "tutorial.md")).replace("8099", str(free_port()))
    with (tmp_path / "printed").open("w") as output:
        arguments = ["bash", "-e", "-o", "pipefail", "-c", script]
        shell = subprocess.Popen(arguments, cwd=tmp_path, stdout=output, stderr=output, start_new_session=True)
    try:
        code = shell.wait(timeout=600)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "printed").read_text(encoding="utf-8")
    assert code == 0, printed

    visit_id = pl.read_csv(demo.root / "warehouse" / "bedside.csv")["Encounter"].item()
    (message,) = (json.loads(text) for text in re.findall("Received: (.*)", printed) if visit_id in text)
    (shown,) = (json.loads(text.removeprefix("Received: ")) for text in blocks("text", "tutorial.md"))
    assert message.keys() == shown.keys()
    assert (message["type"], message["red_flag"]) == (shown["type"], shown["red_flag"])


@pytest.fixture
def readers_folder(workspace, monkeypatch):
    """The workspace as the current folder, with the files that the pages speak of, on its last night."""
    ago = datetime.now(UTC) - LAST_NIGHT
    monkeypatch.setattr(clock, "now", lambda: datetime.now(UTC) - ago)
    monkeypatch.chdir(workspace.root)
    monkeypatch.delenv("EDRISK_WORKSPACE", raising=False)
    # So short a history trains quickly, and gives provisional models, which no chance can make unsound.
    tables = patients_since(LAST_NIGHT - timedelta(days=8))
    warehouse.write(tables, workspace.root / "warehouse")
    create_workspace(workspace.root.with_name("south"), tables)
    (workspace.root / "export.csv").write_text(blocks("csv")[0], encoding="utf-8")
    ages, chances = np.random.default_rng(0).uniform(20, 90, (2, 200))
    cohort = {"age": ages.round(), "pulse": (chances + 40).round()[::-1], "died": ages > chances + 10}
    pl.DataFrame(cohort).write_csv(workspace.root / "cohort.csv")
    # `edrisk watch` sets its own.
    handler = signal.getsignal(signal.SIGTERM)
    yield workspace
    signal.signal(signal.SIGTERM, handler)


def test_the_other_pages_commands_work_in_the_order_of_the_index(readers_folder):
    """They run in this process, which spares each its imports. So they must be plain calls of edrisk."""
    index = prose(DOCS / "README.md")
    pages = sorted(set(PAGES) - {DOCS / "tutorial.md"}, key=lambda page: index.find(f"{page.parent.name}/{page.name}"))
    for line in (line for text in blocks("sh", *pages) if not text.startswith(NOT_RUN) for line in text.splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "edrisk", line
        assert "://" not in line, "A test reaches no other machine."
        stored = sorted(versions(readers_folder), key=lambda version: read_card(readers_folder, version).as_of)
        arguments = [stored[VERSIONS[each]] if each in VERSIONS else each for each in arguments]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
    runs = query(readers_folder, "SELECT DISTINCT kind, is_tick, status FROM runs WHERE kind <> 'train'").rows()
    assert set(runs) == {
        ("live", False, "published"),
        ("backfill", False, "published"),
        ("backfill", True, "published"),
    }

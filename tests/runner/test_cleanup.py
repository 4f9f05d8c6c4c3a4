import os
from datetime import timedelta

import pytest

from edrisk.runner.begin import begin_night
from edrisk.runner.execute import execute
from edrisk.runtime import clock
from edrisk.workspace.records import read_record
from edrisk.workspace.run import PLAN
from tests.demo_site import LAST_NIGHT
from tests.runner import toys

pytestmark = pytest.mark.slow


def left_behind(workspace, **options):
    """A run whose process has gone."""
    run = begin_night(workspace, "main", LAST_NIGHT, **options)
    execute(toys.SCORE, run, "main")
    run.sign_of_life.release()
    return run


def test_the_next_run_records_and_clears_a_dead_run_but_not_a_live_one(workspace):
    dead, alive = left_behind(workspace), begin_night(workspace, "main", LAST_NIGHT)
    (workspace.staging / "killed-before-its-plan").mkdir()
    toys.night(workspace)
    record = read_record(workspace, dead.id)
    assert (record.status, record.message) == ("failed", "The run was interrupted after score.")
    assert list(workspace.staging.iterdir()) == [alive.folder]
    assert [path.name for path in workspace.locks.glob("run.*")] == [f"run.{alive.id}.lock"]


def test_a_run_between_two_airflow_tasks_is_left_alone_for_a_day(workspace, monkeypatch):
    paused = left_behind(workspace, dag_run="monday")
    toys.night(workspace, dag_run="tuesday")
    assert paused.folder.exists()

    later = clock.now() + timedelta(hours=25)
    monkeypatch.setattr(clock, "now", lambda: later)
    toys.night(workspace)
    assert (paused.folder.exists(), read_record(workspace, paused.id).status) == (False, "failed")


def test_a_dag_run_that_begins_again_ends_its_first_attempt(workspace):
    first = left_behind(workspace, dag_run="monday")
    toys.night(workspace, dag_run="monday")
    assert (first.folder.exists(), read_record(workspace, first.id).status) == (False, "failed")


def test_only_old_drafts_are_removed(workspace):
    old, new = workspace.root / ".risk.duckdb.0a.draft", workspace.reports / ".index.html.0b.draft"
    for draft in (old, new):
        draft.touch()
    os.utime(old, (0, 0))
    toys.night(workspace)
    assert (old.exists(), new.exists()) == (False, True)


def test_a_leftover_that_cannot_be_read_costs_no_night(workspace, caplog):
    newer = left_behind(workspace)
    (newer.folder / PLAN).write_text('{"format_version": 99}')
    assert toys.night(workspace).id == toys.publisher(workspace)
    assert newer.folder.exists()
    assert "Upgrade edrisk" in caplog.text

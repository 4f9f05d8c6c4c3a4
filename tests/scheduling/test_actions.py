import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.scheduling import actions
from edrisk.workspace.records import read_record
from edrisk.workspace.run import Run
from tests.demo_site import LAST_NIGHT
from tests.runner import toys

pytestmark = pytest.mark.slow


def begin(workspace, kind="live", **options):
    return actions.begin(workspace, kind, "a run", LAST_NIGHT.isoformat(), "main", **options)


def set_source(workspace, lines):
    workspace.config.write_text(f"[sources.main]\n{lines}\n")


def test_the_as_of_is_when_the_run_was_due_less_the_lag_unless_one_is_given(workspace):
    set_source(workspace, 'location = "warehouse"\nlag = "90m"\ntimezone = "Asia/Shanghai"')
    assert Run(workspace, begin(workspace)).plan.as_of == LAST_NIGHT - timedelta(minutes=90)
    assert Run(workspace, begin(workspace, as_of="2026-02-20T10:00")).plan.as_of == datetime(2026, 2, 20, 2, tzinfo=UTC)


def test_a_backfill_leaves_a_published_night_unless_asked(workspace):
    toys.night(workspace)
    assert begin(workspace, "backfill") is None
    assert Run(workspace, begin(workspace, "backfill", replace=True)).plan.replaces


@pytest.mark.parametrize(
    ("cron", "is_skipped"),
    [("*/30 * * * *", False), ("0 2,14 * * *", False), ("@hourly", False), ("30 2 * * *", True), ("@daily", True)],
)
def test_a_backfill_of_several_runs_a_day_skips_only_the_published_as_of(workspace, cron, is_skipped):
    toys.configure(workspace, f'[schedule]\nnightly = "{cron}"')
    toys.night(workspace)
    assert begin(workspace, "backfill") is None
    assert (begin(workspace, "backfill", as_of="2026-03-01T02:30") is None) == is_skipped


def test_a_refused_waiver_is_recorded(workspace):
    with pytest.raises(EdriskError, match="no check 'nonesuch'"):
        begin(workspace, waive=["nonesuch"], reason="Known.")
    (folder,) = workspace.runs.glob("*-main-*")
    assert "nonesuch" in read_record(workspace, folder.name).message


def test_no_stage_can_be_skipped_or_run_twice(workspace):
    run_id = begin(workspace)
    counts = actions.stage(workspace, run_id, "extract", "main")
    (workspace.root / "warehouse" / "emg_visit.parquet").unlink()
    assert actions.stage(workspace, run_id, "extract", "main") == counts
    with pytest.raises(EdriskError, match="clean has not passed"):
        actions.stage(workspace, run_id, "publish", "main")

    for _ in range(2):
        actions.report(workspace, run_id)
    assert read_record(workspace, run_id).message == "The run was interrupted after extract."
    with pytest.raises(EdriskError, match="Clear the task `begin`"):
        actions.stage(workspace, run_id, "clean", "main")


@pytest.mark.parametrize(
    ("query", "outcome"),
    [
        ("SELECT '2026-03-01 03:00:00'", None),
        ("SELECT '2026-03-01 02:59:59'", "not loaded through 2026-03-01 03:00 CET"),
        ("SELECT '2026-03-01T02:00:00Z';", None),
        ("SELECT count(*) FROM loads", "not loaded"),
        ("SELECT count(*) = 0 FROM loads", None),
        ("SELECT at FROM loads", "not loaded"),
        ("SELECT max(at) FROM loads", "not loaded"),
        ("SELECT 'no'", "must give a time"),
        ("SELECT 1, 2", "one row with one column"),
    ],
)
def test_readiness_through_a_connection(workspace, monkeypatch, query, outcome):
    with closing(sqlite3.connect(workspace.root / "w.db")) as database:
        database.execute("CREATE TABLE loads (at TEXT)")
    monkeypatch.setenv("EDRISK_CONNECTION_MY_WAREHOUSE", "sqlite:///w.db")
    set_source(workspace, f'location = "airflow://my-warehouse"\ntimezone = "Europe/Oslo"\nreadiness.query = "{query}"')
    run_id = begin(workspace)
    if outcome is None:
        assert actions.stage(workspace, run_id, "wait_for_source", "main") == {}
    else:
        with pytest.raises(EdriskError, match=outcome) as raised:
            actions.stage(workspace, run_id, "wait_for_source", "main")
        assert isinstance(raised.value, SourceUnavailable) == ("not loaded" in outcome)


def test_a_folder_is_ready_once_its_file_is_there_and_a_missed_deadline_is_recorded(workspace):
    set_source(workspace, "location = 'warehouse'\nreadiness.query = \"SELECT max(through) FROM 'done.parquet'\"")
    late = begin(workspace)
    with pytest.raises(SourceUnavailable):
        actions.stage(workspace, late, "wait_for_source", "main")
    actions.report(workspace, late)
    assert "not loaded through" in read_record(workspace, late).message

    pl.DataFrame({"through": [LAST_NIGHT]}).write_parquet(workspace.root / "warehouse" / "done.parquet")
    assert actions.stage(workspace, begin(workspace), "wait_for_source", "main") == {}


def test_an_undefined_connection_says_how_to_define_it(workspace):
    set_source(workspace, 'location = "airflow://nowhere"')
    with pytest.raises(EdriskError, match="set EDRISK_CONNECTION_NOWHERE"):
        actions.stage(workspace, begin(workspace), "extract", "main")

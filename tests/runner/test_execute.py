import shutil
import threading
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.core.errors import Busy, Crash, EdriskError, GateStop
from edrisk.runner.begin import begin_history, begin_night
from edrisk.runner.execute import complete, exclusive, execute, finish
from edrisk.runtime import engine
from edrisk.schemas.stage_order import NIGHT
from edrisk.workspace import locks
from edrisk.workspace.records import read_record
from tests.demo_site import LAST_NIGHT, run_night
from tests.runner import toys

pytestmark = pytest.mark.slow
DAY = timedelta(days=1)


def test_every_stage_of_a_night_can_be_repeated(workspace):
    visits = pl.read_parquet(path := workspace.root / "warehouse" / "emg_visit.parquet")
    # Cleaning sets this age aside, and must do so only once.
    last = pl.col("arrived_at") == pl.col("arrived_at").max()
    visits.with_columns(age=pl.when(last).then(pl.lit("old")).otherwise(pl.col("age").cast(str))).write_parquet(path)
    once = run_night(workspace)

    run = begin_night(workspace, "main", LAST_NIGHT)
    counts = {stage.name: [execute(stage, run, "main") for _ in range(2)] for stage in NIGHT}
    finish(run)

    assert all(first == second for first, second in counts.values())
    assert counts["clean"][0]["rejects"] > 0
    assert_frame_equal(pl.read_parquet(workspace.published("main")[LAST_NIGHT]).drop("run_id"), once.drop("run_id"))
    made = [path for name in ("runs", "risk", "models") for path in (workspace.root / name).rglob("*")]
    assert [path for path in made if path.stat().st_mode & 0o007] == []


def test_an_unexpected_error_is_told_without_its_text(workspace, caplog):
    run = begin_night(workspace, "main", LAST_NIGHT)
    with pytest.raises(Crash, match=r"unexpected ValueError at execute.py:\d+") as raised:
        complete((toys.CRASH,), run)
    assert read_record(workspace, run.id).message == str(raised.value)
    written = [path.read_bytes() for path in (*run.record.rglob("*.json"), *workspace.reports.rglob("*.html"))]
    assert toys.PATIENT not in f"{raised.value}{caplog.text}{written}"


def test_a_full_disk_leaves_the_last_night_and_no_half_file(workspace):
    before = toys.night(workspace)
    run = begin_night(workspace, "main", LAST_NIGHT)
    with pytest.raises(Crash, match="The disk is full"):
        complete((toys.SCORE, toys.FILL_DISK, toys.PUBLISH), run, refreshes=False)
    assert toys.publisher(workspace) == before.id
    assert sorted(path.name for path in run.record.iterdir()) == ["risk_scores.parquet", "run.json"]
    assert not run.folder.exists()


def test_a_broken_report_changes_no_outcome(workspace, monkeypatch, caplog):
    monkeypatch.setattr("edrisk.runner.refresh.report", lambda run: 1 / 0)
    assert toys.night(workspace, refreshes=True).id == toys.publisher(workspace)
    assert "could not be brought up to date" in caplog.text

    run = begin_night(workspace, "main", LAST_NIGHT)
    with pytest.raises(GateStop, match="lab feed"):
        complete((toys.STOP,), run)
    assert read_record(workspace, run.id).status == "stopped"


def test_a_night_without_a_model_is_recorded_and_reported(workspace):
    for folder in (workspace.models, workspace.runs, workspace.reports):
        shutil.rmtree(folder)
    with pytest.raises(EdriskError, match="Run `edrisk train`"):
        begin_night(workspace, "main", LAST_NIGHT)
    (folder,) = workspace.runs.iterdir()
    record = read_record(workspace, folder.name)
    assert (record.status, record.model_version, record.as_of) == ("failed", None, LAST_NIGHT)
    assert "No model is in service" in next(workspace.reports.rglob(f"{folder.name}.html")).read_text()
    assert not any(workspace.staging.iterdir())


def test_a_second_run_of_a_site_waits_for_the_first(workspace):
    first = locks.lock(workspace, "live.main")
    first.acquire()
    was_published = []
    threading.Timer(0.5, lambda: (was_published.extend(workspace.published("main")), first.release())).start()
    assert toys.night(workspace).id == toys.publisher(workspace)
    assert (first.is_locked, was_published) == (False, [])


def test_only_the_same_work_keeps_a_night_out(workspace):
    toys.configure(workspace, '[schedule]\noverlap_wait = "0m"')
    training, backfill = begin_history(workspace, LAST_NIGHT), begin_night(workspace, "main", LAST_NIGHT, "backfill")
    with exclusive(training), exclusive(backfill):
        published = toys.night(workspace)
    assert training.folder.exists()

    with (
        exclusive(begin_night(workspace, "main", LAST_NIGHT)),
        pytest.raises(Busy, match=r"\(live.main\) is still at work"),
    ):
        toys.night(workspace)
    assert toys.publisher(workspace) == published.id


def test_an_open_catalog_blocks_nothing_and_shows_the_new_night(workspace):
    toys.night(workspace, LAST_NIGHT - DAY, refreshes=True)
    with engine.connect(workspace.catalog) as analyst:
        assert engine.scalar(analyst, "SELECT count(*) FROM risk_scores") == 1
        toys.night(workspace, refreshes=True)
        assert engine.scalar(analyst, "SELECT count(*) FROM risk_scores") == 2


@pytest.mark.parametrize(("days_missed", "window"), [(0.25, 1), (3, 3), (20, 7)])
def test_the_window_reaches_back_to_the_last_published_night(workspace, days_missed, window):
    toys.night(workspace, LAST_NIGHT - days_missed * DAY)
    assert begin_night(workspace, "main", LAST_NIGHT).plan.window_start == LAST_NIGHT - window * DAY

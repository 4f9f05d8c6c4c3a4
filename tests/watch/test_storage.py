import multiprocessing
import threading
from datetime import timedelta

import pytest

from edrisk.analysts.query import query
from edrisk.gates.previous_nights import previous_risks
from edrisk.runner import cleanup, retention, tick_records
from edrisk.runner.begin import begin_night
from edrisk.runtime import clock
from edrisk.settings.operations import Retention
from edrisk.workspace import published
from edrisk.workspace.ticks import segments
from tests.drills import kill_points
from tests.watch.ticks import at, night, supply, tick

pytestmark = pytest.mark.slow
DAY = 288


def rows(workspace, text):
    return query(workspace, text).rows()


def stored(workspace, *limits):
    return [(as_of, table["risk"].to_list()) for as_of, table in published.tables(workspace, "main", *limits)]


def test_ticks_share_files_and_come_back_whole(workspace, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 4)
    monkeypatch.setattr(tick_records, "PUBLISHED_KEPT", 2)
    tables = {0: {"a": 0.1, "b": 0.2}, 2: {"a": 0.3, "b": 0.2}, 3: {}, 4: {"b": 0.4}, 1: {"a": 0.5}}
    for number, risks in tables.items():
        tick(workspace, number, risks)
    assert tick(workspace, 4, {"b": 0.9}) == {"status": "published"}

    assert stored(workspace) == [(at(n), sorted(tables[n].values(), reverse=True)) for n in range(5)]
    assert stored(workspace, at(1), at(3)) == [(at(2), [0.3, 0.2]), (at(3), [])]
    assert len(list(workspace.tick_scores.glob("*/*"))) == 2
    assert len(list((workspace.ticks / "records").iterdir())) == 2
    assert rows(workspace, "SELECT risk FROM visit_history WHERE visit_id = 'a' ORDER BY as_of") == [
        (0.1,),
        (0.5,),
        (0.3,),
    ]
    assert rows(workspace, "SELECT as_of, risk, last_run_status FROM current_risks") == [(at(4), 0.4, "published")]
    assert rows(workspace, "SELECT count(*) FROM runs WHERE is_tick AND status = 'published'") == [(5,)]
    assert rows(workspace, "SELECT n_visits, round(expected_events, 9) FROM daily_summary") == [(2, 0.7)]
    assert not workspace.has_night("main", at(0), "UTC")
    assert not list(workspace.runs.glob("*-main-*"))

    tick(workspace, 5, {})
    assert rows(workspace, "FROM current_risks") == []


def test_a_night_stands_in_place_of_a_tick_and_keeps_its_own_window(workspace):
    night(workspace, -2 * DAY, {"a": 0.5})
    tick(workspace, -1, {"a": 0.1})
    tick(workspace, 0, {"a": 0.2, "b": 0.2})
    for settings, start in ((None, at(-2 * DAY)), (workspace.settings(), at(1 - DAY))):
        run = begin_night(workspace, "main", at(1), tick_by=settings)
        assert run.plan.window_start == start
        cleanup.withdraw(run)
    night(workspace, 0, {"a": 0.3})
    night(workspace, 1, {"a": 0.4})
    assert tick(workspace, 1, {"a": 0.9}) == {"status": "published"}

    assert stored(workspace, at(-2)) == [(at(-1), [0.1]), (at(0), [0.3]), (at(1), [0.4])]
    assert rows(workspace, "SELECT risk FROM risk_scores ORDER BY as_of") == [(0.5,), (0.1,), (0.3,), (0.4,)]
    assert rows(workspace, "SELECT risk FROM current_risks") == [(0.4,)]


def test_stopped_ticks_leave_lines_and_the_last_risks(workspace):
    tick(workspace, 0, {"a": 0.1})
    for number in range(1, 7):
        tick(workspace, number, "down" if number < 6 else "faulty")
    assert rows(workspace, "SELECT as_of, last_run_as_of, last_run_status, last_run_message FROM site_status") == [
        (at(0), at(6), "stopped", "The lab feed is empty.")
    ]
    assert rows(workspace, "SELECT risk, last_run_status FROM current_risks") == [(0.1, "stopped")]
    assert rows(workspace, "SELECT count(*) FROM runs WHERE status = 'failed'") == [(5,)]
    assert len(list((workspace.ticks / "records").iterdir())) == 1 + tick_records.OTHERS_KEPT
    assert not list(workspace.reports.glob("runs/*-main-*"))


def test_the_gates_yardstick_is_one_table_a_date(workspace):
    for number, risk in ((-DAY, 0.1), (1 - DAY, 0.2), (-2, 0.3), (1, 0.5)):
        tick(workspace, number, {"a": risk})
    for number, risk in ((0, 0.4), (2, 0.6)):
        night(workspace, number, {"a": risk})
    run = begin_night(workspace, "main", at(3))
    assert [table["risk"].item() for table in previous_risks(run, "main", 28).values()] == [0.1, 0.4]
    cleanup.withdraw(run)


def test_damaged_files_are_set_aside_and_ticks_go_on(workspace):
    tick(workspace, 0, {"a": 0.1})
    for path in (*workspace.tick_scores.glob("*/*"), *workspace.ticks.glob("log/*")):
        path.write_bytes(path.read_bytes()[:-20])
    assert tick(workspace, 1, {"a": 0.2})["status"] == "published"
    assert rows(workspace, "SELECT risk, last_run_status FROM current_risks") == [(0.2, "published")]
    assert len(list(workspace.root.rglob("*.damaged"))) == 2


def test_retention_removes_old_ticks_but_never_the_newest(workspace, monkeypatch):
    for day in (0, 5, 20):
        tick(workspace, day * DAY, {"a": day / 100})
    for today, left in ((11, [0.05, 0.2]), (100, [0.2])):
        monkeypatch.setattr(clock, "now", lambda today=today: at(today * DAY))
        retention.apply(workspace, Retention(risks=timedelta(days=7)))
        assert [risks[0] for _, risks in stored(workspace)] == left
        assert rows(workspace, "SELECT count(*) FROM runs WHERE is_tick") == [(len(left),)]
        assert len(list((workspace.ticks / "records").iterdir())) == len(left)


@pytest.mark.drill
def test_a_reader_meets_every_tick_once_and_whole(workspace, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 6)
    tick(workspace, 0, {"a": 0.1, "b": 0.2})
    writer = threading.Thread(target=lambda: [tick(workspace, number) for number in range(1, 60)])
    writer.start()
    while writer.is_alive():
        counts = rows(workspace, "SELECT as_of, count(*) FROM risk_scores GROUP BY 1 ORDER BY 1")
        assert counts == [(at(number), 2) for number in range(len(counts))]
        assert rows(workspace, "SELECT count(*), count(DISTINCT as_of) FROM current_risks") == [(2, 1)]


@pytest.mark.drill
@pytest.mark.parametrize(
    ("rename", "is_published"),
    [("records/*-main-tick????????", False), ("risk/ticks/*", False), ("published.json", True), ("ticks/log/*", True)],
)
def test_a_kill_at_any_rename_loses_and_doubles_nothing(workspace, rename, is_published):
    tick(workspace, 0, {"a": 0.1})
    supply(workspace, {"a": 0.2})
    child = multiprocessing.get_context("spawn").Process(
        target=kill_points.before_rename, args=(rename, tick, workspace, 1)
    )
    child.start()
    child.join()
    assert child.exitcode == -9
    expected = [(0.1,), (0.2,)][: 1 + is_published]
    assert rows(workspace, "SELECT risk FROM risk_scores ORDER BY as_of") == expected

    tick(workspace, 2, {"a": 0.3})
    assert rows(workspace, "SELECT risk FROM risk_scores ORDER BY as_of") == [*expected, (0.3,)]
    statuses = query(workspace, "SELECT status FROM runs WHERE is_tick ORDER BY as_of")["status"].to_list()
    assert statuses == ["published", "published" if is_published else "failed", "published"]
    assert not list(workspace.staging.iterdir())

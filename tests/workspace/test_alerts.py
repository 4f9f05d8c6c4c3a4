"""The store of alerts, over tables that are written as words. A step is half an hour."""

import logging
import shutil
from datetime import timedelta
from itertools import count
from unittest import mock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.analysts.query import query
from edrisk.runner import retention
from edrisk.runtime import clock
from edrisk.schemas.alerts import Alerts, Notices, Patients
from edrisk.schemas.frames import conform, polars_schema
from edrisk.schemas.source import TABLES, TAKEN_NAMES
from edrisk.schemas.views import CurrentRisks
from edrisk.settings.operations import Retention
from edrisk.workspace import alerts
from edrisk.workspace.alerts import files, rows
from edrisk.workspace.alerts.ledger import Ledger
from tests.safety.courses import scores
from tests.stored_runs import bare_workspace, risk_table

# The month turns at step 2.
START, STEP = scores("low")["as_of"][0] - timedelta(hours=1), timedelta(minutes=30)
_runs = count()


@pytest.fixture
def ward(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_high_cut", lambda *_: 0.2)
    return bare_workspace(tmp_path, ["north"])


def write(ward, step, visits, kind="live", run_id=None):
    as_of = START + step * STEP
    listed = pl.concat([scores("low").clear(), *(scores(word, name) for name, word in visits.items())])
    table = risk_table(listed.drop("high_cut", "may_notify"), "north", as_of, run_id or f"run-{next(_runs)}", kind)
    target = ward.risk_file("north", as_of, "UTC")
    target.parent.mkdir(parents=True, exist_ok=True)
    table.write_parquet(target)


def publish(ward, step, kind="live", bed="1", **visits):
    patients = pl.DataFrame({"visit_id": list(visits)}, {"visit_id": pl.String})
    patients = patients.match_to_schema(polars_schema(Patients), missing_columns="insert")
    patients, run_id = patients.with_columns(age=70.0, arrived_at=START, shown_bed=pl.lit(bed)), f"run-{next(_runs)}"
    with alerts.publishing(ward, "north", START + step * STEP, run_id, patients):
        write(ward, step, visits, kind, run_id)


def live(ward, course, first=0, kind="live"):
    for step, word in enumerate(course.split(), first):
        if word != "-":
            publish(ward, step, kind, **({} if word == "gone" else {"a": word}))


def episodes(ward):
    found = conform(alerts.changed(ward, "north"), Alerts).sort("opened_at", "visit_id")
    return [
        f"{visit} {(opened - START) // STEP}-{f'{(ended - START) // STEP} {how}' if ended else ''}"
        for visit, opened, ended, how in found["visit_id", "opened_at", "ended_at", "ended_by"].rows()
    ]


def notices(ward, after=0):
    found = conform(alerts.notices(ward, "north", after), Notices)
    return [f"{visit} {(at - START) // STEP} {kind}" for visit, at, kind in found["visit_id", "as_of", "kind"].rows()]


def ids(ward):
    return alerts.changed(ward, "north").sort("opened_at", "visit_id")["alert_id"].to_list()


def test_runs_give_episodes_and_an_outbox_in_order(ward):
    live(ward, "low high near very low low")
    sequence, revision = alerts.notices(ward, "north")["sequence"][-1], alerts.changed(ward, "north")["revision"][-1]
    live(ward, "low+Lactate low+Lactate+pH gone", 6)
    assert episodes(ward) == ["a 1-5 settled", "a 6-8 gone"]
    assert notices(ward) == ["a 1 opened", "a 3 very_high", "a 6 opened", "a 7 red_flag"]
    assert notices(ward, sequence) == ["a 6 opened", "a 7 red_flag"]
    assert alerts.changed(ward, "north", revision)["flags"].to_list() == ["Lactate; pH low"]
    assert alerts.notices(ward, "north")["alert_id"].to_list() == [each for each in ids(ward) for _ in range(2)]
    assert_frame_equal(query(ward, "FROM alerts ORDER BY revision"), alerts.changed(ward, "north"), check_dtypes=False)


def test_an_update_with_nothing_new_writes_nothing(ward):
    live(ward, "high departed:high")
    revision = alerts.changed(ward, "north")["revision"][0]
    live(ward, "departed:high departed:high gone", 2)
    before = {path: path.stat().st_mtime_ns for path in ward.alerts.rglob("*.parquet")}
    alerts.update(ward, "north")
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert alerts.changed(ward, "north", revision).is_empty()


def test_the_same_item_on_its_other_side_is_a_new_flag(ward):
    live(ward, "low+Potassium=7.1 low+Potassium=6.6 low+Potassium=2.2")
    assert notices(ward) == ["a 0 opened", "a 2 red_flag"]


@pytest.mark.parametrize("n_written", range(3))
def test_a_kill_at_any_write_loses_nothing_and_doubles_nothing(ward, n_written):
    live(ward, "high")
    written, write_file = count(), files.write

    def killed(*arguments):
        if next(written) >= n_written:
            raise KeyboardInterrupt
        write_file(*arguments)

    with mock.patch.object(files, "write", killed), pytest.raises(KeyboardInterrupt):
        publish(ward, 2, a="very", b="high")
    # The rerun replaces the table that was never folded in.
    publish(ward, 2, a="very", b="low")
    assert episodes(ward) == ["a 0-", "b 2-"]
    assert notices(ward) == ["a 0 opened", "a 2 very_high", "b 2 opened"]


def test_a_killed_updates_patient_columns_are_read_back(ward):
    with mock.patch.object(Ledger, "enter", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        publish(ward, 0, a="high")
    alerts.update(ward, "north")
    assert alerts.notices(ward, "north")["visit_id", "arrived_at", "age"].rows() == [("a", START, 70)]


def test_tables_that_came_without_an_update_are_caught_up_with(ward):
    live(ward, "low")
    for step, visits in enumerate([{"a": "high"}, {"b": "high"}, {"a": "very", "b": "event"}], 1):
        write(ward, step, visits)
    alerts.update(ward, "north")
    assert (episodes(ward), notices(ward)) == (["a 1-", "b 2-3 event"], ["a 1 opened", "b 2 opened", "a 3 very_high"])


def test_a_rerun_raises_only_what_is_new(ward):
    publish(ward, 0, a="high", b="low", c="high")
    first = ids(ward)
    publish(ward, 0, a="high", b="high")
    assert (episodes(ward), ids(ward)[::2]) == (["a 0-", "b 0-", "c 0-0 gone"], first)
    assert notices(ward) == ["a 0 opened", "c 0 opened", "b 0 opened"]


def test_history_and_backfills_are_silent_and_swallow_no_live_notice(ward, caplog):
    write(ward, 0, {"a": "high", "b": "very"})
    publish(ward, 1, "backfill", a="high", b="departed:low", c="high")
    before = ids(ward)
    assert (episodes(ward), notices(ward), caplog.text) == (["a 0-", "b 0-1 departed", "c 1-"], [], "")
    publish(ward, 2, a="high", c="high")
    assert (ids(ward), notices(ward)) == (before, ["a 2 opened", "c 2 opened"])


def test_a_filled_gap_shows_its_alerts_and_leaves_the_notified_ones(ward):
    publish(ward, 0, a="high", b="low")
    publish(ward, 8, a="high", b="high", d="near")
    notified = alerts.changed(ward, "north")
    publish(ward, 4, "backfill", a="low", b="high", c="high", d="high")
    assert episodes(ward) == ["a 0-", "c 4-8 gone", "d 4-", "b 8-"]
    silent = ids(ward)[1]
    publish(ward, 6, "backfill", a="low", b="high", c="event", d="near")
    publish(ward, 1, "backfill", a="low", b="low", c="high", d="low")
    assert episodes(ward) == ["a 0-", "c 1-6 event", "d 4-", "b 8-"]
    assert ids(ward)[1] == silent
    assert_frame_equal(alerts.changed(ward, "north").drop_nulls("notified_at"), notified)
    publish(ward, 9, a="high", b="high", d="high")
    assert episodes(ward) == ["a 0-", "c 1-6 event", "d 4-", "b 8-"]
    assert notices(ward) == ["a 0 opened", "b 8 opened", "d 9 opened"]


def test_a_night_that_lands_behind_a_later_run_raises_nothing_again(ward):
    publish(ward, 0, a="departed:high", b="high")
    publish(ward, 2, a="departed:high", b="high")
    publish(ward, 1, a="departed:high", b="high")
    assert (episodes(ward), notices(ward)) == (["a 0-0 departed", "b 0-"], ["a 0 opened", "b 0 opened"])


@pytest.mark.parametrize(("after", "told"), [("event+K event+K", 1), ("event event+K", 2)])
def test_a_late_night_does_not_page_again_for_a_rescued_patient(ward, after, told):
    live(ward, f"high+K {after} - event+K")
    publish(ward, 3, a="event+K")
    publish(ward, 5, a="event+K")
    assert len(notices(ward)) == alerts.changed(ward, "north")["n_notices"].sum() == told


def test_a_live_run_behind_a_backfill_notifies_once(ward):
    live(ward, "high - high", kind="backfill")
    live(ward, "high - high", 1)
    assert (episodes(ward), notices(ward)) == (["a 0-"], ["a 1 opened"])


def test_a_mistyped_future_run_does_not_silence_the_present(ward):
    publish(ward, (clock.now() - START) // STEP + 1000, z="high")
    live(ward, "high very")
    assert notices(ward)[1:] == ["a 0 opened", "a 1 very_high"]
    assert alerts.changed(ward, "north").filter("is_open")["visit_id"].to_list() == ["a"]


def test_a_longer_settle_does_not_join_past_episodes(ward):
    live(ward, "high low low high")
    ward.config.write_text(ward.config.read_text() + '[alerts]\nsettle = "2h"\n')
    live(ward, "low low low low", 4)
    assert episodes(ward) == ["a 0-2 settled", "a 3-7 settled"]


@pytest.mark.parametrize("pattern", ["state", "patients", "episodes/*", "notices/*", "**/*"])
def test_a_damaged_store_is_rebuilt_and_does_not_notify_the_past_again(ward, caplog, pattern):
    live(ward, "high low low high")
    before, cursor = ids(ward), alerts.notices(ward, "north")["sequence"][-1]
    for path in ward.alerts.glob(f"north/{pattern}.*"):
        path.write_bytes(path.read_bytes()[:200])
    assert query(ward, "SELECT visit_id FROM current_risks").item() == "a"
    with caplog.at_level(logging.WARNING):
        live(ward, "high very", 4)
    assert (episodes(ward), ids(ward)) == (["a 0-2 settled", "a 3-"], before)
    assert notices(ward, cursor) == ["a 5 very_high"]
    assert ("rebuilt" in caplog.text) == (pattern != "patients")


def test_a_damaged_newest_table_does_not_hold_up_the_next_run(ward, caplog):
    live(ward, "high high")
    ward.published("north")[START + STEP].write_bytes(b"PAR1")
    live(ward, "very", 2)
    assert notices(ward) == ["a 0 opened", "a 2 very_high"]
    assert "rebuilt" not in caplog.text


def test_a_readers_cursor_outlives_the_whole_store(ward):
    live(ward, "high low low")
    before, cursor = ids(ward), alerts.notices(ward, "north")["sequence"][-1]
    shutil.rmtree(ward.alerts)
    live(ward, "high", 3)
    assert (ids(ward)[:1], notices(ward, cursor)) == (before, ["a 3 opened"])


def test_retention_removes_old_alerts_but_no_open_one(ward):
    publish(ward, 0, a="high", b="high")
    publish(ward, 1, b="high")
    retention.apply(ward, Retention(risks="7d"))
    assert (episodes(ward), notices(ward)) == (["b 0-"], [])
    publish(ward, 2, b="high")
    assert (episodes(ward), notices(ward)) == (["b 0-"], [])


def test_an_alert_has_the_latest_bed_and_a_notice_that_of_its_time(ward):
    ward.config.write_text(ward.config.read_text() + 'show_columns = ["bed", "order"]\n')
    write(ward, 0, {"a": "low"})
    assert query(ward, "SELECT age, bed FROM current_risks").rows() == [(None, None)]
    publish(ward, 2, bed="4", a="high")
    publish(ward, 3, bed="R1", a="high")
    publish(ward, 1, "backfill", bed="9", a="low")
    assert query(ward, 'SELECT age, bed, "order" FROM current_risks').rows() == [(70, "R1", None)]
    publish(ward, 4)
    assert query(ward, "SELECT age, bed, ended_by FROM alerts").rows() == [(70, "R1", "gone")]
    assert alerts.notices(ward, "north")["arrived_at", "bed", "order"].rows() == [(START, "4", None)]


def test_the_daily_summary_counts_a_visit_once_and_keeps_an_alert_that_its_event_followed(ward):
    publish(ward, 2, a="very", b="high", c="near", d="low+pH")
    publish(ward, 4, a="event", b="low", c="departed:low", d="low")
    publish(ward, 5, a="event", b="high", c="departed:low", d="low")
    columns = "risk_band, n_visits, n_in_department, n_event_recorded, expected_events, n_red_flags, n_alerts_opened"
    assert query(ward, f"SELECT {columns} FROM daily_summary ORDER BY ALL").rows() == [
        ("high", 2, 2, 0, pytest.approx(0.31), 1, 3),
        ("low", 1, 0, 0, 0.01, 0, 0),
        ("very_high", 1, 0, 1, 0.6, 0, 1),
    ]


def test_no_shown_column_can_take_the_name_of_one_of_ours():
    ours = {name for shape in (Alerts, Notices, CurrentRisks) for name in polars_schema(shape)}
    assert ours <= TAKEN_NAMES | set(TABLES["emg_visit"].columns)

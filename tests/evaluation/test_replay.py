from datetime import UTC, datetime, time, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.clean.conventions import Conventions
from edrisk.clean.rules import Rules
from edrisk.clean.site import clean
from edrisk.core.resources import RULES
from edrisk.evaluation.alerts import Trigger, alert_figures
from edrisk.evaluation.replay import assign_periods, replay
from edrisk.evaluation.schedule import own_runs, run_times
from edrisk.extract.scope import Scope
from edrisk.extract.staging import stage_source
from edrisk.runtime import engine
from edrisk.settings.config import Settings
from edrisk.settings.operations import Schedule, Watch
from edrisk.snapshots import build

LONGEST_STAY, SETTLE = timedelta(days=3), timedelta(hours=1)
# Nights run at 02:00. With a horizon of 72 h and a lag of 24 h, the last mature one is on the 8th.
AS_OF = datetime(2026, 1, 12, 3, tzinfo=UTC)
TABLES = {
    "emg_visit": """visit_id,patient_id,arrived_at,departed_at,sex,age
        home,1,01 10:00,01 14:00,F,40
        two nights,2,01 20:00,03 09:00,M,70
        between runs,3,02 09:00,02 20:00,M,60
        charted late,4,02 22:00,03 12:00,F,80
        came back,5,03 10:00,03 12:00,F,50
        the return,5,05 10:00,05 18:00,F,50
        never closed,6,01 10:00,,M,30
        too recent,7,08 10:00,09 10:00,M,30""",
    "emg_order": """order_id,visit_id,ordered_at,recorded_at,clinical_record
        1,two nights,03 08:00,03 08:00,CPR started
        2,between runs,02 13:00,02 13:00,CPR started
        3,charted late,03 01:00,03 07:00,CPR started
        4,the return,05 10:00,05 10:00,CPR started
        5,too recent,09 08:00,09 08:00,CPR started""",
    "emg_observation": """visit_id,observed_at,item,value
        two nights,01 21:00,Heart rate,90
        two nights,02 03:00,Heart rate,130""",
    "lab_master": "test_id,visit_id,collected_at",
    "lab_result": "test_id,item,value,resulted_at",
}


def day(number, hour=2):
    return datetime(2026, 1, number, hour, tzinfo=UTC)


def site_settings(follows_patients=True):
    site = {"location": ".", "records_events_after_departure": follows_patients}
    return Settings.model_validate({"sources": {"main": site}})


@pytest.fixture(scope="module")
def cleaned_at(tmp_path_factory):
    folder, rules, site = tmp_path_factory.mktemp("timeline"), Rules.load(RULES), site_settings().sources["main"]
    for name, text in TABLES.items():
        table = pl.read_csv("\n".join(map(str.strip, text.splitlines())).encode(), infer_schema=False)
        table.with_columns(pl.col("^.*_at$").str.replace("^", "2026-01-")).write_csv(folder / f"{name}.csv")

    def connect(as_of):
        path = tmp_path_factory.mktemp("staged") / "staged.duckdb"
        stage_source(site, Scope(as_of, None), path, site="main", base=folder, timezone="UTC")
        db = engine.connect(path)
        clean(db, rules, site, as_of, Conventions(longest_stay=LONGEST_STAY))
        return db

    return connect


@pytest.fixture(scope="module")
def history(cleaned_at):
    with cleaned_at(AS_OF) as db:
        yield db


def replayed(db, follows_patients=True, runs=None):
    periods = db.sql("SELECT visit_id, 'test' AS period FROM visits").pl()
    nights = replay(db, "main", periods, day(1), AS_OF, site_settings(follows_patients), LONGEST_STAY, runs)
    return nights, build.rows_at_moments(db, "main").hstack(nights.scores)


def test_each_night_scores_and_labels_whom_it_would_have(history):
    _, scores = replayed(history)
    assert sorted(scores.select("visit_id", "as_of", "moment", "has_event").rows()) == [
        ("came back", day(4), day(3, 12), True),
        ("charted late", day(3), day(3), False),
        ("home", day(2), day(1, 14), False),
        *(("never closed", day(n), day(n), False) for n in (2, 3, 4)),
        ("too recent", day(9), day(9), None),
        *(("two nights", day(n), day(n), True) for n in (2, 3)),
    ]


@pytest.mark.parametrize("night", [day(2), day(3), day(5)])
def test_the_replay_sees_what_the_real_night_saw(history, cleaned_at, night):
    _, scores = replayed(history)
    ours = build.at_moments(history, "main").take((scores["as_of"] == night).to_numpy())
    with cleaned_at(night) as db:
        real = build.at_night(db, "main", night, night - timedelta(days=1))
    hindsight = ("has_event", "event_at", "departed_at")
    assert_frame_equal(ours.rows.drop(hindsight), real.rows.drop(hindsight))
    assert_frame_equal(ours.values, real.values, check_row_order=False)


def test_a_departed_patient_has_no_label_where_the_site_does_not_follow_them(history):
    _, scores = replayed(history, follows_patients=False)
    assert scores.filter("has_departed")["has_event"].to_list() == [None, None]


def test_alerts_are_counted_against_every_event_including_those_that_no_run_reached(history):
    nights, scores = replayed(history)
    rule = pl.col("visit_id").is_in(["two nights", "charted late", "home"])
    scores = scores.filter("is_mature").with_columns(risk=0.1)
    found = alert_figures(scores, nights.visits.with_columns(site=pl.lit("main")), {"rule": Trigger(rule)}, SETTLE, 0)
    # The return's event is the first visit's too, and counts once.
    assert (found["n_visits"], found["n_scores"], found["n_events"], found["n_events_at_arrival"]) == (7, 8, 4, 0)
    assert [tuple(row.values()) for row in found["scored_before"]] == [(24, 2), (12, 2), (6, 2), (3, 4), (1, 4)]
    (alert,) = found["alerts"]
    # Two nights of one patient are one alert.
    assert (alert["n_alerts"], alert["ppv"].value, alert["sensitivity"].value) == (3, 1 / 3, 0.25)
    assert alert["lead_hours"] == [30, 30, 30]


def test_hourly_runs_reach_the_event_between_two_nights_and_score_a_departure_once(history):
    settings = site_settings().model_copy(update={"watch": Watch(every="5m")})
    hourly, scores = replayed(history, runs=own_runs(settings, day(1), AS_OF))
    assert scores.filter(visit_id="home")["as_of"].to_list() == [day(1, hour) for hour in range(10, 15)]
    scores = scores.filter("is_mature").with_columns(risk=0.1)
    rule = Trigger(pl.col("visit_id").is_in(["between runs", "home"]))
    found = alert_figures(scores, hourly.visits.with_columns(site=pl.lit("main")), {"rule": rule}, SETTLE, 0)
    assert (found["n_events"], found["n_scored_in_time"]) == (4, 4)
    (alert,) = found["alerts"]
    assert (alert["n_alerts"], alert["n_caught"], alert["lead_hours"][0]) == (2, 1, 4)


@pytest.mark.parametrize(
    ("cron", "hours"), [("0 2,14 * * *", [1, 13]), ("*/10 6-8 * * *", [5, 6, 7]), ("@hourly", list(range(24)))]
)
def test_a_cron_schedule_is_replayed_on_the_workspaces_clock_and_at_most_hourly(cron, hours):
    settings = site_settings().model_copy(update={"schedule": Schedule(nightly=cron), "timezone": "Europe/Copenhagen"})
    assert [run for run in own_runs(settings, day(5), day(9)) if run.day == 6] == [day(6, hour) for hour in hours]
    assert own_runs(site_settings(), day(5), day(9)) is None


def test_periods_hold_visits_without_a_landmark_but_no_patient_of_another_part(history):
    visits = history.sql("SELECT visit_id, patient_id, arrived_at FROM visits").pl()
    visits = visits.with_columns(pl.col("arrived_at").dt.replace_time_zone("UTC"))
    members = {"train": ["home", "never closed"], "validation": ["two nights", "came back"], "test": ["charted late"]}
    parts = {name: visits.filter(pl.col("visit_id").is_in(ids)) for name, ids in members.items()}
    assert dict(assign_periods(history, parts, 0).rows()) == {
        "two nights": "validation",
        "between runs": "validation",
        "charted late": "test",
        "too recent": "test",
    }


def test_runs_keep_to_the_sites_clock_across_a_change():
    last = datetime(2026, 3, 30, 12, tzinfo=UTC)
    runs = run_times(last, last, time(4), "Europe/Copenhagen")
    assert [(run.day, run.hour) for run in runs] == [(27, 3), (28, 3), (29, 2), (30, 2)]

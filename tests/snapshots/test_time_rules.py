import polars as pl

from edrisk.snapshots import build
from tests.snapshots.timeline import Timeline, at


def last_values(snapshots, item):
    found = snapshots.rows.join(snapshots.values.filter(item=item), on="snapshot")
    return {(visit, landmark): round(n, 2) for visit, landmark, n in found["visit_id", "landmark", "number"].rows()}


def labels(snapshots):
    return {
        (visit, landmark): label
        for visit, landmark, label in snapshots.rows["visit_id", "landmark", "has_event"].rows()
    }


def test_the_last_lab_is_the_latest_collected_among_those_known(tmp_path):
    world = Timeline()
    for visit in ("slow", "overtaken", "corrected", "twins", "spoilt"):
        world.visit(visit, arrived=0, departed=10)
        world.lab(visit, "potassium", 4.0, collected=0.5, resulted=1)
    world.lab("slow", "potassium", 6.0, collected=1, resulted=6)
    world.lab("overtaken", "potassium", 6.0, collected=0, resulted=2)
    world.lab("corrected", "potassium", 3.0, collected=0.5, resulted=3)
    world.lab("twins", "potassium", 4.5, collected=0.5, resulted=1)
    world.lab("spoilt", "potassium", "haemolysed", collected=1, resulted=2)

    values = last_values(world.snapshots(tmp_path, landmarks=["2h", "6h"]), "potassium")

    assert {visit: (values[visit, "2h"], values[visit, "6h"]) for visit, _ in values} == {
        "slow": (4.0, 6.0),
        "overtaken": (4.0, 4.0),
        "corrected": (4.0, 3.0),
        "twins": (4.5, 4.5),
        "spoilt": (4.0, 4.0),
    }


def test_a_label_is_an_event_after_the_moment_and_up_to_the_horizon(tmp_path):
    world = Timeline()
    for visit, hour in {"at moment": 2, "just after": 2.1, "at horizon": 74, "beyond": 74.1}.items():
        world.visit(visit, arrived=0, departed=5)
        world.order(visit, "Patient died", hour)
    world.visit("in arrest", arrived=0, departed=5, complaint="cardiac arrest")
    world.visit("gone", arrived=0, departed=2)
    world.visit("overruled", arrived=0, departed=5)
    world.order("overruled", "CPR started", 3, is_event="no")
    world.visit("flagged", arrived=0, departed=5)
    world.order("flagged", "local code 17", 3, is_event="1")

    assert labels(world.snapshots(tmp_path, landmarks=["2h"])) == {
        ("just after", "2h"): True,
        ("at horizon", "2h"): True,
        ("beyond", "2h"): False,
        ("overruled", "2h"): False,
        ("flagged", "2h"): True,
    }


def test_a_returning_patient_is_labelled_by_the_later_visit_and_remembered_after_it(tmp_path):
    world = Timeline()
    world.visit("first", arrived=0, departed=5, patient="P", diagnosis="diabetes", diagnosed_at=4)
    world.visit("second", arrived=70, departed=90, patient="P", diagnosis="cardiac arrest", diagnosed_at=71)
    world.order("second", "CPR started", 75)
    world.visit("third", arrived=500, departed=505, patient="P")

    snapshots = world.snapshots(tmp_path, landmarks=["2h", "departure"])

    assert labels(snapshots) == {
        ("first", "2h"): False,  # 2 + 72 < 75
        ("first", "departure"): True,  # 5 + 72 >= 75
        ("second", "2h"): True,
        ("third", "2h"): False,
        ("third", "departure"): False,
    }
    assert snapshots.rows["has_past_event"].to_list() == [False, False, False, True, True]
    assert snapshots.rows["visits_past_year"].to_list() == [0, 0, 1, 2, 2]
    assert snapshots.terms.filter(snapshot=2).select("kind", "term").rows() == [("history", "diabetes")]


def test_a_snapshot_matures_after_the_horizon_and_the_recording_lag_whatever_its_label(tmp_path):
    world = Timeline()
    world.visit("mature", arrived=0, departed=5)
    world.visit("young case", arrived=0.1, departed=5)
    world.order("young case", "Patient died", 4)
    assert labels(world.snapshots(tmp_path, as_of=2 + 72 + 24, landmarks=["2h"])) == {("mature", "2h"): False}


def test_a_night_has_a_row_for_everyone_in_the_window(tmp_path):
    world = Timeline()
    world.visit("left before", arrived=0, departed=76)
    world.visit("left within", arrived=70, departed=77)
    world.visit("leaves later", arrived=90, departed=101)
    world.visit("long stay", arrived=1)
    world.visit("not yet here", arrived=101)
    world.visit("rescued", arrived=80)
    world.order("rescued", "CPR started", 95)
    world.visit("died on the ward", arrived=80, departed=85)
    world.order("died on the ward", "Patient died", 99)
    world.visit("not yet charted", arrived=80)
    world.order("not yet charted", "CPR started", 95, recorded=101)

    with world.cleaned(tmp_path, as_of=100) as db:
        snapshots = build.at_night(db, "main", at(100), window_start=at(76))
        statuses = dict(db.sql("SELECT visit_id, status FROM roster").fetchall())

    assert statuses == {
        "left within": "departed",
        "leaves later": "in_department",
        "long stay": "in_department",
        "rescued": "event_recorded",
        "died on the ward": "event_recorded",
        "not yet charted": "in_department",
    }
    assert dict(snapshots.rows["visit_id", "moment"].rows()) == {
        "left within": at(77),
        "leaves later": at(100),
        "long stay": at(100),
        "not yet charted": at(100),
    }


def test_departure_counts_only_where_the_source_follows_patients_out(tmp_path):
    def follows(hours_after_departure, folder):
        world = Timeline()
        for number in range(10):
            world.visit(f"V{number}", arrived=0, departed=5)
            world.order(f"V{number}", "Patient died", 5 + hours_after_departure)
        with world.cleaned(tmp_path / folder, as_of=1_000) as db:
            return build.records_events_after_departure(db)

    assert follows(30, "ward")
    assert not follows(0.2, "charted late")


def test_any_hour_gives_a_moment_in_each_stretch_that_the_visits_future_does_not_move(tmp_path):
    def hours(name, departed, event=None):
        world = Timeline()
        for number in range(40):
            world.visit(f"V{number}", arrived=number, departed=number + departed)
            if event:
                world.order(f"V{number}", "CPR started", number + event)
        rows = world.snapshots(tmp_path / name, landmarks=["2h", "24h", "any hour"]).rows.filter(landmark="any hour")
        return rows.select("visit_id", "hours_since_arrival", "has_event")

    whole = hours("whole", departed=60)
    assert (whole["hours_since_arrival"] // 6).to_list() == list(range(8)) * 40
    assert (whole["hours_since_arrival"] // 1 % 6).n_unique() == 6
    early = whole.filter(pl.col("hours_since_arrival") < 15)
    assert hours("left", departed=15).equals(early)
    assert hours("arrested", departed=60, event=15).equals(early.with_columns(has_event=True))

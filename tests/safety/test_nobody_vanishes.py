import random
from datetime import timedelta

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.synthetic import warehouse
from tests.demo_site import LAST_NIGHT, run_night
from tests.pipeline import patients_since
from tests.safety.ward import Ward

pytestmark = pytest.mark.slow

ESTIMATED = "The time of arrival is missing or wrong, so the first record stands in"
UNPLACED = "The time of arrival is missing or wrong, and no other row shows it"
STILL_HERE = "The time of departure is wrong, so the patient counts as present"
# By visit: the faulty fields of a patient whose first vitals were taken 1.9 hours ago, and the warning.
SCORED = {
    "no arrival": ({"arrived_at": None}, ESTIMATED),
    "garbled arrival": ({"arrived_at": "yesterday"}, ESTIMATED),
    "arrived in 1900": ({"arrived_at": "1900-01-01 00:00"}, ESTIMATED),
    "a day late": ({"arrived_at": -22}, ESTIMATED),
    "hours late": ({"arrived_at": -1}, ESTIMATED),
    "a year late": ({"arrived_at": 2 - 8760}, ESTIMATED),
    "a year early": ({"arrived_at": 2 + 8760}, ESTIMATED),
    "left in the year 1": ({"departed_at": "0001-01-01 00:00"}, None),
    "leaves in 9999": ({"departed_at": "9999-12-31 00:00"}, None),
    "left before coming": ({"departed_at": 30}, STILL_HERE),
    "garbled departure": ({"departed_at": "soon"}, STILL_HERE),
    "rounded patient": ({"patient_id": "1.23457E+11"}, None),
}


@pytest.fixture(scope="module")
def night(site):
    ward = Ward().admit("well")
    for visit, (fields, _) in SCORED.items():
        ward.admit(visit, **fields)
    ward.admit("no sign", {}, arrived_at=None).admit("left, came tomorrow", {}, arrived_at=-20, departed_at=1)
    ward.admit("left long ago", {}, arrived_at=None, departed_at=900)
    ward.admit("forgotten", {}, arrived_at=None).chart("forgotten", "HR", 70, at=900)
    ward.admit("on the way", {}, arrived_at=-0.2).chart("on the way", "HR", 70)
    ward.admit("boarder", arrived_at=500).chart("boarder", "HR", 70, at=499)
    ward.admit("twice").admit("twice", {})
    ward.admit("two versions").admit("two versions", {}, departed_at=1.5)
    ward.admit("two people").admit("two people", {}, patient_id="other").chart("two people", "HR", 20)
    ward.admit("old", {}, arrived_at=9000, departed_at=8999).admit("old", {}, arrived_at=9000, departed_at=8998)
    ward.admit("lost id", visit_id=None).admit("1.23457E+11", {})
    ward.admit("flag U").order("flag U", "Aspirin", is_event="U")
    ward.admit("CPR flag U").order("CPR flag U", "CPR started", is_event="U")
    for name, traits in {"UNKNOWN": {}, "000000": {}, "无名氏1": {}, "T-17": {"age": 80}, "T-18": {"sex": "M"}}.items():
        ward.admit(f"dies as {name}", patient_id=name, arrived_at=3, **traits)
        ward.order(f"dies as {name}", "Patient died").admit(f"lives as {name}", patient_id=name)
    for number, age in enumerate([20, 45, 70, 90, 30]):
        ward.admit(f"stranger {number}", {}, patient_id="T-19", age=age, arrived_at=900 - number, departed_at=800)
    ward.admit("after strangers", patient_id="T-19")
    ward.admit("first", {}, patient_id="again", age=29, arrived_at=900, departed_at=899).admit(
        "back", patient_id="again"
    )
    ward.admit("risen").order("risen", "Patient died", at=1.5).chart("risen", "HR", 75)
    ward.admit("charted late").order("charted late", "Patient died", at=0.6).chart("charted late", "HR", 30)
    ward.admit("died last week").order("died last week", "Patient died", at=200)
    ward.admit("talking", {}).order("talking", "Patient died", at=1.5).chart("talking", "GCS", 15)
    ward.admit("twin dies", patient_id="T-20").order("twin dies", "Patient died", at=0.4)
    ward.admit("twin lives", patient_id="T-20").chart("twin lives", "HR", 25)
    for year in range(1, 13):
        for departure in (1, 2):
            ward.admit(
                f"year {year}", {}, patient_id="regular", arrived_at=year * 999, departed_at=year * 999 - departure
            )
    ward.admit("regular", patient_id="regular")
    ward.admit("flat line").order("flat line", "Patient died", at=1.5).chart("flat line", "HR", 0)
    ward.admit("untimed death").order("untimed death", "Patient died", at="1900-01-01 00:00")
    return ward.night(site)


@pytest.mark.parametrize("visit", SCORED)
def test_a_visit_with_a_faulty_field_and_fresh_rows_is_scored(night, visit):
    assert (night[visit]["status"], night[visit]["data_warning"]) == ("in_department", SCORED[visit][1])
    assert night[visit]["risk"] == pytest.approx(night["well"]["risk"], rel=0.2)


@pytest.mark.parametrize(
    ("visit", "status", "warning"),
    [
        ("no sign", "unscored", UNPLACED),
        ("left, came tomorrow", "unscored", UNPLACED),
        ("two people", "unscored", "Several patients have this visit id, so their rows cannot be told apart"),
        ("no id 1", "unscored", "The visit has no id, so its rows cannot be found"),
        ("lost id", "unscored", "Rows name this visit, but emg_visit lacks it"),
        ("1.23457E+11", "unscored", "A spreadsheet has rounded the visit's id, so its rows cannot be found"),
        ("boarder", "in_department", "The stay is unusually long, so the arrival may be wrong"),
        ("twice", "in_department", None),
        ("two versions", "in_department", "The visit has several rows that disagree"),
        ("flag U", "in_department", None),
        ("CPR flag U", "event_recorded", None),
        ("risen", "in_department", "A death is recorded, but vital signs were taken after it"),
        ("charted late", "event_recorded", None),
        ("died last week", "in_department", "A death is recorded, but vital signs were taken after it"),
        ("regular", "in_department", None),
        ("flat line", "event_recorded", None),
        ("untimed death", "in_department", "A rescue or death is recorded without a time"),
    ],
)
def test_whoever_may_be_present_has_a_row(night, visit, status, warning):
    row = night[visit]
    assert (row["status"], row["data_warning"]) == (status, warning)
    assert (row["risk"] is None) == (row["scored_at"] is None) == (status != "in_department")


def test_an_unscored_visit_still_gets_its_flags(night):
    assert (night["two people"]["red_flag"], night["two people"]["risk_band"]) == ("Heart rate 20 /min", "high")


def test_a_death_on_another_visit_or_before_a_conversation_hides_no_flag(night):
    assert night["twin lives"]["red_flag"] == "Heart rate 25 /min"
    assert night["talking"]["status"] == "in_department"


def test_a_patient_who_is_charted_before_being_registered_has_a_row(workspace):
    night = Ward().admit("well").chart("unregistered", "HR", 25).lab("of a ward", "K", 4).night(workspace)
    assert {visit: (row["status"], row["red_flag"]) for visit, row in night.items()} == {
        "well": ("in_department", None),
        "unregistered": ("unscored", "Heart rate 25 /min"),
    }


def test_whoever_is_surely_absent_has_none(night):
    assert not {"left long ago", "forgotten", "on the way", "old"} & night.keys()


@pytest.mark.parametrize("name", ["UNKNOWN", "000000", "无名氏1", "T-17", "T-18"])
def test_a_strangers_death_takes_nobodys_risk(night, name):
    assert night[f"dies as {name}"]["status"] == "event_recorded"
    assert night[f"lives as {name}"]["risk"] == night["well"]["risk"]


def test_only_a_patients_own_visits_are_their_history(night):
    assert night["after strangers"]["risk"] == night["well"]["risk"] != night["back"]["risk"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ward, n: ward.admit(f"1.2345{n}E+11"), r"visit_id has 12 ids that a spreadsheet has rounded"),
        (lambda ward, n: ward.admit(f"V{n}", patient_id="1,23457E+11"), r"patient_id has 12 ids that a spreadsheet"),
        (lambda ward, n: ward.admit(f"V{n}").admit(f"V{n}", complaint="fall"), "duplicate visit ids"),
        (lambda ward, n: ward.admit(f"V{n}").order(f"V{n}", "Seen", is_event="J"), "is_event is neither true nor"),
    ],
)
def test_a_fault_of_the_whole_feed_still_stops(workspace, spoil, message):
    ward = Ward()
    for number in range(12):
        spoil(ward, number)
    with pytest.raises(EdriskError, match=message):
        ward.night(workspace)


def damage(row, chance):
    """The rows that take this one's place."""
    column = chance.choice(list(row))
    if column.endswith("_at"):
        shifted = [row[column] and shift(row[column], days) for days in (1, -1, 365)]
        values = [None, "?", "1900-01-01 00:00:00", "0001-01-01 00:00:00", "03/04/2021 10:00", *shifted]
    elif column.endswith("_id"):
        values = [None, "UNKNOWN", "1.23457E+11", f"{chance.random()}"][:: 1 if column != "visit_id" else 2]
    else:
        values = [None, "?", "1", "-1", "1,200", "9999999", "'; --", "=1+1", "死", "x" * 5000]
    spoiled = row | {column: chance.choice(values)}
    return chance.choice([[spoiled], [spoiled], [spoiled], [row, row], [row, spoiled]])


def shift(text, days):
    return str(pl.Series([text]).str.to_datetime().item() + timedelta(days=days))


@pytest.mark.parametrize("seed", range(3))
def test_damaged_rows_cost_nobody_their_row_and_change_no_other_patients_risk(workspace, seed):
    chance, source = random.Random(seed), workspace.root / "warehouse"
    tables = patients_since(LAST_NIGHT - timedelta(days=4))
    tables = {name: rows.cast(pl.String) for name, rows in tables.items()}
    warehouse.write(tables, source)
    before = run_night(workspace)

    # One row of each of several patients, which is a harder night than one row alone.
    owners = dict(tables["lab_master"].select("test_id", "visit_id").rows())
    victims = chance.sample(before["visit_id"].sort().to_list(), 6)
    for visit, name in zip(victims, ["emg_visit"] * 3 + chance.sample(list(tables), 3), strict=True):
        rows = tables[name].to_dicts()
        if own := [n for n, row in enumerate(rows) if visit == (row.get("visit_id") or owners.get(row.get("test_id")))]:
            position = chance.choice(own)
            rows[position : position + 1] = damage(rows[position], chance)
            tables[name] = pl.DataFrame(rows, tables[name].schema)
    warehouse.write(tables, source)
    after = run_night(workspace)

    assert set(before["visit_id"]) <= set(after["visit_id"])
    patients = before.filter(pl.col("visit_id").is_in(victims))["patient_id"].to_list()
    others = before.filter(~pl.col("patient_id").is_in(patients)).select("visit_id", "status", "risk", "red_flag")
    assert len(others) > 15
    assert others.join(after, on=others.columns, how="anti", nulls_equal=True).is_empty()

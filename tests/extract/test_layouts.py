"""Wide tables, flat files, and the tables that a source may do without."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from pydantic import ValidationError

from edrisk.core.errors import EdriskError
from edrisk.extract.feed import Feed
from edrisk.extract.scope import Scope, Window
from edrisk.settings.source import Source
from tests.pipeline import cleaned

START, HOUR = datetime(2021, 3, 1, 0, 10), timedelta(hours=1)
LABS = {"labs": ["K (mmol/L)", "NEUT#", "NEUT%"], "units": {"NEUT#": "10^9/L"}, "columns": {"resulted_at": "at"}}
VITALS = {"observations": ["心率（次/分）"], "columns": {"observed_at": "at"}}
FLAT = {
    "emg_visit": {"name": "hours", "columns": {"visit_id": "stay"}},
    "labs": {"part_of": "emg_visit", **LABS},
    "vitals": {"part_of": "emg_visit", **VITALS},
    "deaths": {"part_of": "emg_visit", "event": "death", "columns": {"event_at": "died"}},
}


def hours(days):
    """Four visits a day, of three hourly rows each. Every fifth patient dies, and the last row has the labs."""
    return pl.DataFrame(
        {
            "stay": visit,
            "patient_id": f"P{visit // 8}-{visit % 4}",
            "arrived_at": (arrival := START + 6 * visit * HOUR),
            "departed_at": arrival + 3 * HOUR,
            "sex": "F",
            "age": 40,
            "name": "Not copied",
            "died": arrival + 3 * HOUR if visit % 5 == 0 else None,
            "at": arrival + hour * HOUR,
            "心率（次/分）": 60 + hour,
            "K (mmol/L)": 4.5 if hour == 2 else None,
            "NEUT#": "3.1" if hour == 2 else None,
            "NEUT%": "61" if hour == 2 else "NA",
        }
        for visit in range(4 * days)
        for hour in range(3)
    )


def night(day):
    as_of = (START + timedelta(day)).replace(tzinfo=UTC)
    return Scope(as_of, Window(as_of - timedelta(1), as_of - timedelta(3)))


def results(staged):
    rows = staged.lab_result.join(staged.lab_master, on="test_id", validate="m:1")
    return rows.select("visit_id", "item", "value", "unit", "collected_at", "resulted_at", "specimen").sort(pl.all())


def test_a_flat_table_is_a_whole_source_and_a_night_is_its_window(stage, save, form):
    location = save({"hours": hours(6)}, form)
    whole, at = stage(location, tables=FLAT), START + 2 * HOUR
    assert whole.emg_visit.height == 24
    assert results(whole).filter(visit_id="0").rows() == [
        ("0", "K", "4.5", "mmol/L", at, at, None),
        ("0", "NEUT#", "3.1", "10^9/L", at, at, None),
        ("0", "NEUT%", "61", None, at, at, None),
    ]
    assert whole.emg_observation.filter(visit_id="0").rows() == [
        ("0", START + hour * HOUR, "心率", str(60 + hour), "次/分", None) for hour in range(3)
    ]
    assert whole.emg_order.filter(visit_id="5").select("ordered_at", "is_event").rows() == [(START + 33 * HOUR, "true")]
    assert (whole.emg_order.height, whole.rejects.height) == (5, 0)
    assert "Not copied" not in str([table.rows() for table in vars(whole).values()])

    staged, tonight = stage(location, night(3.9), tables=FLAT), pl.col("visit_id").is_in(["12", "13", "14", "15"])
    of_patients = pl.col("visit_id").cast(int).is_between(8, 15)
    assert staged.emg_visit.equals(whole.emg_visit.filter(of_patients))
    assert staged.emg_order.equals(whole.emg_order.filter(of_patients))
    assert staged.emg_observation.equals(whole.emg_observation.filter(tonight))
    assert results(staged).equals(results(whole).filter(tonight))


@pytest.mark.parametrize("form", ["csv", "sqlite"])
def test_a_night_fetches_no_more_from_a_longer_flat_table(stage, save, form, monkeypatch):
    fetched, typed = [], Feed._typed
    monkeypatch.setattr(Feed, "_typed", lambda feed, batch: fetched.append(batch.height) or typed(feed, batch))
    totals = []
    for days in (10, 60):
        fetched.clear()
        stage(save({"hours": hours(days)}, form), night(days - 1), tables=FLAT)
        totals.append(sum(fetched))
    assert 0 < totals[1] < 1.2 * totals[0]


def test_a_visits_columns_may_stand_on_its_first_row_alone(stage, save):
    rows = hours(6)
    expected = stage(save({"hours": rows}), night(3.9), tables=FLAT)
    is_first = pl.col("stay").is_first_distinct()
    rows = rows.with_columns(pl.when(is_first).then(pl.col("patient_id", "^.+ed_at$", "sex", "age", "died")))
    staged = stage(save({"hours": rows}), night(3.9), tables=FLAT)
    assert all(table.equals(getattr(expected, name)) for name, table in vars(staged).items())
    with pytest.raises(EdriskError, match="without a visit id"):
        stage(save({"hours": rows.with_columns(pl.when(is_first).then("stay"))}), tables=FLAT)


def test_several_wide_tables_stand_beside_long_ones(stage, save, warehouse):
    at = warehouse["lab_master"]["collected_at"].item()
    wide = pl.DataFrame({"visit_id": 1, "drawn": at, "pH": 7.1})
    section = {"labs": ["pH"], "columns": {"resulted_at": "drawn"}}
    tables = {"gases": section | {"delay": "10m"}, "dipstick": section | {"specimen": "urine"}}
    staged = stage(save(warehouse | {"gases": wide, "dipstick": wide.with_columns(pH=5)}), tables=tables)
    assert results(staged).drop("visit_id", "unit").rows() == [
        ("NA", "0.123456789012", at, at, None),
        ("pH", "5", at, at, "urine"),
        ("pH", "7.1", at, at + timedelta(minutes=10), None),
    ]


@pytest.mark.parametrize("scope", [None, night(14)])
def test_a_table_without_times_takes_the_visits_if_the_site_says_so(stage, save, warehouse, scope):
    at = warehouse["emg_visit"]["arrived_at"].item()
    visits = warehouse["emg_visit"].with_columns(departed_at=at + 3 * HOUR)
    triage = pl.DataFrame({"visit_id": 1, "HR": 80, "K": 4, "outcome": "Died"})
    outcome = {"event": "death", "columns": {"outcome": "outcome"}, "event_values": ["died"]}
    tables = {
        "triage": {"observations": ["HR"], "known_at": "arrival"},
        "labs": {"part_of": "triage", "labs": ["K"], "known_at": "arrival", "delay": "1h"},
        "deaths": {"part_of": "triage", "known_at": "departure", **outcome},
    }
    staged = stage(save({"emg_visit": visits, "triage": triage}), scope, tables=tables)
    assert staged.emg_observation["observed_at"].item() == at
    assert results(staged).select("collected_at", "resulted_at").row(0) == (at, at + HOUR)
    assert staged.emg_order["ordered_at"].item() == at + 3 * HOUR


def test_rows_may_count_their_hours_from_the_arrival(stage, save):
    rows = hours(2).with_columns(hour=(pl.col("at") - pl.col("arrived_at")).dt.total_hours())
    counted = {"known_at": "arrival", "columns": {"hours_after": "hour"}}
    tables = FLAT | {name: FLAT[name] | counted for name in ("labs", "vitals")}
    folder = save({"hours": rows})
    expected, staged = stage(folder, tables=FLAT), stage(folder, tables=tables)
    assert all(table.equals(getattr(expected, name)) for name, table in vars(staged).items())
    rows[0, "hour"] = -1
    assert stage(save({"hours": rows}), tables=tables).rejects.select("reason", "value").rows() == [
        ("unreadable time", "-1")
    ]


def test_results_may_carry_their_visit(stage, save, warehouse):
    at = warehouse["lab_master"]["collected_at"].item()
    rows = {"item": ["K", "Na", "K"], "value": ["4", "140", "cancelled"], "resulted_at": [at, at, at + HOUR]}
    folder = save({"emg_visit": warehouse["emg_visit"], "lab_result": pl.DataFrame(rows | {"visit_id": 1})})
    for scope in (None, night(14)):
        staged = stage(folder, scope)
        assert staged.lab_master.select("visit_id", "collected_at").rows() == [("1", at), ("1", at + HOUR)]
        assert (results(staged).height, staged.emg_order.height) == (3, 0)


def test_one_garbled_time_of_a_wide_row_does_not_stop_a_night(stage, save, warehouse):
    names = [f"test {n}" for n in range(20)]
    wide = pl.DataFrame({"visit_id": 1, "resulted_at": "soon"} | dict.fromkeys(names, 1))
    staged = stage(save(warehouse | {"wide": wide}), night(14), tables={"wide": {"labs": names}})
    assert staged.rejects.filter(reason="unreadable time").height == 20


@pytest.mark.parametrize("lost", ["lab_master", "lab_result", "emg_order"])
def test_a_table_that_the_site_had_must_not_go_missing(stage, save, warehouse, lost):
    had = list(warehouse)
    warehouse["lab_result"] = warehouse["lab_result"].with_columns(visit_id=1)
    folder = save({name: rows for name, rows in warehouse.items() if name != lost})
    with pytest.raises(EdriskError, match=rf'no table {lost}.*without_tables = \["{lost}"\]'):
        stage(folder, night(14), had=had)
    given_up = [lost, "lab_master"] if lost == "lab_result" else [lost]
    assert stage(folder, had=had, without_tables=given_up).emg_visit.height == 1


def test_a_layout_takes_a_tables_place_only_if_it_is_new(stage, save):
    folder = save({"hours": hours(1)})
    assert stage(folder, had=["lab_master", "lab_result", "emg_order"], tables=FLAT).lab_result.height == 12
    with pytest.raises(EdriskError, match="no table emg_order"):
        stage(folder, had=["event", "emg_order"], tables=FLAT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("NEUT#", "Other"), "labs has no column NEUT#"),
        (lambda text: text.replace(",name,", ",k (mmol/L),"), "several columns named K"),
        (lambda text: text.replace(",at,", ",time,"), r"labs has no column at \(for resulted_at\)"),
    ],
)
def test_a_column_that_is_lost_or_doubled_stops_the_reading(stage, tmp_path, change, message):
    (tmp_path / "hours.csv").write_text(change(hours(1).write_csv()), encoding="utf-8")
    with pytest.raises(EdriskError, match=message):
        stage(tmp_path / "hours.csv", tables=FLAT)


def test_a_time_is_never_assumed(stage, save):
    with pytest.raises(EdriskError, match='resulted_at = "your name" must say when the results were reported'):
        stage(save({"hours": hours(1)}), tables=FLAT | {"labs": FLAT["labs"] | {"columns": {}}})


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"chemistry": {}}, "needs labs, observations or event"),
        ({"emg_visit": LABS}, 'new section, with part_of = "emg_visit"'),
        ({"x": LABS | VITALS}, "only one of labs"),
        ({"x": LABS | {"part_of": "y"}}, "part_of must name"),
        ({"x": LABS | {"part_of": "emg_visit", "file": "a.csv"}}, "with part_of, file"),
        ({"x": LABS | {"units": {"Na": "mmol/L"}}}, "units names 'Na'"),
        ({"x; DROP": LABS}, "letters, digits"),
        ({"x": VITALS | {"delay": "1h"}}, "are for labs"),
        ({"x": {"event": "death", "columns": {"outcome": "o"}, "event_values": [1]}}, "needs its time"),
        ({"x": {"event": "death", "columns": {"outcome_at": "left"}}}, "needs both"),
    ],
)
def test_settings_that_cannot_work_are_refused(tables, message):
    with pytest.raises(ValidationError, match=message):
        Source(location=".", tables=tables)


def test_a_series_of_values_cannot_all_be_known_at_arrival(site_of, as_of):
    visits = [f"{n}|P{n}|2021-03-14 10:00||F|50|{pulse}" for n in range(10) for pulse in (80, 150)]
    site = site_of(
        '[sources.main.tables.vitals]\npart_of = "emg_visit"\nknown_at = "arrival"\nobservations = ["Pulse"]',
        emg_visit="\n".join(["visit_id|patient_id|arrived_at|departed_at|sex|age|Pulse", *visits]),
    )
    with pytest.raises(EdriskError, match="10 visits have several values of one column"):
        cleaned(site, as_of)


@pytest.mark.parametrize("layout", ["observations", "labs"])
def test_one_visits_several_values_reach_no_model_as_known_at_arrival(site_of, as_of, monkeypatch, layout):
    monkeypatch.setattr("edrisk.extract.wide._CELLS_AT_ONCE", 4)
    cells = [("1", "4.0|140"), ("2", "4.1|141"), ("3", "4.2|142"), ("1 ", "7.9|140"), ("2", "4.1|141")]
    visits = [f"{visit}|P{visit.strip()}|2021-03-14 10:00|2021-03-14 15:00|F|50|{values}" for visit, values in cells]
    site = site_of(
        f'[sources.main.tables.x]\npart_of = "emg_visit"\nknown_at = "arrival"\n{layout} = ["Potassium", "Sodium"]',
        emg_visit="\n".join(["visit_id|patient_id|arrived_at|departed_at|sex|age|Potassium|Sodium", *visits]),
    )
    clean = cleaned(site, as_of)
    assert sorted(clean.values.filter(item="potassium")["visit_id"]) == ["2", "3"]
    assert sorted(clean.values.filter(item="sodium")["visit_id"]) == ["1", "2", "3"]
    assert len(clean.rejects.filter(reason="empty")) == 2


def test_a_night_finds_a_death_whose_midnight_stands_for_the_end_of_its_day(stage, save):
    rows = hours(12).filter(stay=0).with_columns(departed_at=None, died=datetime(2021, 3, 10))
    location = save({"hours": pl.concat([rows, hours(12).filter(stay=40)], how="vertical_relaxed")}, "parquet")
    assert "0" in stage(location, night(10.9), tables=FLAT).emg_order["visit_id"]

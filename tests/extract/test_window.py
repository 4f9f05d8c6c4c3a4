import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract.feed import Feed
from edrisk.extract.folder import Folder
from edrisk.extract.scope import Scope, Window
from edrisk.schemas.source import TABLES

START, ZONE = datetime(2021, 3, 1), "America/New_York"


def night(day):
    as_of = (START + timedelta(day)).replace(tzinfo=UTC)
    return Scope(as_of, Window(as_of - timedelta(1), as_of - timedelta(5)))


def history(days):
    """Ten visits a day, with returning patients, visits that nobody closed, late rows and orphans."""
    draw = random.Random(0)
    rows = {name: [] for name in ("emg_visit", "lab_master", "lab_result", "emg_order", "emg_observation")}
    for visit in range(days * 10):
        arrival = START + timedelta(minutes=144 * visit)

        def later(arrival=arrival):
            return arrival + timedelta(minutes=draw.choice([30, 300, 3000, 9000]))

        def parent(id_):
            return id_ + 10**6 if draw.random() < 0.1 else id_

        patient = f"0{visit // 100}-{1 + draw.randrange(40)}"
        departure = None if draw.random() < 0.1 else later()
        rows["emg_visit"].append((visit, patient, arrival, departure, "F", 40))
        rows["lab_master"].append((visit, parent(visit), later()))
        rows["lab_result"] += [(parent(visit), "K", "4", later())] * 2
        rows["emg_order"].append((visit, parent(visit), later(), "seen"))
        rows["emg_observation"].append((parent(visit), later(), "pulse", "80"))
    extra = {"emg_visit": ["age"]}
    return {
        name: pl.DataFrame(rows[name], schema=[*TABLES[name].required, *extra.get(name, [])], orient="row")
        for name in rows
    }


def assert_is_the_window(staged, full, scope):
    """The rule, written plainly against a full extraction."""
    as_of, start, open_since = (
        t.replace(tzinfo=None) for t in (scope.as_of, scope.window.start, scope.window.open_since)
    )
    stamps = {"lab_master": "collected_at", "emg_order": "ordered_at", "emg_observation": "observed_at"}
    fresh = {
        row["visit_id"]
        for table, stamp in stamps.items()
        for row in getattr(full, table).to_dicts()
        if start <= row[stamp] <= as_of
    }
    tonight = [
        visit
        for visit in full.emg_visit.to_dicts()
        if visit["arrived_at"] <= as_of
        and (
            visit["departed_at"] >= start
            if visit["departed_at"]
            else visit["arrived_at"] >= open_since or visit["visit_id"] in fresh
        )
    ]
    assert tonight
    ids = [visit["visit_id"] for visit in tonight]
    visits = full.emg_visit.filter(pl.col("patient_id").is_in([visit["patient_id"] for visit in tonight]))
    assert staged.emg_visit.rows() == visits.rows()
    for table, key, wanted, parents, stamp in [
        ("lab_master", "visit_id", ids, full.emg_visit, "collected_at"),
        ("lab_result", "test_id", staged.lab_master["test_id"].to_list(), full.lab_master, "resulted_at"),
        ("emg_order", "visit_id", visits["visit_id"].to_list(), full.emg_visit, "ordered_at"),
        ("emg_observation", "visit_id", ids, full.emg_visit, "observed_at"),
    ]:
        expected = [
            row
            for row in getattr(full, table).to_dicts()
            if row[key] in wanted or (row[key] not in parents[key] and start <= row[stamp] <= as_of)
        ]
        assert getattr(staged, table).to_dicts() == expected


def test_a_night_is_its_part_of_the_history(stage, save, form):
    location = save(history(30), form)
    full = stage(location, timezone=ZONE)
    for scope in (night(14.3), night(29)):
        assert_is_the_window(stage(location, scope, timezone=ZONE), full, scope)


def test_searches_side_by_side_give_every_batch_and_keep_the_sites_zone(stage, save, monkeypatch):
    tables = history(15)
    full = stage(location := save(tables), timezone=ZONE)
    monkeypatch.setattr("edrisk.extract.folder._BATCH_ROWS", 30)
    monkeypatch.setattr("edrisk.runtime.threads.cpu_count", lambda: 2)
    select = "SELECT * REPLACE (observed_at::TIMESTAMPTZ AS observed_at) FROM emg_observation"
    staged = stage(location, night(12), timezone=ZONE, tables={"emg_observation": {"select": select}})
    assert_is_the_window(staged, full, night(12))


def test_a_fault_of_a_search_in_the_background_is_raised_without_its_rows(stage, save):
    select = "SELECT * REPLACE (clinical_record::INTEGER AS order_id) FROM emg_order"
    with pytest.raises(EdriskError, match="emg_order") as raised:
        stage(save(history(15)), night(12), tables={"emg_order": {"select": select}})
    assert "seen" not in str(raised.value)


def test_untidy_ids_and_times_in_text_are_still_found(stage, save, form):
    tables = history(15)
    full = stage(save(tables), timezone=ZONE)
    tables = {
        name: rows.with_columns(pl.col(pl.Datetime).dt.strftime("%m/%d/%Y %I:%M %p")) for name, rows in tables.items()
    }
    tables["lab_master"] = tables["lab_master"].with_columns(visit_id=pl.format(" {} ", "visit_id"))
    tables["lab_result"] = tables["lab_result"].with_columns(test_id=pl.format("{}.0", "test_id"))
    tables["emg_order"] = tables["emg_order"].with_columns(pl.col("visit_id").cast(pl.Decimal(20, 2 * (form != "csv"))))
    assert_is_the_window(stage(save(tables, form), night(12), timezone=ZONE, date_order="mdy"), full, night(12))


def test_ids_are_sent_in_chunks_to_another_database(stage, save, monkeypatch):
    monkeypatch.setattr("edrisk.extract.databases.sqlite.SQLite.max_keys", 4)
    tables = history(15)
    full = stage(save(tables))
    elsewhere = {"lab_result": {"location": save({"lab_result": tables["lab_result"]}, "sqlite")}}
    assert_is_the_window(
        stage(save(tables | {"lab_result": tables["lab_result"].clear()}), night(12), tables=elsewhere), full, night(12)
    )


def test_a_night_fetches_no_more_from_a_longer_history(stage, save, form, monkeypatch):
    fetched, typed = [], Feed._typed
    monkeypatch.setattr(Feed, "_typed", lambda feed, batch: fetched.append(batch.height) or typed(feed, batch))
    totals = []
    for days in (20, 100):
        fetched.clear()
        stage(save(history(days), form), night(days - 1))
        totals.append(sum(fetched))
    assert 0 < totals[1] < 1.3 * totals[0]


def test_only_the_nights_own_rejects_are_listed(stage, save):
    tables = history(15)
    tonight = stage(save(tables), night(12)).lab_master.filter(pl.col("test_id") == pl.col("visit_id"))
    # Otherwise visit 0 would come along as an earlier visit of one of the night's patients.
    tables["emg_visit"][0, "patient_id"] = "never returned"
    one, other = map(int, tonight["test_id"][-2:])
    for table, key, column, ids in [
        ("emg_visit", "visit_id", "departed_at", [0, one]),
        ("lab_master", "test_id", "collected_at", [1, other]),
    ]:
        spoiled = pl.when(pl.col(key).is_in(ids)).then(pl.lit("?")).otherwise(pl.col(column).cast(pl.String))
        tables[table] = tables[table].with_columns(spoiled.alias(column))
    staged = stage(save(tables, "csv"), night(12))
    unreadable = staged.rejects.filter(reason="unreadable time").select("source_table", "row_key").rows()
    assert unreadable == [("emg_visit", str(one)), ("lab_master", str(other))]
    assert str(other) in set(staged.lab_result["test_id"])


def test_a_night_without_visits_is_empty(stage, save, form):
    staged = stage(save(history(2), form), night(100))
    assert [getattr(staged, name).height for name in TABLES] == [0] * len(TABLES)


def test_a_file_that_is_exported_anew_under_a_night_is_read_again(stage, save, monkeypatch):
    visits = pl.DataFrame({"visit_id": ["1"], "arrived_at": datetime(2021, 3, 1), "sex": "F", "age": 40})
    visits = visits.with_columns(patient_id="visit_id", departed_at="arrived_at")
    path, describe, written = save({"emg_visit": visits}) / "emg_visit.parquet", Folder.describe, []

    def describe_during_an_export(*arguments):
        columns = describe(*arguments)
        if not written:
            written.append(path.read_bytes())
            path.write_bytes(written[0][:100])
        return columns

    monkeypatch.setattr(Folder, "describe", describe_during_an_export)
    monkeypatch.setattr("edrisk.extract.staging.time.sleep", lambda _: path.write_bytes(written[0]))
    assert stage(path.parent, retries=1).emg_visit["visit_id"].to_list() == ["1"]

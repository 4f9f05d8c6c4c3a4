from datetime import datetime, timedelta

import duckdb
import polars as pl
import pytest
from pydantic import ValidationError

from edrisk.core.errors import EdriskError
from edrisk.schemas.source import TABLES
from edrisk.settings.source import Source

IN_UTC = datetime(2021, 3, 14, 2, 15)


def test_every_format_stages_the_same_rows(stage, save, warehouse, form):
    warehouse["emg_visit"] = warehouse["emg_visit"].with_columns(name=pl.lit("not copied"))
    staged = stage(save(warehouse, form), timezone="Asia/Shanghai")
    age = "54.0" if form == "csv" else "54"
    assert staged.emg_visit.rows() == [("1", "007", IN_UTC, None, "女", age, *[None] * 6)]
    assert staged.lab_master.rows() == [("10", "1", IN_UTC, None)]
    assert staged.lab_result.rows() == [("10", "NA", "0.123456789012", IN_UTC, None)]
    assert staged.emg_order.rows() == [("A", "1", IN_UTC, 'said "50%", then\nleft', None, None, None)]
    assert staged.emg_observation.shape == (0, len(TABLES["emg_observation"].columns))
    assert set(staged.supplied.filter(source_table="lab_master")["column_name"]) == set(warehouse["lab_master"].columns)
    assert staged.rejects.is_empty()


def test_tables_without_rows_are_legitimate(stage, save, warehouse, form):
    staged = stage(save(warehouse | {name: warehouse[name].clear() for name in ("lab_master", "lab_result")}, form))
    assert (staged.emg_visit.height, staged.lab_result.height) == (1, 0)


def test_other_names_and_a_select(stage, save, warehouse, form):
    expected = stage(save(warehouse, form))
    warehouse["ed_stay"] = warehouse["emg_visit"].rename({"visit_id": "Stay No", "patient_id": "PATIENT ID"})
    warehouse["notes"] = warehouse["emg_order"].rename({"clinical_record": "body"})
    select = """WITH kept AS (SELECT * FROM notes WHERE body LIKE '%50%')
        SELECT order_id, visit_id, ordered_at, body AS clinical_record FROM kept -- all of them"""
    tables = {"emg_visit": {"name": "ED_Stay", "columns": {"visit_id": "stay_no"}}, "emg_order": {"select": select}}
    staged = stage(save(warehouse, form), tables=tables)
    assert staged.emg_visit.equals(expected.emg_visit)
    assert staged.emg_order.equals(expected.emg_order)


def test_a_table_from_elsewhere_has_its_own_zone(stage, save, warehouse):
    labs = save({"lab_result": warehouse.pop("lab_result")}, "sqlite")
    staged = stage(save(warehouse), tables={"lab_result": {"location": labs, "timezone": "Asia/Shanghai"}})
    assert staged.lab_result["resulted_at"].item() == IN_UTC
    assert staged.lab_master["collected_at"].item() == IN_UTC + timedelta(hours=8)


def test_a_table_may_be_a_folder_of_parquet_files(stage, save, warehouse):
    results = warehouse.pop("lab_result")
    folder = save(warehouse)
    for year in (2020, 2021):
        (part := folder / "lab_result" / f"year={year}").mkdir(parents=True)
        with (part / "0.parquet").open("wb") as file:
            results.write_parquet(file)
    assert stage(folder).lab_result.height == 2


def test_an_unreadable_time_is_listed_and_costs_only_a_row_that_is_nothing_without_it(stage, save, warehouse):
    time = "2021-03-14 10:15"
    visits = {
        "visit_id": [1, 2, 3, 4],
        "departed_at": ["later", time, time, "NULL"],
        "triaged_at": [time, "?", time, time],
    }
    warehouse["emg_visit"] = (
        warehouse["emg_visit"].drop("visit_id", "departed_at").join(pl.DataFrame(visits), how="cross")
    )
    orders = {"order_id": ["B", "C", "D"], "visit_id": 2, "ordered_at": time, "recorded_at": [time, "x", time]}
    warehouse["emg_order"] = pl.DataFrame(orders | {"clinical_record": "CPR"})
    staged = stage(save(warehouse, "csv"))
    assert staged.emg_visit.select("visit_id", pl.col("departed_at", "triaged_at").is_null()).rows() == [
        ("1", True, False),
        ("2", False, True),
        ("3", False, False),
        ("4", True, False),
    ]
    assert staged.emg_order["order_id"].to_list() == ["B", "D"]
    assert (staged.lab_master.height, staged.lab_result.height) == (1, 1)
    assert staged.rejects.rows() == [
        ("emg_order", "C", "recorded_at", "unreadable time", "x"),
        ("emg_visit", "1", "departed_at", "unreadable time", "later"),
        ("emg_visit", "2", "triaged_at", "unreadable time", "?"),
    ]


MIDNIGHTS = pl.DataFrame({"resulted_at": [datetime(2021, 1, 1) + timedelta(days) for days in range(40)]})


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("emg_visit", lambda rows: rows.drop("sex"), "emg_visit has no column sex"),
        ("emg_visit", lambda rows: rows.drop("age"), "age or birth_date"),
        ("emg_visit", lambda rows: rows.with_columns(diagnosis=pl.lit("MI")), "no column diagnosed_at"),
        ("emg_visit", lambda rows: rows.with_columns(pl.lit(2).alias("Visit ID")), "several columns named visit_id"),
        ("emg_visit", lambda rows: rows.with_columns(arrived_at=44269.5), r"emg_visit\.arrived_at: 1 of 1"),
        ("lab_result", lambda rows: rows.drop("resulted_at").join(MIDNIGHTS, how="cross"), "always midnight"),
        ("emg_order", lambda rows: rows.with_columns(clinical_record=pl.lit("x" * 10_000_001)), "10 MB"),
        ("emg_order", lambda rows: rows.with_columns(clinical_record=pl.lit("x\n" * 11_000_000)), "10 MB"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_bad_input_is_named_and_leaves_nothing(stage, save, warehouse, tmp_path, form, table, change, message):
    warehouse[table] = change(warehouse[table])
    with pytest.raises(EdriskError, match=message):
        stage(save(warehouse, form))
    assert list((tmp_path / "staging").iterdir()) == []


@pytest.mark.parametrize(
    "form", ["sqlite", *(pytest.param(s, marks=pytest.mark.slow) for s in ("postgres", "mariadb"))]
)
def test_a_database_may_have_a_cell_of_10_mb_and_no_more(stage, save, warehouse, form):
    location = save(warehouse, form)

    def with_cell(size):
        cell = f"printf('%.{size}c', 'x')" if form == "sqlite" else f"repeat('x', {size})"
        select = f"SELECT order_id, visit_id, ordered_at, {cell} AS clinical_record FROM emg_order"
        return stage(location, tables={"emg_order": {"select": select}})

    assert len(with_cell(10_000_000).emg_order["clinical_record"].item()) == 10_000_000
    with pytest.raises(EdriskError, match=r"emg_order\.clinical_record has a cell of more than 10 MB"):
        with_cell(10_000_001)


def test_a_missing_table_is_named(stage, save, warehouse, form):
    del warehouse["lab_master"]
    with pytest.raises(EdriskError, match=r"no table lab_master.*sources\.main\.tables\.lab_master"):
        stage(save(warehouse, form))


def test_two_files_for_one_table_need_a_choice(stage, save, warehouse):
    folder = save(warehouse)
    (folder / "LAB MASTER.csv").write_text("test_id,visit_id,collected_at\n")
    with pytest.raises(EdriskError, match="several files for lab_master"):
        stage(folder)
    assert stage(folder, tables={"lab_master": {"file": "LAB MASTER.csv"}}).lab_master.is_empty()


@pytest.mark.parametrize(
    ("select", "message"),
    [("SELECT nothing FROM emg_order", "nothing"), ("SELECT 1; SELECT 2", "one SELECT"), ("SELEC 1", "is wrong")],
)
def test_a_wrong_select_is_explained(stage, save, warehouse, select, message):
    with pytest.raises(EdriskError, match=message):
        stage(save(warehouse), tables={"emg_order": {"select": select}})


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://me:hunter2@db/ed",
        "postgresql://me:hunter2/@x@db/ed",
        "postgresql://me@db/ed?password=hunter2",
        "mssql://db/ed?odbc_connect=PWD%3Dhunter2",
        "oracle://me/hunter2@db/ed",
    ],
)
def test_a_password_in_a_location_is_refused(location):
    for settings in ({"location": location}, {"location": ".", "tables": {"lab_result": {"location": location}}}):
        with pytest.raises(ValidationError, match="password_env") as caught:
            Source(**settings)
        assert "hunter2" not in str(caught.value)


def test_duckdb_writes_no_file_on_a_network(stage, save, warehouse, tmp_path, monkeypatch):
    written, connect = [], duckdb.connect

    def noting(path, read_only, **options):
        written.extend([] if read_only else [str(path)])
        return connect(path, read_only=read_only, **options)

    monkeypatch.setattr(duckdb, "connect", noting)
    monkeypatch.setattr("edrisk.runtime.local_disk.is_on_network", lambda path: path.is_relative_to(tmp_path))
    assert stage(save(warehouse, "csv")).lab_result.height == 1
    assert written
    assert not [path for path in written if path.startswith(str(tmp_path))]

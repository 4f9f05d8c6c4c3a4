import shutil
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract import statistical
from edrisk.extract.files import read_text_table
from edrisk.extract.scope import Scope, Window
from edrisk.schemas.source import TABLES

WRITERS = {
    "xpt": pyreadstat.write_xport,
    "sav": pyreadstat.write_sav,
    "zsav": lambda *arguments, **options: pyreadstat.write_sav(*arguments, compress=True, **options),
    "dta": pyreadstat.write_dta,
}
MOMENT = datetime(2021, 3, 14, 10, 15, 7)
SAS, SPSS = ((MOMENT - epoch).total_seconds() for epoch in (datetime(1960, 1, 1), datetime(1582, 10, 14)))


@pytest.fixture
def write(tmp_path):
    def run(form, columns, name="table", **options):
        WRITERS[form](pl.DataFrame(columns), path := tmp_path / f"{name}.{form}", **options)
        return path

    return run


@pytest.mark.parametrize("form", WRITERS)
def test_a_source_is_staged_as_its_csv_export_is(stage, save, write, warehouse, tmp_path, form):
    warehouse["emg_visit"] = warehouse["emg_visit"].with_columns(visit_id=123456789012.0, age=54)
    for name in ("lab_master", "emg_order"):
        warehouse[name] = warehouse[name].with_columns(visit_id=pl.lit(123456789012))
    folder = save(warehouse, "csv")
    for name, rows in warehouse.items():
        write(form, rows.with_columns(pl.col(pl.Int64).cast(float)), name)
    as_of = MOMENT.astimezone() + timedelta(days=1)
    night = Scope(as_of, Window(as_of - timedelta(2), as_of - timedelta(9)))
    ours, theirs = stage(tmp_path, night), stage(folder, night)
    assert ours.lab_result["value"].to_list() == ["0.123456789012"]
    assert all(getattr(ours, name).equals(getattr(theirs, name)) for name in TABLES)


def test_an_export_beside_its_data_set_is_the_table(stage, save, warehouse):
    folder = save(warehouse, "csv")
    (folder / "emg_visit.dta").write_text("older")
    assert stage(folder).emg_visit.height == 1


def test_a_sas_data_set_with_its_catalog_of_formats(tmp_path):
    # pyreadstat writes none, so ReadStat's C library wrote these two invented rows, and the catalog beside them.
    shutil.unpack_archive(Path(__file__).with_name("sas.zip"), tmp_path)
    assert read_text_table(tmp_path / "visits.sas7bdat").rows() == [
        ("100000", "2021-03-14 10:15:07", "Female", "胸痛", "4.1"),
        ("123456789012", None, "Male", None, None),
    ]


def test_a_zipped_sas_data_set_keeps_its_labels(stage, save, warehouse):
    select = "SELECT *, visit_id AS patient_id, NULL AS departed_at, 60 AS age FROM visits"
    shutil.copy(Path(__file__).with_name("sas.zip"), folder := save(warehouse))
    assert stage(folder, tables={"emg_visit": {"select": select}}).emg_visit["sex"].to_list() == ["Female", "Male"]


@pytest.mark.parametrize(
    ("form", "shown", "number", "text"),
    [
        ("xpt", "DATETIME20.", SAS + 0.25, "2021-03-14 10:15:07.250"),
        ("xpt", "NLDATM30.", SAS, "2021-03-14 10:15:07"),
        ("xpt", "E8601DZ25.", SAS, "2021-03-14 10:15:07Z"),
        ("xpt", "YYMMDD10.", SAS // 86400, "2021-03-14"),
        ("xpt", "DATE9.", SAS, "1931336107"),
        ("xpt", "TIME8.", SAS % 86400, "10:15:07"),
        ("xpt", "TOD8.", SAS, "2021-03-14 10:15:07"),
        ("xpt", "TIMEGRP.", 2.0, "2"),
        ("xpt", "BEST12.", 22353.0, "22353"),
        ("sav", "YMDHMS19", SPSS, "2021-03-14 10:15:07"),
        ("sav", "EDATE10", SPSS - SPSS % 86400, "2021-03-14"),
        ("sav", "ADATE10", SPSS, "2021-03-14 10:15:07"),
        ("dta", "%tcDDmonCCYY_HH:MM", SAS * 1000, "2021-03-14 10:15:07"),
        ("dta", "%tcHH:MM", SAS % 86400 * 1000, "10:15:07"),
        ("dta", "%tdnn/dd/CCYY", -3653.0, "1949-12-31"),
    ],
)
def test_a_number_is_the_time_that_its_format_shows(write, form, shown, number, text):
    path = write(form, {"moment": [number, None], "row": [1, 2]}, variable_format={"moment": shown})
    assert read_text_table(path)["moment"].to_list() == [text, None]


@pytest.mark.parametrize("form", ["sav", "dta"])
@pytest.mark.parametrize(
    ("codes", "labels", "cells"),
    [
        ([2, 1, 7], {1: "Female", 2: "Male"}, ["Male", "Female", "7"]),
        ([1, 2], {1: "<0.01", 2: "7.9"}, ["<0.01", "7.9"]),
        ([0, 4, 10, 99], {0: "No pain", 10: "Worst", 99: "Asleep"}, ["0", "4", "10", "Asleep"]),
        ([0, 72, 998], {0: "Not taken", 998: "Doppler"}, ["Not taken", "72", "Doppler"]),
    ],
)
def test_a_label_replaces_its_code_except_on_a_scale(write, form, codes, labels, cells):
    path = write(form, {"answer": codes}, variable_value_labels={"answer": labels})
    assert read_text_table(path)["answer"].to_list() == cells


def test_the_settings_can_ask_for_the_codes(stage, save, write, warehouse):
    orders = warehouse.pop("emg_order").with_columns(died=1)
    path = write("sav", orders, variable_value_labels={"died": {0: "Alive", 1: "Dead"}})
    tables = {"emg_order": {"file": str(path), "columns": {"is_event": "died_code"}}}
    assert stage(save(warehouse), tables=tables).emg_order["is_event"].item() == "1"


def test_declared_missing_values_are_null(write):
    cells = {"pulse": [72.0, 999.0, -5.0], "note": ["ok", "NK", "ok"], "row": [1, 2, 3]}
    path = write("sav", cells, missing_ranges={"pulse": [999, {"lo": -9, "hi": -1}], "note": ["NK"]})
    assert read_text_table(path).rows() == [("72", "ok", "1"), (None, None, "2"), (None, "ok", "3")]
    cells = {"pulse": pl.Series([72, "a"], dtype=pl.Object), "row": [1, 2]}
    path = write("dta", cells, missing_user_values={"pulse": ["a"]}, variable_value_labels={"pulse": {"a": "Refused"}})
    assert read_text_table(path).rows() == [("72", "1"), (None, "2")]


@pytest.mark.parametrize(("form", "options"), [("xpt", {}), ("dta", {"version": 12})])
def test_a_format_that_names_no_encoding_needs_the_setting(write, form, options):
    path = write(form, {"complaint": ["zzzz"]}, **options)
    path.write_bytes(path.read_bytes().replace(b"zzzz", "胸痛".encode("gbk")))
    assert read_text_table(path, encoding="gb18030").item() == "胸痛"
    with pytest.raises(EdriskError, match="Set encoding"):
        read_text_table(path)


@pytest.mark.parametrize("form", ["sav", "dta"])
def test_a_file_in_unicode_ignores_the_setting(write, form):
    assert read_text_table(write(form, {"complaint": ["胸痛"]}), encoding="gb18030").item() == "胸痛"


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("n_rows", [0, 6, 7])
def test_no_row_is_lost_between_batches(write, monkeypatch, form, n_rows):
    monkeypatch.setattr(statistical, "_BATCH_CELLS", 3)
    path = write(form, {"row": pl.Series(range(n_rows), dtype=pl.Float64)})
    assert read_text_table(path)["row"].to_list() == list(map(str, range(n_rows)))


@pytest.mark.parametrize("form", WRITERS)
def test_a_file_cut_short_is_refused(write, form):
    path = write(form, {"row": [n / 7 for n in range(500)]})
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(EdriskError, match="cut short"):
        read_text_table(path)


def test_a_transport_file_of_several_data_sets_is_refused(write):
    path = write("xpt", {"row": [1.0]})
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(EdriskError, match="several data sets"):
        read_text_table(path)


@pytest.mark.parametrize(("stored", "width"), [(4.099998474121094, 4), (4.099999994039536, 5)])
def test_a_short_sas_number_is_what_was_typed(stored, width):
    assert statistical._as_typed(pl.Series([stored, 1234567.0, None]), width).to_list() == [4.1, 1234567, None]

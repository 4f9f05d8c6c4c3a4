import re
from datetime import datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from xlsxwriter import Workbook

from benchmarks import wide_layouts
from edrisk.commands.init import init
from edrisk.core.errors import EdriskError
from edrisk.schemas.source import TABLES
from edrisk.workspace.folder import Workspace
from tests.pipeline import cleaned
from tests.servers import load_table

ARRIVALS = pl.Series([datetime(2021, 3, 14, 9) + timedelta(hours=7 * n) for n in range(24)])
IDS = [f"ID{n:04}" for n in range(24)]


def later(hours):
    return ARRIVALS + timedelta(hours=hours)


VISITS = pl.DataFrame(
    {"Encounter No": IDS, "Name": "Jane Roe", "Arrival": ARRIVALS, "Left ED": later(5), "Sex": "F", "Age": 60}
)


@pytest.fixture
def drafted(tmp_path):
    """Runs init on a source, or on tables that it saves as CSV files, and returns the workspace."""

    def run(source, encoding="utf-8"):
        if isinstance(source, dict):
            (folder := tmp_path / "export").mkdir()
            for name, rows in source.items():
                (folder / f"{name}.csv").write_text(rows.write_csv(), encoding=encoding)
            source = folder
        init(tmp_path / "ed", str(source), None)
        workspace = Workspace(tmp_path / "ed")
        edit(workspace, {'^timezone = ".*"': 'timezone = "UTC"'})
        assert not re.search(r"ID\d{4}|Roe|2021", text_of(workspace).replace(str(source), ""))
        return workspace

    return run


def text_of(workspace):
    return workspace.config.read_text(encoding="utf-8")


def edit(workspace, edits):
    for old, new in edits.items():
        workspace.config.write_text(re.sub(f"(?m){old}", new, text_of(workspace)), encoding="utf-8")


def take_first_candidates(workspace):
    edit(workspace, {r'"\?"  # CHOOSE [^"]*("[^"]*")': r"\1  #"})


def tables_of(workspace):
    return workspace.settings().sources["main"].tables


def test_a_chinese_export_needs_only_its_times(drafted, as_of):
    visits = {"就诊号": IDS, "病人ID": IDS, "性别": [1, 2] * 12, "年龄（岁）": 70, "来诊时间": ARRIVALS}
    visits |= {"离科时间": later(5), "转归": ["死亡", "好转", "转院", "未死亡"] * 6, "出院诊断": "心源性猝死"}
    labs = {"就诊号": IDS, "采样时间": later(1), "报告时间": later(2)}
    tables = {"急诊": visits, "生化": labs | {"钾（mmol/L）": 6.1}, "尿常规": labs | {"葡萄糖（mmol/L）": 28}}
    workspace = drafted({name: pl.DataFrame(columns) for name, columns in tables.items()}, "gb18030")
    with pytest.raises(EdriskError, match=r'(?s)3 line.*tables.outcomes\], write columns.outcome_at = "NAME"'):
        cleaned(workspace, as_of)
    take_first_candidates(workspace)
    site = cleaned(workspace, as_of)
    assert [(visit["sex"], visit["event_at"], visit["diagnosis"]) for visit in site.visits.values()][:4] == [
        ("M", later(5)[0], None),
        ("F", None, None),
        ("M", None, None),
        ("F", None, None),
    ]
    assert not any(visit["is_in_doubt"] for visit in site.visits.values())
    assert {item.split(" [")[0] for item in site.values["item"]} == {"potassium", "glucose (urine)"}
    assert {table.columns["resulted_at"] for table in tables_of(workspace).values() if table.labs} == {"报告时间"}


def test_no_time_is_guessed_and_every_guess_is_marked(drafted):
    times = dict.fromkeys(["Triage time", "Result time", "Troponin T time"], later(1))
    values = {"ESI": 2, "Diagnosis": "MI", "Pulse": 80, "Sodium": 140, "Troponin T (ng/L)": 50}
    workspace = drafted({"ed": VISITS.with_columns(pl.DataFrame(times | values))})
    known = [
        (name, ours, theirs)
        for name, table in tables_of(workspace).items()
        for ours, theirs in table.columns.items()
        if ours.endswith("_at") and ours not in ("arrived_at", "departed_at")
    ]
    assert [(ours, theirs) for _, ours, theirs in known] == [
        (ours, "?") for ours in ("triaged_at", "diagnosed_at", "observed_at", "resulted_at", "resulted_at")
    ]
    assert 'reported: "Troponin T time", "Result time"' in text_of(workspace)
    assert all(re.search("# (guess|CHOOSE)", line) for line in re.findall(r"(?m)^columns.*", text_of(workspace)))


def test_what_may_tell_the_outcome_is_not_read(drafted):
    tellers = ["Length of stay (h)", "ICU days", "Peak troponin (ng/L)", "GCS at discharge", "PEEP", "CA"]
    tellers += ["Lactate 24h (mmol/L)", "Mechanical ventilation", "Heart failure", "SepsisLabel"]
    tellers += ["Repeat lactate", "Noradrenaline given (mg/L)"]
    tellers += ["最高体温（℃）", "Adrenaline dose (mg/mL)"]
    columns = dict.fromkeys([*tellers, "Lactate", "Novelase (U/L)", "GCS", 'Odd "name"\n[x]'], 3) | {"CA": 1}
    workspace = drafted({"ed": VISITS.with_columns(**columns)})
    tables = tables_of(workspace)
    assert (tables["labs"].labs, tables["vitals"].observations) == (("Lactate", "Novelase (U/L)"), ("GCS",))
    assert all(f'"{name}"' in re.search("not read.*", text_of(workspace))[0] for name in tellers)


@pytest.mark.parametrize(
    ("header", "cells", "deaths", "others"),
    [
        ("Died", [1, 0], ("1",), ("0",)),
        ("Died", ["Y", None], ("Y",), ("",)),
        ("Survived", [1, 0], ("0",), ("1",)),
        ("Outcome", [1, 0], ("?",), ()),
        ("Outcome", [None], ("?",), ()),
        ("Outcome (1=alive, 2=dead)", [1, 2], ("2",), ("1",)),
        ("Disposition", [*["Expired in ED"] * 11, *["Home"] * 12, "Died with Dr Roe"], ("Expired in ED",), ("Home",)),
    ],
)
def test_outcomes_are_sorted_only_where_their_meaning_shows(drafted, header, cells, deaths, others):
    workspace = drafted({"ed": VISITS.with_columns(pl.Series(header, cells * (24 // len(cells))))})
    section = tables_of(workspace)["outcomes"]
    assert (section.event_values, section.other_values, section.columns["outcome_at"]) == (deaths, others, "?")


def test_a_value_on_all_of_a_visits_rows_does_not_take_the_rows_time(drafted):
    rows = pl.concat(VISITS.with_columns(Time=later(hour), Lactate=2, Glucose=5 + hour) for hour in range(3))
    tables = tables_of(drafted({"ed": rows}))
    assert (tables["labs"].labs, tables["labs_of_visit"].labs) == (("Glucose",), ("Lactate",))


def test_headings_above_the_columns_are_seen_through(drafted, tmp_path, as_of):
    rows = VISITS.with_columns(pl.col(pl.Datetime).cast(pl.String), Sodium=140, Potassium=4, pH=5, Glucose=1)
    with Workbook(tmp_path / "ed.xlsx") as book:
        sheet = book.add_worksheet()
        for first, last, heading in [(0, 5, "Patient"), (6, 7, "Electrolytes"), (8, 9, "Urine")]:
            sheet.merge_range(0, first, 0, last, heading)
        for n, row in enumerate([rows.columns, *rows.rows()], 1):
            sheet.write_row(n, 0, row)
    workspace = drafted(tmp_path / "ed.xlsx")
    take_first_candidates(workspace)
    items = {item.split(" [")[0] for item in cleaned(workspace, as_of).values["item"]}
    assert {"sodium", "potassium"} < items
    assert not {"ph", "glucose"} & items


def test_a_table_without_times_is_asked_about(drafted, as_of):
    workspace = drafted({"ed": VISITS, "triage": pl.DataFrame({"Encounter No": IDS, "Pulse": 80})})
    with pytest.raises(EdriskError, match='write known_at = "arrival" or "departure"'):
        cleaned(workspace, as_of)


def test_a_source_with_our_own_tables_needs_no_edit(drafted):
    tables = {name: pl.DataFrame(schema=list(table.required)) for name, table in TABLES.items()}
    visits = VISITS.rename(dict(zip(VISITS.columns, TABLES["emg_visit"].required, strict=False)))
    workspace = drafted(tables | {"emg_visit": visits.with_columns(disposition=pl.lit("Home"), weight=70)})
    assert not tables_of(workspace)
    assert '# columns.outcome = "disposition"' in text_of(workspace)


def test_a_file_without_a_header_gives_away_no_row(drafted, tmp_path):
    VISITS.write_csv(tmp_path / "ed.csv", include_header=False)
    assert not tables_of(drafted(tmp_path / "ed.csv"))


@pytest.mark.parametrize(
    "server", ["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb"))]
)
def test_a_databases_long_tables_are_found(drafted, request, tmp_path, as_of, server):
    url = f"sqlite:///{tmp_path}/ed.db" if server == "sqlite" else request.getfixturevalue(server)
    of_visits = {"encounter_no": IDS, "id": range(24)}
    tables = {
        "encounters": VISITS,
        "specimens": of_visits | {"accession": range(24), "drawn": later(1)},
        "results": {"accession": range(24), "analyte": "Sodium", "result_text": "140", "released": later(2)},
        "vitals": of_visits | {"charted": later(1), "measure": "Pulse", "reading": "80"},
        "orders": of_visits | {"placed": later(3), "order_text": ["CPR started", *["ECG"] * 23]},
        "invoices": of_visits | {"amount": 100},
    }
    for name, rows in tables.items():
        load_table(name, pl.DataFrame(rows), url)
    workspace = drafted(url)
    take_first_candidates(workspace)
    site = cleaned(workspace, as_of)
    assert site.values["item"].value_counts().sort("item").rows() == [("heart rate", 23), ("sodium", 23)]
    assert site.visits[IDS[0]]["event_at"] == later(3)[0]
    assert 'not read: "invoices"' in text_of(workspace)


@pytest.mark.parametrize("name", wide_layouts.CASES)
def test_a_wide_file_reads_as_its_long_tables(drafted, tmp_path, as_of, name):
    case, visit = wide_layouts.CASES[name], {"visit_id": IDS}
    visits = visit | {"patient_id": IDS, "arrived_at": ARRIVALS, "departed_at": later(5), "sex": "M", "age": 60}
    result = {"test_id": IDS, "value": range(120, 144), "unit": "mmol/L", "resulted_at": later(2)}
    order = {"order_id": IDS, "ordered_at": later(4), "clinical_record": "Patient died"}
    tables = {
        "emg_visit": pl.DataFrame(visits),
        "lab_master": pl.DataFrame(visit | {"test_id": IDS, "collected_at": later(1)}),
        "lab_result": pl.concat(pl.DataFrame(result | {"item": item}) for item in ("Sodium", "Novelase")),
        "emg_observation": pl.DataFrame(visit | {"observed_at": ARRIVALS, "item": "Pulse", "value": range(60, 84)}),
        "emg_order": pl.DataFrame(visit | order).head(3),
    }
    tables = {name: rows.with_columns(pl.col(pl.Datetime, pl.Int64).cast(pl.String)) for name, rows in tables.items()}
    long = drafted(tables)
    expected = cleaned(long, as_of)
    long.config.unlink()
    wide = drafted(case.lay_out(tables, tmp_path))
    edit(wide, case.edits)
    found = cleaned(wide, as_of)
    assert found.visits == expected.visits
    assert len(found.values) == 3 * 21
    assert_frame_equal(found.values, expected.values, check_row_order=False)


def test_a_30_day_death_is_not_drafted_and_a_date_of_death_asks_for_the_outcomes_time(drafted):
    has_died = pl.Series([n % 4 == 0 for n in range(24)])
    visits = VISITS.with_columns(
        mort30=has_died.cast(int),
        Disposition=has_died.replace_strict({True: "Died", False: "Home"}),
        dthdt=pl.when(has_died).then(later(5).dt.date()),
    )
    text = text_of(drafted({"visits": visits}))
    assert re.search(r'not read: .*"mort30"', text)
    assert 'columns.event_at = "dthdt"' in text
    assert 'columns.outcome_at = "?"' in text


def test_a_second_table_of_visits_is_asked_about(drafted):
    workspace = drafted({"visits": VISITS.head(12), "spring": VISITS.tail(12)})
    assert re.search(r'select = "\?" .*"spring"', text_of(workspace))
    with pytest.raises(EdriskError, match="write a select"):
        workspace.settings()

"""Lays two public warehouses out as single wide files, and compares them with their long tables.

    python -m benchmarks.wide_layouts DATA_FOLDER [WAREHOUSE ...] [--visits N]

danish_ed becomes one Excel sheet whose visit cells are merged over a row of vitals and a row of labs. physionet2019_b
becomes one CSV file with a row per visit and hour. Each is read by the draft of `edrisk init`, with the edits below.
Every training snapshot must be the same, and so must the risks that one model publishes on several nights.
"""

import argparse
import difflib
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from polars.testing import assert_frame_equal
from xlsxwriter import Workbook

from benchmarks import hospitals
from edrisk.core.output import print_table
from edrisk.workspace.folder import Workspace
from tests.pipeline import training_snapshots

NIGHTS = 3
VISIT_HEADERS = {
    "visit_id": "Encounter No",
    "patient_id": "MRN",
    "arrived_at": "Arrival time",
    "departed_at": "Departure time",
    "sex": "Gender",
    "age": "Age (years)",
    "triage_level": "Triage category",
}
Tables = Mapping[str, pl.DataFrame]


def one_table(tables: Tables, event: str) -> pl.DataFrame:
    """A row per visit and time, under names that edrisk does not use. The visit's columns come first."""
    labs = tables["lab_result"].join(tables["lab_master"], on="test_id").rename({"resulted_at": "Time"})
    values = pl.concat([tables["emg_observation"].rename({"observed_at": "Time"}), labs], how="diagonal_relaxed")
    values = values.with_columns(header=pl.concat_str("item", " (" + pl.col("unit") + ")", ignore_nulls=True))
    rows = values.pivot("header", index=["visit_id", "Time"], values="value")
    if (labs["collected_at"] != labs["Time"]).any():
        drawn = labs.select("visit_id", "Time", pl.col("collected_at").alias("Drawn")).unique()
        rows = rows.join(drawn, on=["visit_id", "Time"], how="left")
    events = tables["emg_order"].select("visit_id", pl.col("ordered_at").alias(event))
    visits = tables["emg_visit"].join(events, on="visit_id", how="left")
    rows = visits.join(rows, on="visit_id", how="left").sort("arrived_at", "visit_id", "Time")
    return rows.rename(VISIT_HEADERS, strict=False)


def merged_sheet(tables: Tables, folder: Path) -> Path:
    rows = one_table(tables, "Time of death")
    rows = rows.with_columns(
        pl.col(name).str.to_datetime() for name in rows.columns if re.search("(?i)time|drawn", name)
    )
    of_visit = rows.columns.index("Time")
    with Workbook(folder / "export.xlsx", {"strings_to_numbers": True, "default_date_format": "d/m/yy h:mm"}) as book:
        sheet, top = book.add_worksheet(), 1
        sheet.write_row(0, 0, rows.columns)
        for visit in rows.partition_by("Encounter No"):
            for n, row in enumerate(visit.rows()):
                sheet.write_row(top + n, of_visit, row[of_visit:])
            for column, cell in enumerate(visit.row(0)[:of_visit]):
                if len(visit) > 1:
                    sheet.merge_range(top, column, top + len(visit) - 1, column, "")
                sheet.write(top, column, cell)
            top += len(visit)
    return folder / "export.xlsx"


def table_of_hours(tables: Tables, folder: Path) -> Path:
    one_table(tables, "Sepsis onset").write_csv(folder / "hours.csv", datetime_format="%Y-%m-%d %H:%M")
    return folder / "hours.csv"


@dataclass(frozen=True)
class Case:
    """How a warehouse is laid out, its horizon and landmarks, and the engineer's edits as regular expressions."""

    lay_out: Callable[[Tables, Path], Path]
    horizon: str
    landmarks: Sequence[str]
    edits: Mapping[str, str]


TIMES = {'^timezone = ".*"': 'timezone = "UTC"', r'^(columns.(?:resulted|observed)_at) = "\?"': r'\1 = "Time"'}
CASES = {
    "danish_ed": Case(merged_sheet, "30d", ["2h"], TIMES | {r"^landmarks = .*": 'landmarks = ["2h"]'}),
    "physionet2019_b": Case(
        table_of_hours,
        "12h",
        [],
        TIMES
        | {
            r"^# (\[sources.main.tables.events\]|part_of = .*)": r"\1",
            r'^# event = "death"': 'event = "rescue"',
            r'^# columns.event_at = "\?"': 'columns.event_at = "Sepsis onset"',
        },
    ),
}


def edited_draft(case: Case, source: Path, root: Path) -> tuple[Workspace, int]:
    """The workspace, and how many lines of its draft were changed or added."""
    subprocess.run([Path(sys.executable).with_name("edrisk"), "init", root, "--source", source], check=True)
    return Workspace(root), edit_draft(case, Workspace(root))


def edit_draft(case: Case, workspace: Workspace) -> int:
    text = draft = workspace.config.read_text(encoding="utf-8")
    for old, new in {**case.edits, '^horizon = ".*"': f'horizon = "{case.horizon}"'}.items():
        text = re.sub(f"(?m){old}", new, text)
    workspace.config.write_text(text, encoding="utf-8")
    assert not re.search("(?m)^select", text)
    changes = difflib.SequenceMatcher(None, draft.splitlines(), text.splitlines()).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")


def published(workspace: Workspace, nights: Sequence[str]) -> pl.DataFrame:
    for night in nights:
        hospitals.edrisk(workspace, "run", "--as-of", night)
    query = "SELECT * EXCLUDE (run_id) FROM risk_scores ORDER BY as_of, visit_id"
    return pl.read_csv(StringIO(hospitals.edrisk(workspace, "sql", query, "--format", "csv")), infer_schema=False)


def first_visits(folder: Path, visits: int | None, target: Path) -> Tables:
    """The tables of a warehouse's first so many visits, which are also written into the target folder."""
    path = next(folder.glob("emg_visit.*"))
    everyone = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, try_parse_dates=True)
    hospitals.write_part(folder, everyone.sort("arrived_at").slice(0, visits)["visit_id"], target)
    return {path.stem: pl.read_parquet(path) for path in target.iterdir()}


def compare(folder: Path, visits: int | None, scratch: Path) -> dict[str, object]:
    """Raises AssertionError if the layouts differ."""
    case, source = CASES[folder.name], scratch / "tables"
    tables = first_visits(folder, visits, source)
    arrivals = tables["emg_visit"]["arrived_at"]
    long = hospitals.configure(scratch / "long", {"main": source}, case.horizon, case.landmarks)
    wide, n_edits = edited_draft(case, case.lay_out(tables, scratch), scratch / "wide")

    expected = training_snapshots(long, hospitals.AFTER_EVERY_OUTCOME)
    for found, frame in zip(training_snapshots(wide, hospitals.AFTER_EVERY_OUTCOME), expected, strict=True):
        assert_frame_equal(found, frame, check_exact=True)

    last = datetime.fromisoformat(str(arrivals.max())).replace(hour=2, minute=0)
    nights = [(last - timedelta(days)).isoformat() for days in range(NIGHTS, 0, -1)]
    hospitals.edrisk(long, "train", "--as-of", nights[0])
    if not (long.models / "promotions.jsonl").exists():
        hospitals.edrisk(long, "models", "promote", next(long.models.glob("*/")).name, "--reason", "To compare layouts")
    for name in ("models", "provenance"):
        shutil.copytree(long.root / name, wide.root / name, dirs_exist_ok=True)
    risks = published(long, nights)
    assert risks["risk"].count()
    assert_frame_equal(published(wide, nights), risks)
    return {
        "warehouse": folder.name,
        "visits": len(arrivals),
        "lines edited": n_edits,
        "equal snapshots": len(expected[0]),
        "equal values": len(expected[1]),
        "equal published rows": len(risks),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("warehouses", nargs="*", default=list(CASES))
    parser.add_argument("--visits", type=int, help="use only the first so many")
    arguments = parser.parse_args()
    results = []
    for name in arguments.warehouses:
        with TemporaryDirectory() as scratch:
            results.append(compare(arguments.data / name, arguments.visits, Path(scratch)))
    print_table(pl.DataFrame(results), "Wide files against long tables")


if __name__ == "__main__":
    main()

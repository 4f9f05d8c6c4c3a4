"""A study's folder: metrics.csv and report.html."""

from pathlib import Path

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.output import for_spreadsheets
from edrisk.core.storage import atomically
from edrisk.study.conduct import Study
from edrisk.study.figures import METRICS
from edrisk.study.report import write_report
from edrisk.workspace.folder import keep_files_private

METRICS_FILE, REPORT_FILE = "metrics.csv", "report.html"
COLUMNS = ("model", *(f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")))
# By these, near its start, a file is known for an earlier study's.
_MARKS = {METRICS_FILE: ",".join(COLUMNS).encode(), REPORT_FILE: b'<a href="#models" data-page="edrisk-study">'}
_START = 100_000


def require_free(folder: Path) -> None:
    """Raise EdriskError if writing to `folder` would replace anything but an earlier study's files."""
    if folder.exists() and not folder.is_dir():
        raise EdriskError(f"{folder} is a file. Give --out a folder.")
    for name, mark in _MARKS.items():
        if (path := folder / name).exists() and not (path.is_file() and mark in _start_of(path)):
            raise EdriskError(f"{path} is not a study's, and would be overwritten. Move it, or give another --out.")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START)


def metrics_table(study: Study) -> pl.DataFrame:
    """A row of `COLUMNS` for each model, the best first."""
    rows = [
        (variant.model, *(round(value, 6) for metric in METRICS for value in study.figures.of[variant][metric]))
        for variant in study.ranked
    ]
    return pl.DataFrame(rows, schema=COLUMNS, orient="row")


def write_outputs(study: Study, folder: Path) -> None:
    """Write both files, for their owner and group alone. Raises EdriskError as `require_free` does."""
    keep_files_private()
    require_free(folder)
    write_report(study, folder / REPORT_FILE)
    with atomically(folder / METRICS_FILE) as draft:
        for_spreadsheets(metrics_table(study)).write_csv(draft)

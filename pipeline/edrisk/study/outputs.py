"""A study's folder: metrics.csv, metrics_detail.csv and report.html."""

from pathlib import Path

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.output import for_spreadsheets
from edrisk.core.small_counts import is_small
from edrisk.core.storage import atomically
from edrisk.study.conduct import Study
from edrisk.study.design import Variant
from edrisk.study.figures import METRICS
from edrisk.study.held_out import Assessment, Group
from edrisk.study.report import write_report
from edrisk.workspace.folder import keep_files_private

METRICS_FILE, DETAIL_FILE, REPORT_FILE = "metrics.csv", "metrics_detail.csv", "report.html"
COLUMNS = ("model", *(f"{metric}{end}" for metric in METRICS for end in ("", "_low", "_high")))
_OF_RISKS = ("auroc", "auprc", "brier", "observed_over_predicted", "slope")
_OF_CALLS = ("accuracy", "precision", "recall", "f1", "fpr")
_DETAIL = pl.Schema(
    {"scheme": pl.String, "site": pl.String, "model": pl.String, "is_best": pl.Boolean}
    | {"n_rows": pl.Int64, "n_cases": pl.Int64}
    | {f"{metric}{end}": pl.Float64 for metric in _OF_RISKS + _OF_CALLS for end in ("", "_low", "_high")}
    | {"why_not": pl.String}
)
# By these, near its start, a file is known for an earlier study's.
_MARKS = {
    METRICS_FILE: ",".join(COLUMNS).encode(),
    DETAIL_FILE: b"scheme,site,model,is_best,",
    REPORT_FILE: b'<a href="#models" data-page="edrisk-study">',
}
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


def detail_table(study: Study) -> pl.DataFrame:
    """A row for each scheme, site and model. `site` is null for all sites together, and so is whatever is hidden."""

    def row(assessment: Assessment, group: Group, variant: Variant) -> tuple[object, ...]:
        why_not = group.why_not or assessment.validation.skipped.get(variant)
        figures = {}
        if group.figures and not why_not:
            is_hidden = group.n_cases is None or is_small(*group.figures.confusion(variant))
            figures = {name: group.figures.of[variant][name] for name in _OF_RISKS + (() if is_hidden else _OF_CALLS)}
        values = [value for metric in _OF_RISKS + _OF_CALLS for value in figures.get(metric, [None] * 3)]
        names = assessment.scheme, group.site, variant.model, variant == study.ranked[0]
        return *names, group.n_rows, group.n_cases, *values, why_not

    rows = [
        row(assessment, group, variant)
        for assessment in study.assessments
        for group in (assessment.pooled, *assessment.sites)
        for variant in study.ranked
    ]
    return pl.DataFrame(rows, schema=_DETAIL, orient="row").fill_nan(None).with_columns(pl.col(pl.Float64).round(6))


def write_outputs(study: Study, folder: Path) -> None:
    """Write the three files, for their owner and group alone. Raises EdriskError as `require_free` does."""
    keep_files_private()
    require_free(folder)
    write_report(study, folder / REPORT_FILE)
    for name, table in ((METRICS_FILE, metrics_table(study)), (DETAIL_FILE, detail_table(study))):
        with atomically(folder / name) as draft:
            for_spreadsheets(table).write_csv(draft)

"""A run's page: how it went, every check, and its volumes, rejects and timings."""

from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core.small_counts import breakdown, count
from edrisk.reports import ledger
from edrisk.reports.page import write_page
from edrisk.schemas.frames import BANDS, STATUSES
from edrisk.workspace import alerts, artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import Record, Step, read_record

_NOT_PEOPLE = ("variables", "kept", "forests", "components", "candidates", "promoted")
# The sums of breakdowns on the same page. A small count would follow from them by subtraction.
_NIGHT_TOTALS = ("snapshots", "rows", "scored", *STATUSES)


def page_path(workspace: Workspace, run_id: str) -> Path:
    """Where a run's page lies, whether or not it is written."""
    return workspace.reports / "runs" / f"{run_id}.html"


def write_run_page(workspace: Workspace, run_id: str) -> Path:
    """Write the page of a run that has a record, and return its path."""
    record, checks = read_record(workspace, run_id), ledger.read_checks(workspace, run_id)
    line, folder = ledger.summarise(workspace, record, checks), workspace.runs / run_id
    statuses = {name: n for step in record.steps for name, n in step.counts.items() if name in STATUSES}
    # A training's version ends with the same letters as its run's name.
    trained = (path.name for path in workspace.models.glob(f"[!.]*-{run_id[-8:]}"))
    return write_page(
        page_path(workspace, run_id),
        "run.html",
        is_synthetic=line.is_synthetic,
        run=line,
        record=record,
        version=record.model_version or next(trained, None),
        faults=sorted((c for c in checks if not c["passed"]), key=lambda c: (c["severity"] != "critical", c["check"])),
        passed=[check for check in checks if check["passed"]],
        statuses={name: statuses[name] for name in STATUSES if name in statuses},
        bands=_bands(folder, statuses) if line.site and line.status == "published" else {},
        n_opened=_n_opened(workspace, line),
        rejects=_rejects(folder),
        steps=[(step, _volumes(record, step)) for step in record.steps],
    )


def _bands(folder: Path, statuses: dict[str, int]) -> dict[str, str]:
    scored = pl.scan_parquet(artifacts.RISKS.kept_in(folder), glob=False).drop_nulls("risk")
    found = dict(scored.group_by(pl.col("risk_band").fill_null("none")).len().collect().iter_rows())
    counts = {band: found.get(band, 0) for band in (*reversed(BANDS), "none")}
    return breakdown(counts, beside=statuses.values())


def _n_opened(workspace: Workspace, line: ledger.Line) -> int | None:
    if not line.site or line.status != "published":
        return None
    return len(alerts.episodes(workspace, line.site, line.as_of, line.as_of))


def _rejects(folder: Path) -> list[tuple[Any, ...]]:
    """The files hold ids and source text, which are never read here."""
    keys = ("source_table", "column_name", "reason")
    return [
        (path.name.split(".")[1], *row)
        for path in artifacts.REJECTS.all_kept_in(folder)
        for row in pl.scan_parquet(path, glob=False).group_by(keys).len().sort(keys).collect().iter_rows()
    ]


def _volumes(record: Record, step: Step) -> str:
    if step.stage.startswith("gate_"):
        return ""
    left_out = ("rejects", *(() if record.kind == "train" else _NIGHT_TOTALS))
    return ", ".join(
        f"{number if name in _NOT_PEOPLE else count(number)} {name}"
        for name, number in step.counts.items()
        if name not in left_out
    )

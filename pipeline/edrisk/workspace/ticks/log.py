"""A line for each tick, however it ended, in a file per site and day."""

from pathlib import Path

import polars as pl

from edrisk.core.storage import read_json
from edrisk.schemas.frames import TickLines, polars_schema
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import PUBLISHED, read_record
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import shared_files

_SCHEMA = polars_schema(TickLines)


def folder(workspace: Workspace) -> Path:
    """Where the log lies."""
    return workspace.ticks / "log"


def enter(run: Run) -> None:
    """Add the line of a tick that has a record, unless it has one. Hold the site's publishing lock."""
    (site,) = run.plan.sites
    path = shared_files.of_the_day(folder(run.workspace), site, run.plan.as_of)
    lines = shared_files.read_or_begin(path, _SCHEMA)
    if run.id not in lines["run_id"]:
        shared_files.write(run, pl.concat([lines, line_of(run)]), path)


def line_of(run: Run) -> pl.DataFrame:
    """The line of a tick that has a record."""
    record, is_published = read_record(run.workspace, run.id), (run.record / PUBLISHED).exists()
    results = [each for path in artifacts.GATE_RESULTS.all_kept_in(run.record) for each in read_json(path)["results"]]
    line = dict(record) | {
        "site": record.sites[0],
        "status": "published" if is_published else "stopped" if record.status == "stopped" else "failed",
        "n_waived": sum(step.counts.get("waived", 0) for step in record.steps),
        "n_rows": next((step.counts.get("rows") for step in record.steps if step.stage == "score"), None),
        "failed_checks": ", ".join(result["check"] for result in results if not result["passed"]) or None,
    }
    return pl.DataFrame({name: [line[name]] for name in _SCHEMA}, _SCHEMA)

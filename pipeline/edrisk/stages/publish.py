"""Commits a night: its record first, then one rename."""

import polars as pl
from filelock import FileLock

from edrisk import clock, records
from edrisk.run import Counts, Run
from edrisk.stages.score import RISKS
from edrisk.storage import FORMAT_VERSION, atomically, write_json
from edrisk.workspace import Workspace


def publish(run: Run, site: str) -> Counts:
    workspace, as_of = run.workspace, run.plan.as_of
    records.seal(run, is_ready=True)
    with FileLock(workspace.runs / f".{site}.lock"):
        # The file of an earlier run keeps its place, even if the site's time zone has been corrected since.
        target = workspace.published(site).get(as_of) or workspace.risk_file(
            site, as_of, run.settings.timezone_of(site)
        )
        if target.exists():
            # In case that run died between its rename and its mark.
            _mark_published(workspace, pl.read_parquet_metadata(target)["run_id"])
        with atomically(target, scratch=run.folder) as draft:
            table = pl.read_parquet(run.record / RISKS, glob=False)
            table.write_parquet(draft, metadata={"format_version": str(FORMAT_VERSION), "run_id": run.id})
        _mark_published(workspace, run.id)
    return {"rows": len(table)}


def _mark_published(workspace: Workspace, run_id: str) -> None:
    mark = workspace.runs / run_id / records.PUBLISHED
    if mark.parent.exists() and not mark.exists():
        write_json(mark, {"published_at": clock.now().isoformat()})

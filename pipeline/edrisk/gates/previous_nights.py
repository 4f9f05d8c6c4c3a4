"""The published nights that tonight is held against. A damaged one must not cost every night after it."""

from datetime import timedelta
from pathlib import Path

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run

_MEND = "Restore it from a backup, or run that night again."
_RISK_COLUMNS = dict.fromkeys(("visit_id", "status", "risk_band", "model_version", "run_id"), pl.String) | {
    "risk": pl.Float64
}


def previous_risks(run: Run, site: str, most: int) -> dict[Path, pl.DataFrame]:
    """The risk tables of up to `most` nights before the run's, oldest first. Damaged ones are left out."""
    nights = {}
    for path in run.workspace.published_before(site, run.plan.as_of, most).values():
        with damage.tolerated(run.id):
            nights[path] = _read_risks(path)
    return nights


def last_arrivals(run: Run, site: str) -> pl.DataFrame | None:
    """`visit_id` and `arrived_at` as the last published night saw them, if that can still be told."""
    for risks in previous_risks(run, site, 1).values():
        run_id = risks["run_id"].first()
        # Retention may have removed that night's inputs, and a night without visits has none.
        for record in (folder for folder in run.workspace.runs.glob("*") if folder.name == run_id):
            with damage.tolerated(run.id):
                return _read_arrivals(Snapshots.files(artifacts.SNAPSHOTS.kept_in(record)).rows, risks)
    return None


def _read_risks(path: Path) -> pl.DataFrame:
    try:
        risks = damage.read_parquet(path)
    except DamagedFile:
        raise DamagedFile.at(path, "cannot be read", _MEND) from None
    has_columns = all(risks.schema.get(name) == kind for name, kind in _RISK_COLUMNS.items())
    if not (has_columns and risks["risk"].is_between(0, 1).all() and risks["run_id"].n_unique() <= 1):
        raise DamagedFile.at(path, "cannot be read", _MEND)
    return risks


def _read_arrivals(path: Path, risks: pl.DataFrame) -> pl.DataFrame:
    """Changed bytes can read as other times, which would look like a moved clock. So the rows must add up."""
    rows = damage.read_parquet(path, ["visit_id", "arrived_at", "moment", "hours_since_arrival"])
    hours = (pl.col("moment") - pl.col("arrived_at")) / timedelta(hours=1)
    is_sound = (hours - pl.col("hours_since_arrival")).abs().lt(0.1) & pl.col("scored_at").eq(pl.col("moment"))
    try:
        both = rows.join(risks.select("visit_id", "scored_at"), on="visit_id", how="left")
        sound = both.filter(is_sound).select("visit_id", "arrived_at")
    except pl.exceptions.PolarsError:
        raise DamagedFile.at(path) from None
    if 2 * len(sound) < len(rows):
        raise DamagedFile.at(path, "disagrees with the night that was published from it, so one of the two is damaged")
    return sound

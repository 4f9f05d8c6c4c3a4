"""The published nights that tonight is held against. A damaged one must not cost every night after it."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.folder import newest_files
from edrisk.workspace.published import read_night
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import segments

_MEND = "Restore it from a backup, or run that night again."


def previous_risks(run: Run, site: str, most: int) -> dict[datetime, pl.DataFrame]:
    """A risk table for each of the last `most` dates with one, by as-of and oldest first. Damaged ones are left out.

    It is the date's first night, or else its first tick. Were every run counted, the yardstick would be the same
    patients a few minutes ago, and would follow a slow fault down.
    """
    through = run.plan.as_of - timedelta.resolution
    firsts: dict[str, tuple[datetime, Path, Path]] = {}
    for root in (run.workspace.tick_scores, run.workspace.risk_scores):
        dates = groupby(newest_files(root, site, through), lambda file: file[1].parent.name)
        firsts |= {date: (*min(files), root) for date, files in islice(dates, most)}
    tables = {}
    for as_of, path, root in sorted(firsts.values())[-most:]:
        with damage.tolerated(run.id):
            tables[as_of] = _read_risks(path) if root == run.workspace.risk_scores else _first_tick(path, as_of)
    return tables


def last_arrivals(run: Run, site: str) -> list[pl.DataFrame]:
    """`visit_id` and `arrived_at` as the last published night saw them, and any tick since, if that can be told."""
    workspace, found, tables = run.workspace, [], []
    night = workspace.published_before(site, run.plan.as_of, 1)
    for path in night.values():
        with damage.tolerated(run.id):
            tables.append(_read_risks(path))
    tick = segments.last_tick(workspace, site, run.plan.as_of - timedelta.resolution)
    if tick and all(as_of < tick[0] for as_of in night) and (record := workspace.record_of(tick[1])).exists():
        with damage.tolerated(run.id):
            tables.append(_read_risks(artifacts.RISKS.kept_in(record)))
    for risks in tables:
        run_id = str(risks["run_id"].first())
        # Retention may have removed that night's inputs, a night without visits has none, and the id may be damaged.
        if re.fullmatch(r"[\w-]{1,200}", run_id) and (record := workspace.record_of(run_id)).exists():
            with damage.tolerated(run.id):
                found.append(_read_arrivals(Snapshots.files(artifacts.SNAPSHOTS.kept_in(record)).rows, risks))
    return found


def _first_tick(path: Path, as_of: datetime) -> pl.DataFrame:
    return _read_tick(path, as_of, segments.run_ids(path).get(as_of))


# A watcher asks for the same few weeks at every tick. The last argument of each tells a changed table.
@lru_cache(maxsize=256)
def _read_tick(path: Path, as_of: datetime, _run_id: str | None) -> pl.DataFrame:
    return _plausible(segments.read(path).table(as_of), path)


@lru_cache(maxsize=64)
def _read_night(path: Path, _content: int) -> pl.DataFrame:
    try:
        return _plausible(read_night(path), path)
    except DamagedFile:
        raise DamagedFile.at(path, "cannot be read", _MEND) from None


def _read_risks(path: Path) -> pl.DataFrame:
    return _read_night(path, hash(path.read_bytes()))


def _plausible(risks: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The columns that the gates use. Changed bytes can read as other risks, which must not become a yardstick."""
    if not (risks["risk"].is_between(0, 1).all() and risks["run_id"].n_unique() <= 1):
        raise DamagedFile.at(path)
    return risks["visit_id", "status", "scored_at", "risk", "risk_band", "model_version", "run_id"]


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

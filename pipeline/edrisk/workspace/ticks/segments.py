"""The ticks' risk tables. A segment is a Parquet file of one site's consecutive ticks, named for the first.

Its rows are in order of visit, so that what does not change from tick to tick takes next to no room.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from edrisk.core import damage
from edrisk.core.errors import DamagedFile, EdriskError
from edrisk.core.storage import FORMAT_VERSION
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.workspace.folder import Workspace, newest_files
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import shared_files

# Each tick writes its segment anew, so more rows cost the tick time. Fewer cost the views, which open every file.
FULL = 60_000
_SCHEMA = polars_schema(RiskScores)
_last_used: dict[tuple[Path, int, int], "Segment"] = {}


@dataclass(frozen=True)
class Segment:
    """`run_ids` has every tick by as-of, oldest first, also those at which nobody was listed."""

    run_ids: dict[datetime, str]
    rows: pl.DataFrame

    def table(self, as_of: datetime) -> pl.DataFrame:
        """One tick's rows, in the order in which a night has them."""
        return self.rows.filter(as_of=as_of).sort("risk", "visit_id", descending=[True, False], nulls_last=True)


def newest_first(workspace: Workspace, site: str, through: datetime | None = None) -> Iterator[tuple[datetime, Path]]:
    """The first as-of and the file of each segment that begins at or before `through`."""
    return newest_files(workspace.tick_scores, site, through)


def run_ids(path: Path) -> dict[datetime, str]:
    """A segment's ticks, without reading its rows. Raises DamagedFile, or EdriskError for a newer format."""
    try:
        metadata = pq.read_metadata(path).metadata or {}
        if int(metadata[b"format_version"]) > FORMAT_VERSION:
            raise EdriskError(f"{path} is in a newer format than this edrisk reads. Upgrade edrisk.")
        return {datetime.fromisoformat(as_of): run_id for as_of, run_id in json.loads(metadata[b"ticks"]).items()}
    except (OSError, ValueError, KeyError, pa.ArrowException):
        raise DamagedFile.at(path) from None


def read(path: Path) -> Segment:
    """A segment. Raises as `run_ids` does."""
    key = _identity(path)
    if segment := _last_used.get(key):
        return segment
    # In this order, a tick that is added meanwhile is only not listed yet.
    segment = Segment(run_ids(path), damage.read_parquet(path))
    if segment.rows.schema != _SCHEMA:
        raise DamagedFile.at(path)
    return _remember(key, segment)


def _identity(path: Path) -> tuple[Path, int, int]:
    status = path.stat()
    return path, status.st_mtime_ns, status.st_size


def _remember(key: tuple[Path, int, int], segment: Segment) -> Segment:
    """A tick and the steps after it read the newest segment several times."""
    _last_used.clear()
    _last_used[key] = segment
    return segment


def last_tick(workspace: Workspace, site: str, through: datetime | None = None) -> tuple[datetime, str] | None:
    """The as-of and run id of the site's last published tick at or before `through`. A damaged file is passed over."""
    for _, path in newest_first(workspace, site, through):
        with damage.tolerated(str(path)):
            return max(tick for tick in run_ids(path).items() if through is None or tick[0] <= through)
    return None


def run_id_at(workspace: Workspace, site: str, as_of: datetime) -> str | None:
    """The tick that is published for this as-of, if one is."""
    tick = last_tick(workspace, site, as_of)
    return tick[1] if tick and tick[0] == as_of else None


def add(run: Run, table: pl.DataFrame) -> Segment:
    """Publish a tick by one rename, and return the segment that holds it."""
    (site,), as_of, workspace = run.plan.sites, run.plan.as_of, run.workspace
    path = workspace.tick_scores / workspace.risk_file(site, as_of, run.settings.timezone_of(site)).relative_to(
        workspace.risk_scores
    )
    segment = Segment({}, _SCHEMA.to_frame())
    if latest := next(newest_first(workspace, site, as_of), None):
        with shared_files.set_aside_if_damaged(latest[1]):
            found = read(latest[1])
            # A replayed tick that falls inside a segment joins it in any case, so that segments never overlap.
            if as_of < max(found.run_ids) or (latest[1].parent == path.parent and len(found.rows) < FULL):
                path, segment = latest[1], found
    segment = Segment(
        dict(sorted((segment.run_ids | {as_of: run.id}).items())),
        pl.concat([segment.rows, table]).sort("visit_id", "as_of"),
    )
    ticks = json.dumps({moment.isoformat(): run_id for moment, run_id in segment.run_ids.items()})
    shared_files.write(run, segment.rows, path, ticks=ticks)
    return _remember(_identity(path), segment)

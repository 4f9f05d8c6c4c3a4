"""The published risks of one site and date, and a cheap way to see that they have changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import polars as pl

from edrisk.core import damage
from edrisk.workspace.folder import Workspace
from edrisk.workspace.published import read_night
from edrisk.workspace.ticks import segments

SiteDay = tuple[date, str]


def fingerprints(workspace: Workspace) -> dict[SiteDay, str]:
    """For each date and site, a text that changes whenever anything is published for it. No file is opened."""
    files: dict[SiteDay, list[tuple[object, ...]]] = defaultdict(list)
    for root in (workspace.risk_scores, workspace.tick_scores):
        for folder in root.glob("score_date=????-??-??"):
            day = date.fromisoformat(folder.name[-10:])
            # [retention] may remove it just now.
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in (each for each in entries if each.name.endswith(".parquet") and each.name[0] != "."):
                    status = entry.stat()
                    files[day, entry.name.split(".")[0]].append((entry.name, status.st_ino, status.st_mtime_ns))
    return {key: hashlib.sha256(repr(sorted(found)).encode()).hexdigest()[:16] for key, found in files.items()}


def tables(workspace: Workspace, day: date, site: str) -> dict[datetime, pl.DataFrame]:
    """The rows of the view `risk_scores` by as-of, also where there are none. A damaged file is a warning."""

    def files(root: Path) -> Iterator[Path]:
        return (root / f"score_date={day}").glob(f"{site}.*.parquet")

    found: dict[datetime, pl.DataFrame] = {}
    for path in files(workspace.tick_scores):
        with damage.tolerated():
            segment = segments.read(path)
            rows = segment.rows.with_columns(score_date=day)
            parts = rows.partition_by("as_of", as_dict=True)
            standing = (as_of for as_of in segment.run_ids if not workspace.published_at(site, as_of))
            found |= {as_of: parts.get((as_of,), rows.clear()) for as_of in standing}
    for path in files(workspace.risk_scores):
        with damage.tolerated():
            found[datetime.fromisoformat(path.name.split(".")[1])] = read_night(path).with_columns(score_date=day)
    return found

"""Reads the risks that stand published, whichever files hold them. A night stands in place of a tick of its as-of."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from heapq import merge
from itertools import groupby, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.workspace.folder import Workspace, newest_files
from edrisk.workspace.ticks import segments

Tables = Iterator[tuple[datetime, pl.DataFrame]]


def tables(workspace: Workspace, site: str, after: datetime | None = None, through: datetime | None = None) -> Tables:
    """Each as-of in (after, through] with its rows of `risk_scores`, oldest first. A damaged file is a warning.

    The cost does not grow with what lies before `after`.
    """
    return _standing(_nights(workspace, site, after, through), _ticks(workspace, site, after, through))


def tables_before(workspace: Workspace, site: str, as_of: datetime) -> Tables:
    """As `tables`, for the as-ofs before this one and newest first. A damaged file raises DamagedFile when reached."""
    through = as_of - timedelta.resolution
    nights = ((moment, path, False) for moment, path in newest_files(workspace.risk_scores, site, through))
    ticks = (
        (moment, path, True)
        for _, path in segments.newest_first(workspace, site, through)
        for moment in reversed(segments.run_ids(path))
        if moment <= through
    )
    for _, same in groupby(merge(nights, ticks, key=itemgetter(0), reverse=True), itemgetter(0)):
        moment, path, is_tick = next(same)
        yield moment, segments.read(path).table(moment) if is_tick else read_night(path)


def read_night(path: Path) -> pl.DataFrame:
    """A night's file with today's columns, of which release 0.1.0 lacked two. Raises DamagedFile."""
    policy: Any = dict.fromkeys(("red_flag", "data_warning"), "insert")
    try:
        return damage.read_parquet(path).match_to_schema(polars_schema(RiskScores), missing_columns=policy)
    except pl.exceptions.PolarsError:
        raise DamagedFile.at(path) from None


def _standing(nights: Tables, ticks: Tables) -> Tables:
    return (next(same) for _, same in groupby(merge(nights, ticks, key=itemgetter(0)), itemgetter(0)))


def _nights(workspace: Workspace, site: str, after: datetime | None, through: datetime | None) -> Tables:
    files = newest_files(workspace.risk_scores, site, through)
    for as_of, path in sorted(takewhile(lambda file: after is None or file[0] > after, files)):
        table = None
        with damage.tolerated():
            table = read_night(path)
        if table is not None:
            yield as_of, table


def _ticks(workspace: Workspace, site: str, after: datetime | None, through: datetime | None) -> Tables:
    paths = []
    for first, path in segments.newest_first(workspace, site, through):
        paths.append(path)
        if after and first <= after:
            break
    for path in reversed(paths):
        wanted = []
        with damage.tolerated():
            if after is None or max(segments.run_ids(path)) > after:
                segment = segments.read(path)
                wanted = [at for at in segment.run_ids if (not after or at > after) and (not through or at <= through)]
        for as_of in wanted:
            yield as_of, segment.table(as_of)

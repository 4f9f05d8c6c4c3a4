"""Keeps each site's events as the source last showed them, for the view `events`."""

from datetime import datetime
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core import damage
from edrisk.core.resources import read_sql
from edrisk.core.storage import atomically
from edrisk.schemas.frames import conform, polars_schema
from edrisk.schemas.views import Events
from edrisk.workspace import locks
from edrisk.workspace.folder import Workspace


def _path(workspace: Workspace, site: str) -> Path:
    return workspace.events / f"{site}.parquet"


def read_events(workspace: Workspace, site: str) -> pl.DataFrame:
    """The site's `Events`. Raises DamagedFile."""
    path, none = _path(workspace, site), polars_schema(Events).to_frame()
    return damage.read_parquet(path, none.columns) if path.exists() else none


def record_events(workspace: Workspace, site: str, db: DuckDBPyConnection, as_of: datetime) -> None:
    """Store the events of the cleaned visits in `db`, in place of what was kept of those visits.

    What was recorded after the as-of stays, so that a backfill forgets nothing. A damaged file is a warning, and the
    next training fills it again.
    """
    found = db.sql(read_sql("clean/visit_events")).pl()
    found = found.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"), site=pl.lit(site))
    path, kept = _path(workspace, site), polars_schema(Events).to_frame()
    with locks.lock(workspace, f"events.{site}"):
        with damage.tolerated():
            kept = read_events(workspace, site)
        is_read_again = pl.col("visit_id").is_in(db.sql("SELECT visit_id FROM visits").pl().to_series().implode())
        is_later = pl.col("recorded_through") > as_of
        events = pl.concat([kept.filter(is_later | ~is_read_again), found.select(kept.columns)])
        events = events.unique("visit_id", keep="first").sort("event_at", "visit_id")
        if not events.equals(kept):
            with atomically(path, scratch=workspace.staging) as draft:
                conform(events, Events).write_parquet(draft)

"""Chooses the moments of a training or a night, and builds their snapshots with the one piece of SQL."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.engine import lookups, scalar, set_variables
from edrisk.resources import read_sql
from edrisk.settings.base import parse_duration
from edrisk.settings.config import DEPARTURE, Outcome
from edrisk.snapshots.frames import Snapshots


def records_events_after_departure(db: DuckDBPyConnection) -> bool:
    """Whether the source follows patients beyond the door, as opposed to charting a few events late."""
    return bool(
        scalar(
            db,
            """SELECT count(*) FILTER (is_later) >= greatest(5, 0.05 * count(*)) FROM (
                SELECT min(occurred_at) > any_value(departed_at) + INTERVAL 2 HOUR AS is_later
                FROM events JOIN visits USING (visit) GROUP BY visit)""",
        )
    )


def at_landmarks(
    db: DuckDBPyConnection, site: str, as_of: datetime, landmarks: Sequence[str], outcome: Outcome
) -> Snapshots:
    set_variables(db, as_of=as_of, horizon=outcome.horizon, recording_lag=outcome.recording_lag)
    spans = [(name, None if name == DEPARTURE else parse_duration(name)) for name in landmarks]
    lookups(db, landmarks=pl.DataFrame(spans, {"landmark": pl.String, "since_arrival": pl.Duration}, orient="row"))
    db.execute(read_sql("snapshots/landmarks"))
    return at_moments(db, site)


def at_night(db: DuckDBPyConnection, site: str, as_of: datetime, window_start: datetime) -> Snapshots:
    """Snapshots of the visits to score. The table `roster` also lists those whose event has already happened."""
    set_variables(db, as_of=as_of, window_start=window_start)
    db.execute(read_sql("snapshots/night"))
    return at_moments(db, site)


def at_moments(db: DuckDBPyConnection, site: str) -> Snapshots:
    """A snapshot for each row of the table `moments`."""
    db.execute(read_sql("snapshots/snapshots"))
    rows, values, terms = (db.sql(f"FROM snapshot_{part}").pl() for part in ("rows", "values", "terms"))
    rows = rows.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"), site=pl.lit(site))
    return Snapshots(rows.sort("snapshot"), values, terms)

"""Chooses the moments of a training or a night, and builds their snapshots with the one piece of SQL."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.runtime.engine import lookups, scalar, set_variables
from edrisk.settings.config import ANY_HOUR, Outcome
from edrisk.snapshots.frames import Snapshots
from edrisk.snapshots.moments import N_STRETCHES, any_hour_reach, timed

# The aggregates take half a kilobyte per snapshot and item, and are also quicker while they fit the cache.
ROWS_AT_ONCE = 10_000
# With fewer snapshots per visit, as at night, finding the single results costs more than it saves.
FEWEST_PER_REPEATED_VISIT = 2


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


def choose_landmarks(db: DuckDBPyConnection, as_of: datetime, landmarks: Sequence[str], outcome: Outcome) -> None:
    """Fill the table `moments` with the visits' landmarks that can be learned from by the as-of."""
    set_variables(db, as_of=as_of, horizon=outcome.horizon, recording_lag=outcome.recording_lag)
    fixed, stretch = timed(landmarks), any_hour_reach(landmarks) / N_STRETCHES
    spans = [(name, fixed.get(name), 1) for name in landmarks if name != ANY_HOUR]
    if ANY_HOUR in landmarks:
        spans += [(ANY_HOUR, n * stretch, max(stretch // timedelta(minutes=1), 1)) for n in range(N_STRETCHES)]
    columns = {"landmark": pl.String, "since_arrival": pl.Duration, "minutes": pl.Int64}
    lookups(db, landmarks=pl.DataFrame(spans, columns, orient="row"))
    db.execute(read_sql("snapshots/landmarks"))


def at_night(db: DuckDBPyConnection, site: str, as_of: datetime, window_start: datetime) -> Snapshots:
    """Snapshots of the visits to score. The table `roster` also lists those whose event has already happened."""
    set_variables(db, as_of=as_of, window_start=window_start)
    db.execute(read_sql("snapshots/night"))
    return at_moments(db, site)


def choose_rows(db: DuckDBPyConnection, rows: pl.DataFrame) -> None:
    """Fill the table `moments` with those of these snapshot rows, in their order."""
    wanted = rows.select(
        "visit_id",
        "landmark",
        "has_event",
        moment=pl.col("moment").dt.replace_time_zone(None),
        snapshot=pl.int_range(pl.len()),
    )
    lookups(db, wanted=wanted)
    db.execute(
        """CREATE OR REPLACE TEMP TABLE moments AS
        SELECT snapshot, visit, landmark, moment, has_event FROM wanted JOIN visits USING (visit_id)"""
    )


def at_moments(db: DuckDBPyConnection, site: str) -> Snapshots:
    """A snapshot for each row of the table `moments`."""
    return Snapshots.pool(list(in_batches(db, site)))


def in_batches(db: DuckDBPyConnection, site: str) -> Iterator[Snapshots]:
    """The snapshots of `at_moments`, ROWS_AT_ONCE at a time and each batch numbered from 0. There is always one."""
    rows, terms, number = rows_at_moments(db, site), db.sql("FROM snapshot_terms").pl(), pl.col("snapshot")
    for first, values in zip(count(0, ROWS_AT_ONCE), values_in_batches(db, rows), strict=False):
        frames = (frame.filter(number.is_between(first, first + ROWS_AT_ONCE - 1)) for frame in (rows, values, terms))
        yield Snapshots(*(frame.with_columns(number - first) for frame in frames))


def values_in_batches(db: DuckDBPyConnection, rows: pl.DataFrame, columns: str = "*") -> Iterator[pl.DataFrame]:
    """These columns of the snapshots' values, ROWS_AT_ONCE snapshots at a time. `rows` are from `rows_at_moments`."""
    query = "WITH known AS (FROM known_results(measurements, {batch})) SELECT {columns} FROM courses(known)"
    if len(rows) >= FEWEST_PER_REPEATED_VISIT * max(rows["visit_id"].n_unique(), 1):
        db.execute(read_sql("snapshots/repeated_visits"))
        query = "SELECT {columns} FROM courses_of_repeated_visits({batch})"
    for first in range(0, max(len(rows), 1), ROWS_AT_ONCE):
        yield db.sql(query.format(columns=columns, batch=f"{first}, {first + ROWS_AT_ONCE - 1}")).pl()


def rows_at_moments(db: DuckDBPyConnection, site: str) -> pl.DataFrame:
    """The snapshots' rows alone, which stay small however long the history is."""
    db.execute(read_sql("snapshots/snapshots"))
    rows = db.sql("FROM snapshot_rows").pl().sort("snapshot")
    return rows.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"), site=pl.lit(site))

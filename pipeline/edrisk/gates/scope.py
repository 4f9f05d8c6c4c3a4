"""Chooses the stretch of time that facts are counted over."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.runtime.engine import scalar, set_variables

HOUR = timedelta(hours=1)
# The recent history is a year, or less where that many visits come sooner.
LONGEST, SHORTEST, ENOUGH_VISITS = timedelta(days=365), timedelta(days=56), 20_000
_A_MONDAY = datetime(1900, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Stretch:
    """The time that facts are counted over: after `since`, up to and including `until`."""

    since: datetime
    until: datetime

    @property
    def hours(self) -> float:
        """Its length in hours."""
        return (self.until - self.since) / HOUR


def hours_into_week(moment: datetime) -> float:
    """The hours since Monday 00:00 in UTC."""
    return (moment - _A_MONDAY) / HOUR % 168


def look_at(db: DuckDBPyConnection, since: datetime, until: datetime) -> Stretch:
    """Make `stays`, `stay_measurements` and `stamps` on this connection cover the stretch, and return it."""
    set_variables(db, since=since, until=until)
    db.execute(read_sql("gates/scope"))
    return Stretch(since, until)


def look_at_recent_history(db: DuckDBPyConnection, as_of: datetime) -> Stretch:
    """As `look_at`, for the history that a profile is learned from.

    It ends with the last arrival, so that a source which ends early does not make silence seem usual.
    """
    # A stray visit, years before the rest, is not where the history begins.
    first, last = db.sql("SELECT quantile_disc(arrived_at, 0.002), max(arrived_at) FROM visits").fetchall()[0]
    if last is None:
        return look_at(db, as_of, as_of)
    newest = "SELECT min(arrived_at) FROM (SELECT arrived_at FROM visits ORDER BY ALL DESC LIMIT ?)"
    since = max(first, last - LONGEST, min(scalar(db, newest, ENOUGH_VISITS), last - SHORTEST))
    return look_at(db, since.replace(tzinfo=UTC), last.replace(tzinfo=UTC))

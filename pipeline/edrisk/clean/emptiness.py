"""Why a source that was read without a fault still gives little or nothing."""

from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from edrisk.runtime import clock
from edrisk.runtime.engine import set_variables

_STALE_AFTER = timedelta(days=7)
_COUNTS = """
SELECT
    (SELECT count(*) FROM emg_visit),
    (SELECT count(*) FROM emg_visit WHERE arrived_at > getvariable('as_of')),
    -- Later years are placeholders, and no as-of.
    (SELECT max(arrived_at) FROM emg_visit WHERE year(arrived_at) < 2999),
    count(*),
    count(left_out_at),
    (SELECT count(*) FROM measurements)
FROM visits
"""


def why_empty(db: DuckDBPyConnection, as_of: datetime, timezone: str) -> str | None:
    """A message on why a cleaned history gives little to train on or to score, with the remedy, or None."""
    set_variables(db, as_of=as_of)
    [(rows, later, newest, visits, left_out, measurements)] = db.sql(_COUNTS).fetchall()
    newest = newest and newest.replace(tzinfo=UTC)
    if not rows:
        return "emg_visit has no rows. Check the source's location and the table's select."
    if later > rows / 2:
        remedy = f"pass --as-of {newest.year + 1}-01-01" if newest else "correct arrived_at"
        return (
            f"{later:,} of {rows:,} visits arrive after the as-of ({clock.show(as_of, timezone)}), so they do not "
            f"exist yet. To use them all, as for dates that were shifted into the future, {remedy}."
        )
    if visits < (rows - later) / 2:
        return f"Only {visits:,} of emg_visit's {rows:,} rows have an id and readable times. Check those columns."
    if left_out > visits / 2:
        return (
            f"leave_out removes {left_out:,} of {visits:,} visits. Its conditions say who is left out, not who stays."
        )
    if not measurements:
        return "No lab result or observation can be used. Check the ids that join them to their visits."
    if newest < as_of - _STALE_AFTER:
        return (
            f"The newest visit arrived on {newest:%Y-%m-%d}, long before the as-of. Training can use these rows, but "
            "`edrisk run` finds nobody to score unless the source is brought up to date, "
            "or both `train` and `run` get an --as-of near that day."
        )
    return None

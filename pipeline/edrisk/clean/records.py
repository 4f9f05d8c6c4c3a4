"""Orders, complaints and diagnoses, read as events and terms."""

from duckdb import DuckDBPyConnection

from edrisk.clean.rules import Rules
from edrisk.core.errors import EdriskError
from edrisk.core.resources import read_sql
from edrisk.runtime.engine import column, lookups
from edrisk.schemas.source import is_feed_fault


def clean_records(db: DuckDBPyConnection, rules: Rules) -> None:
    """Create `orders`, `event_records`, `events`, `terms` and `term_spellings`, once `visits` exists.

    Raises EdriskError if `is_event` cannot be read in many visits, or if later vital signs contradict many deaths.
    """
    db.execute(read_sql("clean/orders"))
    _refuse_unreadable_flags(db)
    records = column(
        db.sql("SELECT clinical_record FROM orders UNION SELECT clinical_record FROM untimed_orders")
    ).drop_nulls()
    complaints = column(db.sql("SELECT DISTINCT complaint FROM visits WHERE complaint NOTNULL"))
    lookups(db, matches=rules.events.classify(records), arrests=rules.events.arrived_in_arrest(complaints))
    db.execute(read_sql("clean/events"))
    _refuse_contradicted_deaths(db)

    conditions = column(db.sql("SELECT DISTINCT text FROM texts WHERE kind <> 'medication'"))
    drugs = column(db.sql("SELECT DISTINCT text FROM texts WHERE kind = 'medication'"))
    lookups(db, conditions=rules.terms.split(conditions), drugs=rules.terms.medications(drugs))
    db.execute(read_sql("clean/terms"))


def _refuse_unreadable_flags(db: DuckDBPyConnection) -> None:
    """Events are rare, so a word for "true" that cannot be read shows only beside the flags that are true."""
    [(unreadable, raised)] = db.execute(
        """SELECT count(DISTINCT visit) FILTER (is_event IS NULL), count(DISTINCT visit) FILTER (is_event IS NOT false)
        FROM orders WHERE flag NOTNULL"""
    ).fetchall()
    if unreadable and is_feed_fault(unreadable, unreadable / raised):
        raise EdriskError(
            f"emg_order.is_event is neither true nor false in {unreadable:,} visits. "
            "Write true/false, yes/no or 1/0, and leave it empty where the text should decide."
        )


def _refuse_contradicted_deaths(db: DuckDBPyConnection) -> None:
    """A few are misfiled. Without many, the rest no longer show how often patients die."""
    [(contradicted, recorded)] = db.execute(
        """SELECT count(DISTINCT visit) FILTER (NOT is_event), count(DISTINCT visit)
        FROM event_records WHERE is_death AND (is_event OR veto = 'later vital signs')"""
    ).fetchall()
    if contradicted and is_feed_fault(contradicted, contradicted / recorded):
        raise EdriskError(
            f"In {contradicted:,} of {recorded:,} visits with a death, vital signs were taken after it. Check the "
            "time zones of both, and give a death whose time of day is unknown as a date alone."
        )

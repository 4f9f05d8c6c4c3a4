"""Orders, complaints and diagnoses, read as events and terms."""

from duckdb import DuckDBPyConnection

from edrisk.clean.rules import Rules
from edrisk.engine import column, lookups, scalar
from edrisk.errors import EdriskError
from edrisk.resources import read_sql


def clean_records(db: DuckDBPyConnection, rules: Rules) -> None:
    db.execute(read_sql("clean/orders"))
    if unreadable := scalar(db, "SELECT count(*) FROM orders WHERE flag NOTNULL AND is_event IS NULL"):
        raise EdriskError(
            f"emg_order.is_event has {unreadable:,} value(s) that are neither true nor false. "
            "Write true/false, yes/no or 1/0, and leave it empty where the text should decide."
        )
    records = column(db.sql("SELECT DISTINCT clinical_record FROM orders WHERE clinical_record NOTNULL"))
    complaints = column(db.sql("SELECT DISTINCT complaint FROM visits WHERE complaint NOTNULL"))
    lookups(db, matches=rules.events.classify(records), arrests=rules.events.arrived_in_arrest(complaints))
    db.execute(read_sql("clean/events"))

    conditions = column(db.sql("SELECT DISTINCT text FROM texts WHERE kind <> 'medication'"))
    drugs = column(db.sql("SELECT DISTINCT text FROM texts WHERE kind = 'medication'"))
    lookups(db, conditions=rules.terms.split(conditions), drugs=rules.terms.medications(drugs))
    db.execute(read_sql("clean/terms"))

"""Visits: who came, when, and whether they count."""

from datetime import timedelta

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.patients import part_strangers
from edrisk.core.errors import EdriskError
from edrisk.core.resources import read_sql
from edrisk.runtime.engine import column, lookups, scalar, set_variables
from edrisk.schemas.source import STAND_IN_ID, is_feed_fault
from edrisk.settings.config import LeaveOut, Site
from edrisk.values.people import OLDEST_AGE, read_age, read_sex, read_triage

SHORTEST_STAY_LIMIT = timedelta(days=3)
_BEFORE_AND_AFTER_TRIAGE = """
SELECT visit, arrived_at, age, sex, complaint, is_latest,
    CASE WHEN is_latest AND triaged_at NOTNULL THEN triage_level END AS triage_level,
    CASE WHEN is_latest THEN greatest(arrived_at, triaged_at) ELSE arrived_at END AS since
FROM visits, (VALUES (false), (true)) AS states(is_latest)
"""


def clean_visits(db: DuckDBPyConnection, site: Site) -> None:
    """Create `visits`, `unplaced_visits` and `visit_warnings`."""
    db.execute(read_sql("clean/visit_rows"))
    _refuse_rounded_ids(db)
    _refuse_duplicates(db)

    def spellings(name: str) -> pl.Series:
        return column(db.sql(f"SELECT DISTINCT {name} FROM known_visits WHERE {name} NOTNULL"))

    has_triage_times = scalar(db, "SELECT 'triaged_at' IN (SELECT column_name FROM supplied)")
    set_variables(db, has_triage_times=has_triage_times, oldest_age=OLDEST_AGE, stand_in_id=STAND_IN_ID)
    lookups(
        db,
        sexes=read_sex(spellings("sex"), site.sex_codes),
        ages=read_age(spellings("age")),
        levels=read_triage(spellings("triage_level")),
    )
    db.execute(read_sql("clean/visits"))
    part_strangers(db)


def _refuse_rounded_ids(db: DuckDBPyConnection) -> None:
    """A few are their own rows' fault. Many ids round to one, so a whole column is told by its distinct ids too."""
    for name in ("visit_id", "patient_id"):
        [(rounded, share)] = db.execute(
            f"""SELECT sum(n) FILTER (is_rounded(id)), avg(is_rounded(id)::INTEGER)
            FROM (SELECT {name} AS id, count(*) AS n FROM emg_visit WHERE {name} NOTNULL GROUP BY ALL)"""
        ).fetchall()
        if rounded and rounded > 2 and (share >= 0.5 or is_feed_fault(rounded, share)):
            raise EdriskError(
                f"emg_visit.{name} has {rounded:,} ids that a spreadsheet has rounded, in the form 1.23457E+11. "
                "Their digits are lost: export the table again, with the ids as text."
            )


def _refuse_duplicates(db: DuckDBPyConnection) -> None:
    """By patient, so that one frequent attender's history decides nothing. A night's rows say that they disagree."""
    [(repeated, patients, is_night)] = db.execute(
        """SELECT count(DISTINCT person) FILTER (is_conflicting), count(DISTINCT person),
            getvariable('window_start') NOTNULL
        FROM (SELECT is_conflicting, coalesce(patient_id, visit_id) AS person FROM known_visits)"""
    ).fetchall()
    if repeated and is_feed_fault(repeated, repeated / patients) and (repeated > patients / 2 or not is_night):
        raise EdriskError(
            f"emg_visit has duplicate visit ids: {repeated:,} patients have a visit on rows that disagree. "
            "Give each visit one row. To find them: "
            "SELECT visit_id FROM emg_visit GROUP BY visit_id HAVING count(*) > 1"
        )


def stay_limit(db: DuckDBPyConnection) -> timedelta:
    """The stay after which an unclosed visit counts as ended: twice the 99.9th percentile, and 3 days at least.

    The very longest stays are ignored, since they are visits closed by a clerk.
    """
    seconds = scalar(db, "SELECT quantile_disc(epoch(departed_at - arrived_at), 0.999) FROM visits") or 0
    return max(timedelta(hours=round(2 * seconds / 3600)), SHORTEST_STAY_LIMIT)


def abandon_unclosed(db: DuckDBPyConnection, limit: timedelta) -> None:
    """Set `abandoned_at` on the visits that have been open for `limit` or longer.

    One that is still being charted at night stays, with a warning, however long ago it began.
    """
    overdue = "departed_at IS NULL AND arrived_at + $limit <= getvariable('as_of')"
    is_fresh = "visit_id IN (SELECT visit_id FROM signs WHERE is_fresh)"
    db.execute(
        f"UPDATE visits SET abandoned_at = arrived_at + $limit WHERE {overdue} AND NOT {is_fresh}", {"limit": limit}
    )
    db.execute(
        f"""INSERT INTO visit_warnings SELECT visit, 'The stay is unusually long, so the arrival may be wrong'
        FROM visits WHERE {overdue} AND {is_fresh}""",
        {"limit": limit},
    )


def leave_out(db: DuckDBPyConnection, filters: dict[str, LeaveOut]) -> None:
    """Mark each visit with the first filter that applied to it, and the time from which it did."""
    for name, rule in filters.items():
        parameters: dict[str, object] = {"name": name}
        if rule.where:
            # A visit that is left out only for its triage level counts until it is triaged.
            since = f"""SELECT visit, min(since) AS since FROM ({_BEFORE_AND_AFTER_TRIAGE}) WHERE ({rule.where}\n)
                GROUP BY visit HAVING bool_or(is_latest)"""
        else:
            parameters["phrases"] = [phrase.lower() for phrase in rule.record_contains]
            since = """SELECT visit, min(known_at) AS since FROM orders, unnest($phrases) AS phrases(phrase)
                WHERE contains(lower(clinical_record), phrase) GROUP BY visit"""
        try:
            db.execute(
                f"""UPDATE visits SET left_out_at = since, left_out_by = $name FROM ({since}) AS matched
                WHERE matched.visit = visits.visit AND since < coalesce(left_out_at, 'infinity')""",
                parameters,
            )
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise EdriskError(
                f"leave_out.{name}.where cannot be evaluated ({type(error).__name__}). Write an SQL condition on "
                'age, sex, triage_level, complaint or arrived_at, such as "age < 18".'
            ) from None

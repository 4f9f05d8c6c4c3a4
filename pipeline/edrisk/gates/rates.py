"""How many visits have each kind of fault, against the site's usual rate."""

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.gates.facts import Fact, rate
from edrisk.runtime.engine import lookups
from edrisk.schemas.profile import Profile

# By fact: each subject, the visits affected and the visits that could be.
Counted = dict[str, list[tuple[str, int, int]]]

WORDING = {
    "rejects": "a tenth or more of the rows are set aside",
    "duplicates": "a tenth or more of the rows have a conflicting duplicate",
    "orphans": "rows that join no visit or test",
    "unfilled": "missing or unreadable",
    "unscored": "cause of a missing risk",
    "unmeasured": "wholly missing",
    "new_wording": "only unfamiliar terms",
    "other_units": "a new or missing unit",
    "new_categories": "an unfamiliar result in words",
    "lost_values": "impossible or unreadable values",
    "false_departures": "recorded",
}
_ITEMS = {"item": pl.String, "source_table": pl.String, "categories": pl.List(pl.String)}


def count_faults(db: DuckDBPyConnection, profile: Profile) -> Counted:
    """Count each kind of fault in the stretch. The profile says which items and terms are familiar."""
    items = [(key, item.source_table, item.categories) for key, item in profile.items.items()]
    terms = [(kind, term) for kind, terms in profile.terms.items() for term in terms]
    lookups(
        db,
        profile_items=pl.DataFrame(items, _ITEMS, orient="row"),  # type: ignore[arg-type]
        profile_terms=pl.DataFrame(terms, {"kind": pl.String, "term": pl.String}, orient="row"),
    )
    counted: Counted = {fact: [] for fact in (*WORDING, "has_item")}
    for fact, subject, affected, total in db.execute(read_sql("gates/rates")).fetchall():
        counted[fact].append((subject, affected, total))
    counted["false_departures"] = db.execute(read_sql("gates/departures")).fetchall()
    return counted


def phrase(fact: str, subject: str) -> tuple[str, str]:
    """The words for a fault's sentence: what is wrong, and the unit that was counted."""
    if fact == "rejects" and subject.endswith(" times"):
        return "missing or unreadable", "rows"
    return WORDING[fact], "ids" if fact == "orphans" else "visits"


def rate_facts(counted: Counted, profile: Profile) -> dict[str, list[Fact]]:
    """A frame per kind of fault, with each subject's rate against the profile's."""
    return {
        fact: [
            rate(subject, affected, total, profile.rate(fact, subject), *phrase(fact, subject))
            for subject, affected, total in counted[fact]
        ]
        for fact in WORDING
    }

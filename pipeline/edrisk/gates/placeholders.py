"""Values that are the same for every patient, as when a load fills a column with its default."""

from itertools import groupby

from duckdb import DuckDBPyConnection

from edrisk.gates.facts import Fact, few, named
from edrisk.gates.usual import LEVELS, Profile

# The profile holds no ages. Even in wide bands or among children, no one age is likelier than this.
LIKELIEST_AGE = 0.4


def likeliest(quantiles: list[float]) -> float:
    """The largest share of the history that any one value can have had."""
    edges, start, widest = (0, *LEVELS, 1), 0, 0.0
    for _, ties in groupby(quantiles):
        end = start + len(list(ties))
        widest, start = max(widest, edges[end + 1] - edges[start]), end
    return widest


def constant_facts(db: DuckDBPyConnection, profile: Profile) -> list[Fact]:
    """Each item whose latest value is one and the same in all visits, over the window or its last hours."""
    constants = db.sql(
        """SELECT item, max(visits) FROM (
            SELECT item, count(*) AS visits
            FROM (
                SELECT item, arg_max(number, (known_at, number)) AS number, max(known_at) AS known_at
                FROM stay_measurements WHERE number NOTNULL AND known_at > getvariable('since') GROUP BY item, visit
            ), unnest([6, 12, 24, 168]) AS periods(hours)
            WHERE hours_between(known_at, getvariable('until')) < hours
            GROUP BY item, hours HAVING min(number) = max(number)
        ) GROUP BY item ORDER BY 2 DESC, item"""
    ).fetchall()
    return [
        _constant(item, visits, likeliest(usual.quantiles))
        for item, visits in constants
        if visits > 1 and (usual := profile.items.get(item)) and usual.quantiles
    ]


def age_facts(db: DuckDBPyConnection) -> list[Fact]:
    counts = db.sql("SELECT count(age) FROM stays WHERE arrived_at > getvariable('since') HAVING min(age) = max(age)")
    return [_constant("age", visits, LIKELIEST_AGE) for (visits,) in counts.fetchall() if visits > 1]


def _constant(subject: str, visits: int, each: float) -> Fact:
    seen = f"{named(subject)}: one and the same value in all of {few(visits)} visits."
    return {"subject": subject, "amount": visits, "chance": each ** (visits - 1), "seen": seen}

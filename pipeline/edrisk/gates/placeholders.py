"""Values that are the same, or all ordinary, for every patient, as when a load fills a column with its default."""

from itertools import groupby

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.small_counts import count_in_words
from edrisk.gates.facts import Fact, chance_of_at_most, named, volume
from edrisk.gates.key_inputs import is_key
from edrisk.gates.scope import Stretch
from edrisk.runtime.engine import lookups
from edrisk.schemas.profile import LEVELS, Profile

# The profile holds no ages. Even in wide bands or among children, no one age is likelier than this.
LIKELIEST_AGE = 0.4
# The chance of a value beyond one item's 10th or 90th percentile, taken low since a patient's items move together.
BEYOND_ONE_LIMIT, BEYOND_ANY_LIMIT = 0.05, 0.6
_LIMITS = pl.Schema({"item": pl.String(), "low": pl.Float64(), "high": pl.Float64()})


def likeliest(quantiles: list[float]) -> float:
    """The largest share of the history that any one value can have had."""
    edges, start, widest = (0, *LEVELS, 1), 0, 0.0
    for _, ties in groupby(quantiles):
        end = start + len(list(ties))
        widest, start = max(widest, edges[end + 1] - edges[start]), end
    return widest


def constant_facts(db: DuckDBPyConnection, profile: Profile) -> list[Fact]:
    """Each item whose latest value is one and the same in all visits, over the window or its last hours."""
    constants = db.execute(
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
        _constant(item, visits, likeliest(baseline.quantiles))
        for item, visits in constants
        if visits > 1 and (baseline := profile.items.get(item)) and baseline.quantiles
    ]


def outlying_facts(db: DuckDBPyConnection, profile: Profile, stretch: Stretch) -> list[Fact]:
    """By table, the visits with a key item outside its usual 10th to 90th percentile. Every night has many."""
    limits = [
        # A percentile that ties with its neighbours may have nothing beyond it.
        (item, *(middle if len({one, middle, other}) == 3 else None for one, middle, other in (ranks[:3], ranks[-3:])))
        for item, baseline in profile.items.items()
        if is_key(item) and (ranks := baseline.quantiles)
    ]
    lookups(db, limits=pl.DataFrame(limits, _LIMITS, orient="row"))
    counts = db.execute(
        """SELECT source_table, count(*) FILTER (is_beyond), sum(chance), sum(chance * (1 - chance))
        FROM (
            SELECT source_table, bool_or(number < low OR number > high) AS is_beyond, least($any, 1 - (1 - $one) ** (
                count(DISTINCT item) FILTER (low NOTNULL) + count(DISTINCT item) FILTER (high NOTNULL))) AS chance
            FROM stay_measurements JOIN limits USING (item)
            WHERE number NOTNULL AND known_at > getvariable('since') AND arrived_at > getvariable('since')
            GROUP BY source_table, visit
        ) GROUP BY source_table ORDER BY source_table""",
        {"one": BEYOND_ONE_LIMIT, "any": BEYOND_ANY_LIMIT},
    ).fetchall()
    facts = []
    for table, observed, mean, variance in counts:
        found = count_in_words(observed)
        seen = f"{table}: arrivals with a high or low value: {found}, where at least {mean:.0f} are usual."
        facts.append(volume(table, stretch.hours, observed, mean, chance_of_at_most(observed, mean, variance), seen))
    return facts


def age_facts(db: DuckDBPyConnection) -> list[Fact]:
    """One fact if the window's arrivals of known age are several and all equally old, and otherwise none."""
    counts = db.sql("SELECT count(age) FROM stays WHERE arrived_at > getvariable('since') HAVING min(age) = max(age)")
    return [_constant("age", visits, LIKELIEST_AGE) for (visits,) in counts.fetchall() if visits > 1]


def _constant(subject: str, visits: int, each: float) -> Fact:
    seen = f"{named(subject)}: one and the same value in all of {count_in_words(visits)} visits."
    return {"subject": subject, "amount": visits, "chance": each ** (visits - 1), "seen": seen}

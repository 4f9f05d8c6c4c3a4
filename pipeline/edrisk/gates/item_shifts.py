"""Each lab and observation item against its usual level and presence."""

from collections.abc import Collection
from math import exp, lgamma, log

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.small_counts import FEWEST_SHOWN, count_in_words
from edrisk.gates.facts import Fact, amount, chance_of_at_most, named, rate, volume
from edrisk.gates.scope import Stretch
from edrisk.schemas.profile import DIGITS, LEVELS, Profile

FEWEST_VISITS = 3
# A change that came during the day shows in the latest results only.
PERIODS = (24, 12, 6)
# An item counts towards `items_gone` when it is this far below its usual presence, and that by no likely chance.
GONE, UNLIKELY = 0.15, 1e-4
# No item is taken as certain.
HIGHEST_PRESENCE = 0.95
UNQUOTED = "An item whose label few patients share"
_EDGES = np.array([0, *LEVELS, 1])
_FIFTHS = [0.2, 0.5, 0.8]
_FIFTHS_AT = [LEVELS.index(level) for level in _FIFTHS]


def level_facts(db: DuckDBPyConnection, profile: Profile, stretch: Stretch) -> list[Fact]:
    """A fact per item and period on how far its values lie from the profile's, the least likely first."""
    latest = db.sql(
        """SELECT item, arg_max(number, (known_at, number)) AS number,
            hours_between(max(known_at), getvariable('until')) AS hours_ago
        FROM stay_measurements WHERE number NOTNULL AND known_at > getvariable('since') GROUP BY item, visit"""
    ).pl()
    by_item = latest.group_by("item").agg(pl.col("number").round_sig_figs(DIGITS), "hours_ago").sort("item")
    facts = []
    for item, numbers, hours_ago in by_item.iter_rows():
        if (baseline := profile.items.get(item)) and baseline.quantiles:
            values, ages, usual = np.array(numbers), np.array(hours_ago), np.array(baseline.quantiles)
            ranks = (_EDGES[usual.searchsorted(values, "left")] + _EDGES[usual.searchsorted(values, "right") + 1]) / 2
            for hours in dict.fromkeys(min(hours, stretch.hours) for hours in (stretch.hours, *PERIODS)):
                if len(recent := values[is_recent := ages < hours]) >= FEWEST_VISITS:
                    rank = float(ranks[is_recent].sum()) / len(recent)
                    facts.append(_level(item, sorted(recent.tolist()), rank, baseline.quantiles, hours))
    return sorted(facts, key=lambda fact: fact["chance"])


def _level(item: str, ordered: list[float], rank: float, baseline: list[float], hours: float) -> Fact:
    """`separation` is how often one of these values lies beyond a usual one, on the side that they moved to.

    `factor` is how far the low, middle and high values have all moved: sicker patients move one end, a unit moves all.
    `rank` is the values' mean rank among the usual ones.
    """
    is_higher, n, separation = rank > 0.5, len(ordered), max(rank, 1 - rank)
    # Two bounds on the tail of a mean of uniform ranks: one is tight near the middle, the other at the ends.
    log_chance = min(-6 * n * (separation - 0.5) ** 2, n * log(n * (1 - separation)) - lgamma(n + 1))
    now, then = [abs(ordered[round(level * (n - 1))]) for level in _FIFTHS], [abs(baseline[at]) for at in _FIFTHS_AT]
    # Zero is zero in any unit.
    ratios = (new / old if is_higher else old / new for new, old in zip(now, then, strict=True) if new and old)
    factor = min(ratios, default=1.0)
    middle = f", about {now[1] / then[1]:.2g} times the usual median of {then[1]:g}" if then[1] else ""
    side = "higher" if is_higher else "lower"
    seen = f"{named(item)}: {side} in {count_in_words(n)} visits of the last {hours:.3g} hours{middle}."
    measures = {"hours": hours, "visits": n, "factor": factor, "separation": separation}
    return {"subject": item, **measures, "chance": min(2 * exp(log_chance), 1), "seen": seen}


def presence_facts(counts: list[tuple[str, int, int]], profile: Profile, hours: float) -> dict[str, list[Fact]]:
    """The frames `item_volumes` and `items_gone`: how often each item is reported, and what each table lost.

    `counts` holds each item of the profile, the visits that have it and the visits that might.
    """
    volumes = []
    for item, observed, total in counts:
        each = min(profile.rate("has_item", item), HIGHEST_PRESENCE)
        mean = total * each
        seen = f"{named(item)}: reported for {count_in_words(observed)} visits, where about {mean:.0f} are usual."
        volumes.append(volume(item, hours, observed, mean, chance_of_at_most(observed, mean, mean * (1 - each)), seen))
    volumes.sort(key=lambda fact: -fact["expected"])
    tables = []
    for table in ("lab_result", "emg_observation"):
        own = [fact for fact in volumes if profile.items[fact["subject"]].source_table == table]
        gone = [fact for fact in own if fact["share_of_usual"] < GONE and fact["chance"] < UNLIKELY]
        if baseline := sum(fact["expected"] for fact in own):
            lost = sum(fact["expected"] for fact in gone) / baseline
            names = f", among them {', '.join(named(fact['subject']) for fact in gone[:5])}" if gone else ""
            seen = f"{table}: {len(gone)} items that make up {lost:.0%} of its usual results are gone{names}."
            tables.append(amount(table, lost, seen) | {"items": len(gone)})
    return {"item_volumes": volumes, "items_gone": tables}


def new_item_facts(db: DuckDBPyConnection, profile: Profile, learned: Collection[str]) -> list[Fact]:
    """A fact per reported item that is neither `learned` nor in the profile.

    A label may hold a name, so it is quoted only where enough identified patients share it.
    """
    counts = db.execute(
        """SELECT item, count(DISTINCT visit), count(DISTINCT patient_id), (SELECT count(*) FROM stays)
        FROM stay_measurements JOIN stays USING (visit)
        WHERE known_at > getvariable('since') GROUP BY item ORDER BY 2 DESC, item"""
    ).fetchall()
    # A model leaves out what too few visits had, so such an item may well have been there.
    baseline = min(FEWEST_SHOWN / max(profile.visits, 1), 1)
    return [
        rate(
            item if patients >= FEWEST_SHOWN else UNQUOTED,
            visits,
            total,
            baseline,
            "unknown to the model, and reported",
        )
        for item, visits, patients, total in counts
        if item not in learned and item not in profile.items and visits >= FEWEST_VISITS
    ]

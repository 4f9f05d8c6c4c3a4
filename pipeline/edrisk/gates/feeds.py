"""How many visits got a row of each feed, against what is usual for visits at those times since arrival."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.core.small_counts import count_in_words
from edrisk.gates.arrivals import arrival_times, expected_arrivals, for_period, period_in_words, periods, variance_of
from edrisk.gates.facts import Fact, chance_of_at_most, volume
from edrisk.gates.frames import FEEDS
from edrisk.gates.scope import Stretch, hours_into_week
from edrisk.runtime.engine import lookups, set_variables
from edrisk.schemas.profile import FeedProfile, Profile

STEP, SLOTS = 3, 56
# A whole year's periods at once would take over a gigabyte.
ENDINGS_AT_ONCE = 600
# No row is taken as certain, so that a few patients without one never stop a night.
HIGHEST_CHANCE, LOWEST_CHANCE = 0.9, 0.02
# Kinds of visit that the history has fewer of are not judged.
FEWEST_OF_A_KIND = 30
LULL = 0.75
# The bands of the time since arrival, in hours. Stored profiles name them by position.
AGE_EDGES = (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, 72, 168)
# While casualties are cared for, the other patients still get this share of their usual rows.
BESIDE_CASUALTIES = 0.5
# These count every visit of a period, so the period must lie inside the window.
_BY_AGE = ("departures", "source")
_WHAT = {"source": "an arrival or any new row", "departures": "a departure"}


def _counts(db: DuckDBPyConnection, endings: Iterable[int]) -> pl.DataFrame:
    """A row per ending, period, kind of visit and feed, with the `visits` of that kind and the `hits` among them."""
    lookups(db, endings=pl.DataFrame({"ending": list(endings)}, {"ending": pl.Int64}))
    set_variables(db, age_edges=list(map(float, AGE_EDGES)))
    counts = db.sql(read_sql("gates/feeds")).pl().with_columns(kind=pl.format("{}h {}", "hours", "kind"))
    return (
        counts.filter(pl.col("feed").is_null())
        .drop("feed")
        .join(pl.DataFrame({"feed": [*FEEDS, "source"]}), how="cross")
        .filter(pl.col("feed").is_in(_BY_AGE) == pl.col("kind").str.ends_with("any"))
        .join(counts.rename({"visits": "hits"}), on=["ending", "hours", "kind", "feed"], how="left")
        .with_columns(pl.col("hits").fill_null(0))
    )


def _slot(stretch: Stretch) -> int:
    return int(hours_into_week(stretch.until) // STEP)


def learn_feeds(db: DuckDBPyConnection, stretch: Stretch) -> dict[str, FeedProfile]:
    """By feed, each kind of visit's chance of a row, and the times of the week at which it is lower.

    It replays the history as if a night had run every three hours.
    """
    endings = range(int(stretch.hours - 24) // STEP)
    starts = range(0, max(len(endings), 1), ENDINGS_AT_ONCE)
    counts = pl.concat(_counts(db, endings[start : start + ENDINGS_AT_ONCE]) for start in starts)
    chances = (
        counts.group_by("feed", "kind")
        .agg(pl.sum("visits"), chance=(pl.sum("hits") / pl.sum("visits")).clip(upper_bound=HIGHEST_CHANCE).round(2))
        .filter(pl.col("visits") >= FEWEST_OF_A_KIND, pl.col("chance") >= LOWEST_CHANCE)
        .select("feed", "kind", "chance")
        .sort("feed", "kind")
    )
    lulls = (
        counts.join(chances, on=["feed", "kind"])
        .group_by("feed", slot=pl.format("{}h {}", "hours", (_slot(stretch) - pl.col("ending")) % SLOTS))
        .agg(observed=pl.sum("hits"), expected=(pl.col("visits") * pl.col("chance")).sum())
        .with_columns(factor=(pl.col("observed") / pl.col("expected")).round(2))
        .filter(pl.col("factor") < LULL, pl.col("expected") - pl.col("observed") > 2 * pl.col("expected").sqrt())
        .sort("slot")
    )
    return {
        feed: FeedProfile(
            chances=dict(chances.filter(feed=feed).select("kind", "chance").rows()),
            lulls=dict(lulls.filter(feed=feed).select("slot", "factor").rows()),
        )
        for feed in chances["feed"].unique(maintain_order=True)
    }


def feed_facts(db: DuckDBPyConnection, times: np.ndarray, profile: Profile, stretch: Stretch) -> dict[str, list[Fact]]:
    """By feed, a fact per period on the visits that got a row, against the number expected.

    `times` are the arrivals, in hours before the as-of, with any casualties that `stays` is without.
    """
    judged, others = periods(stretch), arrival_times(db)
    counts: dict[tuple[str, int, int], list[tuple[str, int, int]]] = {}
    rows = _counts(db, {ago // STEP for _, ago in judged}).select("feed", "hours", "ending", "kind", "visits", "hits")
    for feed, hours, ending, kind, visits, hits in rows.iter_rows():
        counts.setdefault((feed, hours, ending * STEP), []).append((kind, visits, hits))

    facts: dict[str, list[Fact]] = {feed: [] for feed in (*FEEDS, "source")}
    for hours, ago in judged:
        ease = max(
            _ease_in_a_surge(times, profile, stretch, ago),
            _ease_in_a_surge(others, profile, stretch, ago) * BESIDE_CASUALTIES,
        )
        for feed, baseline in profile.feeds.items():
            if feed in _BY_AGE and hours > stretch.hours:
                continue
            factor = ease * lull(baseline, stretch, hours, ago)
            observed, mean, variance = 0, 0.0, 0.0
            for kind, visits, hits in counts.get((feed, hours, ago), []):
                if kind in baseline.chances:
                    chance = baseline.chances[kind] * factor
                    observed += hits
                    mean += visits * chance
                    variance += visits * chance * (1 - chance)
            if feed == "source":
                yardstick = for_period(profile.arrivals, hours)
                arrivals = expected_arrivals(yardstick, stretch, hours, ago)
                observed += int(((times >= ago) & (times < ago + hours)).sum())
                mean += arrivals
                variance += variance_of(arrivals, yardstick, hours)
            what, when = _WHAT.get(feed, feed), period_in_words(hours, ago)
            seen = f"Visits with {what} in {when}: {count_in_words(observed)}, where about {mean:.0f} are usual."
            facts[feed].append(volume(feed, hours, observed, mean, chance_of_at_most(observed, mean, variance), seen))
    return facts


def lull(baseline: FeedProfile, stretch: Stretch, hours: int, ago: int) -> float:
    """The share of its usual rows that a feed has in this period of the week."""
    slots = ((_slot(stretch) - ago // STEP + near) % SLOTS for near in (-1, 0, 1))
    return min(baseline.lulls.get(f"{hours}h {slot}", 1) for slot in slots)


def _ease_in_a_surge(times: np.ndarray, profile: Profile, stretch: Stretch, ago: int) -> float:
    """A crowded department need not do more than on an ordinary busy day, so each visit's chance shrinks."""
    hours = min(24, stretch.hours)
    baseline = expected_arrivals(profile.arrivals, stretch, hours, ago)
    busy = baseline + 2 * np.sqrt(baseline) + 3
    return min(1, busy / max(int(((times >= ago) & (times < ago + hours)).sum()), 1))

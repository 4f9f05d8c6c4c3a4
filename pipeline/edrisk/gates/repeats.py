"""Whether observations go on after a visit's first ones."""

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.small_counts import count_in_words
from edrisk.gates.facts import Fact, chance_of_at_most, volume
from edrisk.gates.feeds import AGE_EDGES, FEWEST_OF_A_KIND, HIGHEST_CHANCE
from edrisk.gates.scope import Stretch
from edrisk.schemas.profile import Profile

# Bands of the length of stay, in hours.
_STAYS = ((2, 3), (3, 4), (4, 6), (6, 12), (12, 48))


def _observed_visits(db: DuckDBPyConnection) -> pl.DataFrame:
    """A set that is taken on leaving does not count, since the patients who are present have had none."""
    return db.sql(
        """SELECT hours_between(stays.arrived_at, getvariable('until')) AS hours_ago,
            hours_between(stays.arrived_at, ended_at) AS stay,
            hours_between(min(known_at), max(known_at)) >= 1 AS is_repeated
        FROM stays JOIN stay_measurements USING (visit)
        WHERE source_table = 'emg_observation' AND coalesce(hours_between(known_at, departed_at) > 0.25, true)
        GROUP BY visit, stays.arrived_at, ended_at"""
    ).pl()


def learn_repeats(db: DuckDBPyConnection) -> list[tuple[float, float]]:
    """By band of stay, its shortest stay in hours and the share of visits with repeated observations."""
    visits = _observed_visits(db)
    bands = {band[0]: visits.filter(pl.col("stay").is_between(*band, "left"))["is_repeated"] for band in _STAYS}
    return [
        (shortest, round(min(repeated.to_numpy().mean(), HIGHEST_CHANCE), 2))
        for shortest, repeated in bands.items()
        if len(repeated) >= FEWEST_OF_A_KIND
    ]


def _implied_by_the_feed(profile: Profile) -> list[tuple[float, float]]:
    """A lower bound: the chance of a row in a period that begins after the first row has usually come."""
    feed, clock = profile.feeds.get("observations"), profile.clocks.get("emg_observation")
    if not (feed and clock):
        return []
    kinds = ((kind.split()[1].split("-"), chance) for kind, chance in feed.chances.items())
    return [
        (AGE_EDGES[int(end) - 1], max(chance - clock.late_share, 0))
        for (start, end, state), chance in kinds
        if state == "here" and int(start) > 1 and AGE_EDGES[int(start) - 2] >= clock.late
    ]


def repeat_facts(db: DuckDBPyConnection, profile: Profile, stretch: Stretch) -> list[Fact]:
    """Two facts on the visits with repeated observations, against the number expected.

    The last day's arrivals show a fault that is new, and all the window's visits one that has lasted.
    """
    baseline, visits = profile.repeats or _implied_by_the_feed(profile), _observed_visits(db)
    facts = []
    for hours, judged in ((24, visits.filter(pl.col("hours_ago") < 24)), (stretch.hours, visits)):
        observed, mean, variance = 0, 0.0, 0.0
        for _, stay, is_repeated in judged.iter_rows():
            if chance := max((chance for shortest, chance in baseline if shortest <= stay), default=0):
                observed, mean, variance = observed + is_repeated, mean + chance, variance + chance * (1 - chance)
        seen = (
            f"Longer visits with repeated observations: {count_in_words(observed)}, where about {mean:.0f} are usual."
        )
        facts.append(volume("observations", hours, observed, mean, chance_of_at_most(observed, mean, variance), seen))
    return facts

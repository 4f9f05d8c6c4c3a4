"""A source or feed that has just gone quiet. The other checks need hours of that, and ticks go on meanwhile."""

from datetime import timedelta

import numpy as np
from duckdb import DuckDBPyConnection

from edrisk.gates.arrivals import chance_of_as_few, expected_arrivals
from edrisk.gates.facts import Fact, amount
from edrisk.gates.feeds import AGE_EDGES, STEP, lull
from edrisk.gates.scope import HOUR, Stretch
from edrisk.schemas.profile import Profile

# Warehouses are loaded in batches, and rounds are charted in batches.
SHORTEST = timedelta(minutes=30) / HOUR
_WHAT = {"source": "No row of any table", "labs": "No lab result", "observations": "No observation"}


def silence_facts(db: DuckDBPyConnection, times: np.ndarray, profile: Profile, stretch: Stretch) -> list[Fact]:
    """The hours since the source's and each measured feed's newest row, and the `chance` of so long a wait.

    `times` are the arrivals, in hours before the as-of.
    """
    query = "SELECT feed, hours_between(max(known_at), getvariable('until')) FROM stamps GROUP BY feed"
    waits = dict(db.execute(query).fetchall())
    waits["source"] = min([*waits.values(), *times, stretch.hours])
    facts = []
    for subject, what in _WHAT.items():
        hours, chance = waits.get(subject, stretch.hours), 1.0
        if hours >= SHORTEST and subject == "source":
            chance = chance_of_as_few(0, expected_arrivals(profile.arrivals, stretch, hours), profile.arrivals, hours)
        elif hours >= SHORTEST and (usual := profile.feeds.get(subject)):
            # Each patient who has come since had a chance of a first row. A crowd waits longer, so it counts less.
            ages = times[times < min(hours, STEP)]
            weight = min(1, expected_arrivals(profile.arrivals, stretch, min(hours, STEP)) / max(len(ages), 1))
            each = np.array(
                [usual.chances.get(f"{STEP}h 0-{band}-here", 0) for band in np.searchsorted(AGE_EDGES, ages)]
            )
            chance = float(np.prod(1 - each * lull(usual, stretch, STEP, 0)) ** weight)
        seen = f"{what} has come for {60 * hours:.0f} minutes."
        facts.append(amount(subject, hours, seen) | {"chance": chance})
    return facts

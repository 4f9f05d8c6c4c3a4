"""How many patients are present at the as-of. A load that holds only ended visits has none."""

from datetime import timedelta

import numpy as np
from duckdb import DuckDBPyConnection

from edrisk.core.small_counts import count_in_words
from edrisk.gates.arrivals import (
    MOST_DISPERSION,
    arrival_times,
    chance_of_as_few,
    expected_arrivals,
    for_period,
    hourly_rates,
)
from edrisk.gates.facts import RAREST, Fact, rate, volume
from edrisk.gates.feeds import AGE_EDGES, HIGHEST_CHANCE
from edrisk.gates.previous_nights import previous_risks
from edrisk.gates.scope import Stretch
from edrisk.runtime.engine import column, scalar
from edrisk.schemas.profile import ArrivalProfile, CensusProfile, Profile
from edrisk.workspace.run import Run

# A day gives about this many separate chances of finding the department empty.
SPELLS_A_DAY = 4
FEWEST_DAYS = 28
# Under this share of its average arrivals, a department is taken as closed.
CLOSED = 0.05


def learn_census(db: DuckDBPyConnection, stretch: Stretch) -> CensusProfile | None:
    """On how many days the department was empty at each hour in UTC. None for a history under FEWEST_DAYS."""
    # The first day of a history begins with nobody present.
    if (days := int(stretch.hours // 24) - 1) < FEWEST_DAYS:
        return None
    stays = db.sql("SELECT epoch(arrived_at) AS came, epoch(ended_at) AS went FROM stays").fetchnumpy()
    hours = int(stretch.until.timestamp() - 1) // 3600 - np.arange(days * 24)
    came, went = (np.searchsorted(np.sort(stays[name]), hours * 3600, "right") for name in ("came", "went"))
    return CensusProfile(days=days, empty_days=np.bincount(hours[came == went] % 24, minlength=24).tolist())


def expected_present(profile: Profile, stretch: Stretch) -> float:
    """How many patients are expected at the stretch's end; 0 if the profile knows no departures.

    These are the usual arrivals of the last week, each weighed by the chance of not having left yet.
    """
    if "departures" not in profile.feeds:
        return 0
    chances = profile.feeds["departures"].chances
    ages = (np.arange(168 * 4) + 0.5) / 4
    bands, staying, leaves = np.searchsorted(AGE_EDGES, ages), np.ones(len(ages)), 0.0
    for now, band in enumerate(bands):
        if (day_before := now - 24 * 4) < 0:
            # A kind of visit is absent from the profile when hardly any has left.
            leaves, stayed = chances.get(f"24h 0-{band}-any", leaves), 1.0
        else:
            leaves, stayed = chances.get(f"24h {bands[day_before] + 1}-{band}-any", 1), staying[day_before]
        # The highest stored chance stands for anything up to certainty.
        staying[now] = 0 if leaves >= HIGHEST_CHANCE else stayed * (1 - leaves)
    rates = hourly_rates(for_period(profile.arrivals, 24), stretch, ages)
    if not profile.arrivals.is_robust and profile.arrivals.dispersion > MOST_DISPERSION:
        # A past surge is still in the rates of its hours.
        rates = rates.clip(max=np.median(rates))
    return float(rates @ staying / 4)


def present_facts(
    db: DuckDBPyConnection, run: Run, site: str, profile: Profile, stretch: Stretch, present: int, orphans: list[Fact]
) -> list[Fact]:
    """The number `present` against the expected one; no fact after a day without any patient.

    With nobody `present`, rows without a visit and visits that the last night lacked lower the `chance`.
    """
    if stretch.hours >= 24 and not present and not len(arrival_times(db)):
        # That is a silence, which has checks of its own.
        return []
    expected = expected_present(profile, stretch)
    chance = _chance_of_so_few(present, expected, profile, stretch)
    seen = f"Patients present at the as-of: {count_in_words(present)}, where about {expected:.0f} are usual."
    if not present:
        signs = {
            "Recent rows name visits that are not in emg_visit.": min((each["chance"] for each in orphans), default=1),
            "Patients who were present on the last night came only after leaving.": _late_visits(db, run, site),
        }
        for sign, its_chance in signs.items():
            # One visit alone is no sign.
            if its_chance < RAREST / 2:
                chance, seen = chance * its_chance, f"{seen} {sign}"
    return [volume("emg_visit", 0, present, max(expected, RAREST), chance, seen)]


def count_present(db: DuckDBPyConnection) -> int:
    """How many visits are open at the stretch's end."""
    return int(scalar(db, "SELECT count(*) FROM stays WHERE departed_at IS NULL AND abandoned_at IS NULL"))


def _chance_of_so_few(present: int, expected: float, profile: Profile, stretch: Stretch) -> float:
    chance = chance_of_as_few(present, expected, ArrivalProfile())
    if not (census := profile.census):
        # A clinic sends everyone home when it closes, which the lengths of its stays do not show.
        quietest = min(expected_arrivals(profile.arrivals, stretch, 1, ago) for ago in (0, 1))
        return 1 if quietest < CLOSED * np.mean(profile.arrivals.rates) else chance
    if not present and not any(census.empty_days):
        return min(chance, 1 / (SPELLS_A_DAY * census.days))
    hour = int(stretch.until.timestamp()) // 3600
    # The neighbouring hours allow for summer time. One empty day may have been an outage.
    empty = max(census.empty_days[(hour + near) % 24] for near in (-1, 0, 1)) - 1
    return max(chance, empty / census.days)


def _late_visits(db: DuckDBPyConnection, run: Run, site: str) -> float:
    """The chance that the last published night lacked so many of the visits now known to have been present then."""
    tables = previous_risks(run, site, 2)
    # A table of a few minutes ago can lack only the few who have left since, so the day before has a say.
    recent = [as_of for as_of in tables if as_of == max(tables) or run.plan.as_of - as_of < timedelta(hours=36)]
    chances = [1.0]
    for as_of in recent:
        were_present = db.sql(
            "SELECT visit_id FROM stays WHERE arrived_at < $arrived AND departed_at > $left AND left_out_at ISNULL",
            params={"arrived": as_of - timedelta(hours=1), "left": as_of},
        )
        is_late = ~column(were_present).is_in(tables[as_of]["visit_id"].implode())
        chances.append(float(rate("emg_visit", int(is_late.sum()), len(is_late), 0, "")["chance"]))
    return min(chances)

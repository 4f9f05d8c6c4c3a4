"""How many patients come, and at which hours, against the site's usual week."""

import numpy as np
from duckdb import DuckDBPyConnection
from scipy.special import chdtrc

from edrisk.core.small_counts import count_in_words
from edrisk.extract.scope import LONGEST_SILENCE
from edrisk.gates.facts import Fact, chance_of_at_most, volume
from edrisk.gates.scope import HOUR, Stretch, hours_into_week
from edrisk.runtime.engine import column, scalar
from edrisk.schemas.profile import ArrivalProfile

# Holidays and weather move any department's day by a tenth.
LEAST_DISPERSION = 0.01
# No department's ordinary days vary by much more than a fifth.
MOST_DISPERSION = 0.05
# In robust standard deviations, how far out a day must lie to be left out of the profile.
OUTLYING = 4
PERIODS = (3, 6, 12, 24)


def arrival_times(db: DuckDBPyConnection) -> np.ndarray:
    """The arrivals within the stretch, in hours before its end."""
    query = "SELECT hours_between(arrived_at, getvariable('until')) FROM stays WHERE arrived_at > getvariable('since')"
    return column(db.sql(query)).to_numpy()


def hours_of_silence(db: DuckDBPyConnection) -> float:
    """The hours since the last arrival, which may lie before the window, up to LONGEST_SILENCE."""
    query = "SELECT least(hours_between(max(arrived_at), getvariable('until')), ?) FROM visits"
    return float(scalar(db, query, LONGEST_SILENCE / HOUR))


def _hours_of_week(stretch: Stretch, hours_ago: np.ndarray) -> np.ndarray:
    return np.floor(hours_into_week(stretch.until) - hours_ago).astype(int) % 168


def learn_arrivals(times: np.ndarray, stretch: Stretch) -> ArrivalProfile:
    """Each hour of the week's arrival rate, without surges and outages. Under a week gives an empty profile.

    It is a daily rhythm times a weekly one, which a small site can estimate where it could not 168 hours.
    """
    days = int(stretch.hours // 24)
    if days < 7:
        return ArrivalProfile()
    daily = np.bincount((times[times < days * 24] // 24).astype(int), minlength=days)
    slots = _hours_of_week(stretch, np.arange(days * 24) + 0.5).reshape(days, 24)
    is_ordinary = _are_ordinary(daily)
    times = times[np.isin(times // 24, np.flatnonzero(is_ordinary))]
    daily, slots = daily[is_ordinary], slots[is_ordinary]
    weeks = np.bincount(slots.ravel(), minlength=168).reshape(7, 24)
    week = np.bincount(_hours_of_week(stretch, times), minlength=168).reshape(7, 24) / np.maximum(weeks, 1)
    smooth = np.outer(week.sum(axis=1), week.sum(axis=0)) / max(week.sum(), 1e-9)
    # The more arrivals an hour has seen, the more its own rate counts: a clinic may close on Sunday mornings.
    weight = smooth * weeks / (smooth * weeks + 10)
    rates = (weight * week + (1 - weight) * smooth).ravel()
    expected = rates[slots].sum(axis=1)
    dispersion = ((daily - expected) ** 2 - expected).sum() / max((expected**2).sum(), 1e-9)
    return ArrivalProfile(rates=rates.round(3).tolist(), dispersion=round(max(dispersion, 0), 4), is_robust=True)


def _are_ordinary(daily: np.ndarray) -> np.ndarray:
    """False for the days of a surge or an outage, which lie far from their weekday's median."""
    # On Anscombe's scale, a Poisson count has a standard deviation of 1.
    scaled = 2 * np.sqrt(daily + 3 / 8)
    cycle = 7 if len(daily) >= 21 else 1
    residuals = scaled - np.resize([np.median(scaled[day::cycle]) for day in range(cycle)], len(daily))
    return np.asarray(np.abs(residuals) <= OUTLYING * max(1.4826 * np.median(np.abs(residuals)), 1))


def _ordinary(profile: ArrivalProfile) -> ArrivalProfile:
    """Figures that were learned with the surges in, less what one surge adds: to the spread, and to its weekday."""
    if profile.is_robust or profile.dispersion <= MOST_DISPERSION:
        return profile
    week = np.reshape(profile.rates, (7, 24))
    days = week.sum(axis=1, keepdims=True)
    rates = week * np.minimum(np.median(days) / np.maximum(days, 1e-9), 1)
    return ArrivalProfile(rates=rates.ravel().tolist(), dispersion=MOST_DISPERSION, is_robust=True)


def for_period(profile: ArrivalProfile, hours: float) -> ArrivalProfile:
    """The profile to judge a period of this length by: from a day up, one without past surges.

    A surge also bends the rhythm within the day, so shorter periods need the wide spread that came with it.
    """
    return _ordinary(profile) if hours >= 24 else profile


def hourly_rates(profile: ArrivalProfile, stretch: Stretch, hours_ago: np.ndarray) -> np.ndarray:
    """The expected arrivals an hour, at each of these times before the stretch's end."""
    return np.asarray(np.array(profile.rates)[_hours_of_week(stretch, hours_ago)])


def expected_arrivals(profile: ArrivalProfile, stretch: Stretch, hours: float, ago: float = 0) -> float:
    """The mean number of arrivals in the `hours` that end `ago` hours before the stretch does."""
    return float(hourly_rates(profile, stretch, ago + (np.arange(round(hours * 10)) + 0.5) / 10).sum() / 10)


def variance_of(mean: float, profile: ArrivalProfile, hours: float) -> float:
    """The variance of the arrivals in a period of this length and mean.

    Days vary each by itself, so over a longer time their differences even out.
    """
    return mean + max(profile.dispersion, LEAST_DISPERSION) * mean**2 / max(hours / 24, 1)


def chance_of_as_few(count: int, mean: float, profile: ArrivalProfile, hours: float = 24) -> float:
    """The chance of at most `count` arrivals in a period that has `mean` on average."""
    return chance_of_at_most(count, mean, variance_of(mean, profile, hours))


def chance_of_as_many(count: int, mean: float, profile: ArrivalProfile, hours: float = 24) -> float:
    """The chance of at least `count` arrivals in a period that has `mean` on average."""
    return 1 - chance_of_as_few(count - 1, mean, profile, hours) if count else 1


def periods(stretch: Stretch) -> list[tuple[int, int]]:
    """The length of each period that is judged, and how many hours before the as-of it ends."""
    previous_days = [(24, ago) for ago in range(24, int(stretch.hours) - 23, 24)]
    return [(hours, 0) for hours in reversed(PERIODS)] + previous_days


def period_in_words(hours: float, ago: float) -> str:
    """A period for a sentence, as in "the last 6 hours"."""
    return f"the {hours:g} hours that ended {ago:g} hours ago" if ago else f"the last {hours:.3g} hours"


def arrival_facts(times: np.ndarray, profile: ArrivalProfile, stretch: Stretch, silence: float) -> list[Fact]:
    """A fact per period on its number of arrivals.

    `chance` is that of so few arrivals, or of so many where there are more than usual.
    """
    facts = []
    judged = [(min(hours, stretch.hours), ago) for hours, ago in periods(stretch)]
    if silence > min(max(PERIODS), stretch.hours):
        judged.insert(0, (int(silence), 0))
    for hours, ago in dict.fromkeys(judged):
        observed = int(((times >= ago) & (times < ago + hours)).sum())
        yardstick = for_period(profile, hours)
        mean = expected_arrivals(yardstick, stretch, hours, ago)
        chance = (chance_of_as_many if observed > mean > 0 else chance_of_as_few)(observed, mean, yardstick, hours)
        seen = (
            f"Arrivals in {period_in_words(hours, ago)}: {count_in_words(observed)}, where about {mean:.0f} are usual."
        )
        facts.append(volume("arrivals", hours, observed, mean, chance, seen))
    return facts


def rhythm_facts(times: np.ndarray, profile: ArrivalProfile, stretch: Stretch) -> list[Fact]:
    """The shift of the usual day that explains the last day's arrivals best.

    `chance` bounds the likelihood ratio's tail. `fit` is low where no shift explains them, as after a major accident.
    """
    profile = for_period(profile, 24)
    counts = np.bincount(times[times < 24].astype(int), minlength=24)
    day = np.array([expected_arrivals(profile, stretch, 1, ago) for ago in range(24)])
    if stretch.hours < 24 or not (counts.sum() and day.sum()):
        return []
    # A clock adds no patients.
    fit = chance_of_as_many(int(counts.sum()), day.sum(), profile)
    # Smoothed, so that neither the noise of single hours nor an hour without arrivals decides.
    day = (np.roll(day, 1) + 2 * day + np.roll(day, -1)) / 4 + day.mean() / 10
    day /= day.sum()
    gains = {shift: float(counts @ np.log(np.roll(day, -shift) / day)) for shift in range(-12, 12)}
    shift = max(gains, key=lambda shift: gains[shift])
    observed, expected = (hourly.reshape(8, 3).sum(axis=1) for hourly in (counts, np.roll(day, -shift) * counts.sum()))
    misfit = ((observed - expected) ** 2 / (expected + LEAST_DISPERSION * expected**2)).sum()
    fit, chance = min(fit, chdtrc(7, misfit)), min(4 * np.exp(-gains[shift]), 1)
    seen = f"Arrivals come about {abs(shift)} hours {'later' if shift > 0 else 'earlier'} in the day than usual."
    seen = seen if chance < 0.01 else "Arrivals follow the usual daily rhythm, as far as their number shows."
    return [{"subject": "arrivals", "shift_hours": shift, "fit": fit, "chance": chance, "seen": seen}]

"""How many patients come, and at which hours, against the site's usual week."""

import numpy as np
from duckdb import DuckDBPyConnection
from scipy.special import chdtrc

from edrisk.engine import column, scalar
from edrisk.extract.scope import LONGEST_SILENCE
from edrisk.gates.facts import Fact, chance_of_at_most, few, volume
from edrisk.gates.scope import HOUR, Stretch, hours_into_week
from edrisk.gates.usual import UsualArrivals

# Holidays and weather move any department's day by a tenth.
LEAST_DISPERSION = 0.01
PERIODS = (3, 6, 12, 24)


def arrival_times(db: DuckDBPyConnection) -> np.ndarray:
    """In hours before the stretch's end."""
    query = "SELECT hours_between(arrived_at, getvariable('until')) FROM stays WHERE arrived_at > getvariable('since')"
    return column(db.sql(query)).to_numpy()


def hours_of_silence(db: DuckDBPyConnection) -> float:
    """Since the last arrival, which may lie before the window."""
    query = "SELECT least(hours_between(max(arrived_at), getvariable('until')), ?) FROM visits"
    return float(scalar(db, query, LONGEST_SILENCE / HOUR))


def _hours_of_week(stretch: Stretch, hours_ago: np.ndarray) -> np.ndarray:
    return np.floor(hours_into_week(stretch.until) - hours_ago).astype(int) % 168


def learn_arrivals(times: np.ndarray, stretch: Stretch) -> UsualArrivals:
    """A daily rhythm times a weekly one, which a small site can estimate where it could not 168 hours."""
    days = int(stretch.hours // 24)
    if days < 7:
        return UsualArrivals()
    times = times[times < days * 24]
    slots = _hours_of_week(stretch, np.arange(days * 24) + 0.5)
    counts = np.bincount(_hours_of_week(stretch, times), minlength=168)
    week = (counts / np.bincount(slots, minlength=168)).reshape(7, 24)
    smooth = np.outer(week.sum(axis=1), week.sum(axis=0)) / max(week.sum(), 1e-9)
    # The more arrivals an hour has seen, the more its own rate counts: a clinic may close on Sunday mornings.
    weight = smooth * days / 7 / (smooth * days / 7 + 10)
    rates = (weight * week + (1 - weight) * smooth).ravel()
    daily, expected = np.bincount((times // 24).astype(int), minlength=days), rates[slots].reshape(days, 24).sum(axis=1)
    dispersion = ((daily - expected) ** 2 - expected).sum() / max((expected**2).sum(), 1e-9)
    return UsualArrivals(rates=rates.round(3).tolist(), dispersion=round(max(dispersion, 0), 4))


def expected_arrivals(usual: UsualArrivals, stretch: Stretch, hours: float, ago: float = 0) -> float:
    tenths = ago + (np.arange(round(hours * 10)) + 0.5) / 10
    return float(np.array(usual.rates)[_hours_of_week(stretch, tenths)].sum() / 10)


def periods(stretch: Stretch) -> list[tuple[int, int]]:
    """The length of each period that is judged, and how many hours before the as-of it ends."""
    earlier_days = [(24, ago) for ago in range(24, int(stretch.hours) - 23, 24)]
    return [(hours, 0) for hours in reversed(PERIODS)] + earlier_days


def in_words(hours: float, ago: float) -> str:
    return f"the {hours:g} hours that ended {ago:g} hours ago" if ago else f"the last {hours:.3g} hours"


def arrival_facts(times: np.ndarray, usual: UsualArrivals, stretch: Stretch, silence: float) -> list[Fact]:
    """`chance` is that of so few arrivals, or of so many where there are more than usual."""
    facts = []
    judged = [(min(hours, stretch.hours), ago) for hours, ago in periods(stretch)]
    if silence > min(max(PERIODS), stretch.hours):
        judged.insert(0, (int(silence), 0))
    for hours, ago in dict.fromkeys(judged):
        observed = int(((times >= ago) & (times < ago + hours)).sum())
        mean = expected_arrivals(usual, stretch, hours, ago)
        variance = mean + max(usual.dispersion, LEAST_DISPERSION) * mean**2
        if observed > mean > 0:
            chance = 1 - chance_of_at_most(observed - 1, mean, variance)
        else:
            chance = chance_of_at_most(observed, mean, variance)
        seen = f"Arrivals in {in_words(hours, ago)}: {few(observed)}, where about {mean:.0f} are usual."
        facts.append(volume("arrivals", hours, observed, mean, chance, seen))
    return facts


def rhythm_facts(times: np.ndarray, usual: UsualArrivals, stretch: Stretch) -> list[Fact]:
    """The shift of the usual day that explains the last day's arrivals best.

    `chance` bounds the likelihood ratio's tail. `fit` is low where no shift explains them, as after a major accident.
    """
    counts = np.bincount(times[times < 24].astype(int), minlength=24)
    day = np.array([expected_arrivals(usual, stretch, 1, ago) for ago in range(24)])
    if stretch.hours < 24 or not (counts.sum() and day.sum()):
        return []
    # Smoothed, so that neither the noise of single hours nor an hour without arrivals decides.
    day = (np.roll(day, 1) + 2 * day + np.roll(day, -1)) / 4 + day.mean() / 10
    day /= day.sum()
    gains = {shift: float(counts @ np.log(np.roll(day, -shift) / day)) for shift in range(-12, 12)}
    shift = max(gains, key=lambda shift: gains[shift])
    observed, expected = (hourly.reshape(8, 3).sum(axis=1) for hourly in (counts, np.roll(day, -shift) * counts.sum()))
    misfit = ((observed - expected) ** 2 / (expected + LEAST_DISPERSION * expected**2)).sum()
    chance = min(4 * np.exp(-gains[shift]), 1)
    seen = f"Arrivals come about {abs(shift)} hours {'later' if shift > 0 else 'earlier'} in the day than usual."
    seen = seen if chance < 0.01 else "Arrivals follow the usual daily rhythm, as far as their number shows."
    return [{"subject": "arrivals", "shift_hours": shift, "fit": chdtrc(7, misfit), "chance": chance, "seen": seen}]

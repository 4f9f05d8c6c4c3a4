"""Finds the casualties of a major incident, so that the feeds are judged on the other patients.

Casualties share their age, times and values, or lack them, just as rows from a broken feed do. What tells the two
apart is that casualties come on top of the usual patients, while a fault takes the usual patients' place.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from scipy.special import xlogy

from edrisk.gates.arrivals import chance_of_as_few, chance_of_as_many, expected_arrivals, for_period, hourly_rates
from edrisk.gates.facts import Fact, rate, share
from edrisk.gates.scope import Stretch, look_at
from edrisk.schemas.profile import ArrivalProfile, Profile

FEWEST = 5
IDENTITY = ("age", "sex", "patient_id")
# A burst has at least this many times the usual arrivals, and by no likely chance.
BURST_FACTOR, UNLIKELY = 2, 1e-5
# In hours. Together, bursts take no more than the longest, so that a long surge leaves patients to judge the feeds by.
BURST_LENGTHS = (1, 2, 3, 4, 6, 8, 12)
# Casualties may still be present on the nights after.
HOURS_BEFORE_WINDOW = 168
_STEPS_AN_HOUR = 4


def find_casualties(db: DuckDBPyConnection, profile: Profile, stretch: Stretch) -> pl.DataFrame:
    """The rows of `stays` that came in a burst, or unidentified and on top of the usual arrivals."""
    stays = db.sql(
        """SELECT visit_id, age, sex, patient_id, hours_between(arrived_at, getvariable('until')) AS hours_ago
        FROM stays"""
    ).pl()
    if not any(profile.arrivals.rates):
        return stays.clear()
    hours_ago, arrivals = stays["hours_ago"].to_numpy(), for_period(profile.arrivals, 24)
    in_burst, expected = _bursts(hours_ago, arrivals, stretch)
    is_new, is_casualty = ~in_burst & (hours_ago < stretch.hours), in_burst.copy()
    for field in IDENTITY:
        lacks, baseline = stays[field].is_null().to_numpy() & ~in_burst, profile.rate("unfilled", field)
        if lacks.sum() < FEWEST or rate(field, lacks.sum(), (~in_burst).sum(), baseline, "")["chance"] > UNLIKELY:
            continue
        others = chance_of_as_few(int((is_new & ~lacks).sum()), expected * (1 - baseline), arrivals, stretch.hours)
        everyone = chance_of_as_many(int(is_new.sum()), expected, arrivals, stretch.hours)
        # However busy the night, a column that is nearly always empty has been lost.
        if others > 1e-3 and (is_new & ~lacks).any() and _are_on_top(others, everyone):
            is_casualty |= lacks
    return stays.filter(is_casualty)


def _are_on_top(chance_of_the_others: float, chance_of_everyone: float) -> bool:
    """Whether the other arrivals make an ordinary night by themselves, or a likelier one than all together do."""
    return chance_of_the_others > min(chance_of_everyone, 0.05)


def _bursts(hours_ago: np.ndarray, baseline: ArrivalProfile, stretch: Stretch) -> tuple[np.ndarray, float]:
    """Which arrivals belong to a burst, and how many are usual in the rest of the window."""
    steps = (hours_ago * _STEPS_AN_HOUR).astype(int)
    middles = (np.arange(int(stretch.hours + HOURS_BEFORE_WINDOW) * _STEPS_AN_HOUR) + 0.5) / _STEPS_AN_HOUR
    counts = np.bincount(steps, minlength=len(middles))[: len(middles)]
    means = hourly_rates(baseline, stretch, middles) / _STEPS_AN_HOUR
    is_taken = np.zeros(len(middles), bool)
    # A few patients in an hour that usually has none are no burst.
    while span := _strongest_burst(counts, np.maximum(means, means.mean() / 2), is_taken):
        is_taken[span] = True

    whole, in_window = expected_arrivals(baseline, stretch, stretch.hours), middles < stretch.hours
    rest = float(means[in_window & ~is_taken].sum())
    others = chance_of_as_few(int(counts[in_window & ~is_taken].sum()), rest, baseline, stretch.hours)
    everyone = chance_of_as_many(int(counts[in_window].sum()), whole, baseline, stretch.hours)
    # Otherwise the day's usual patients have been given the same few times, which is a fault.
    if not _are_on_top(others, everyone):
        is_taken[in_window], rest = False, whole
    return np.isin(steps, np.flatnonzero(is_taken)), rest


def _strongest_burst(counts: np.ndarray, means: np.ndarray, is_taken: np.ndarray) -> slice | None:
    """The span with the highest Poisson likelihood ratio, if it is a burst."""
    candidates = []
    for length in (hours * _STEPS_AN_HOUR for hours in BURST_LENGTHS):
        if length + is_taken.sum() <= max(BURST_LENGTHS) * _STEPS_AN_HOUR:
            seen, mean, taken = (np.convolve(each, np.ones(length), "valid") for each in (counts, means, is_taken))
            is_high = (seen >= np.maximum(BURST_FACTOR * mean, FEWEST)) & (taken == 0)
            gains = np.where(is_high, xlogy(seen, seen / mean) - seen + mean, 0)
            candidates.append((gains.max(), int(gains.argmax()), length))
    gain, start, length = max(candidates, default=(0, 0, 0))
    span = slice(start, start + length)
    is_burst = gain > 0 and chance_of_as_many(int(counts[span].sum()), means[span].sum(), ArrivalProfile()) < UNLIKELY
    return span if is_burst else None


@contextmanager
def set_aside(db: DuckDBPyConnection, casualties: pl.DataFrame, stretch: Stretch) -> Iterator[None]:
    """Within this block, `stays` holds the other patients only."""
    db.execute("DELETE FROM stays WHERE visit_id IN (SELECT unnest(?::VARCHAR[]))", [casualties["visit_id"].to_list()])
    yield
    if len(casualties):
        look_at(db, stretch.since, stretch.until)


def casualty_facts(casualties: pl.DataFrame, total: int) -> list[Fact]:
    """The casualties' share of the `total` visits, and the share of them that lacks each field of identity."""
    missing = {field: casualties[field].null_count() for field in IDENTITY}
    return [
        share("arrivals", len(casualties), total, "in a burst or unidentified, on top of the usual ones,"),
        *(share(field, count, len(casualties), "missing", "casualties") for field, count in missing.items() if count),
    ]

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from edrisk.synthetic.arrivals import DAY, RHYTHM_SLACK, with_rhythm


def test_the_rhythm_stays_within_its_slack():
    even = np.arange(-21.0 * DAY, 1)
    assert np.ptp(with_rhythm(even, datetime(2026, 3, 4, 2)) - even) < RHYTHM_SLACK


def test_mornings_and_mondays_are_busy(synthetic):
    arrived = synthetic["emg_visit"]["arrived_at"].dt
    assert (arrived.hour() == 10).sum() > 3 * (arrived.hour() == 4).sum()
    assert (arrived.weekday() == 1).sum() > 1.1 * (arrived.weekday() == 6).sum()


def test_the_last_night_is_like_the_200_before_it(synthetic, last_night):
    def per_night(table, column):
        nights_ago = (last_night - synthetic[table][column]).dt.total_days()
        return np.bincount(nights_ago.to_numpy())[:201]

    is_present = [
        ((pl.col("arrived_at") <= night) & (pl.col("departed_at") > night).fill_null(True)).sum().alias(str(night))
        for night in (last_night - timedelta(days=days) for days in range(201))
    ]
    for volumes in [
        per_night("emg_visit", "arrived_at"),
        per_night("lab_result", "resulted_at"),
        per_night("emg_order", "ordered_at"),
        per_night("emg_observation", "observed_at"),
        np.array(synthetic["emg_visit"].select(is_present).row(0)),
    ]:
        assert volumes[1:].min() <= volumes[0] <= volumes[1:].max()
        assert volumes.min() > 0.2 * np.median(volumes)

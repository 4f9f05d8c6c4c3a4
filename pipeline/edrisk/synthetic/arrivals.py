"""When patients arrive: first on a clock where they come at an even pace, then on the wall clock."""

from datetime import datetime

import numpy as np

HOUR = 60
DAY = 24 * HOUR
# The daily and weekly rhythms never move two arrivals closer together, or further apart, by as much as this.
RHYTHM_SLACK = 14 * HOUR

_BY_WEEKDAY = np.array([1.12, 1.02, 0.98, 0.97, 1.0, 0.95, 0.96])
_BY_HOUR = np.array([6, 5, 4, 4, 4, 4, 5, 7, 11, 14, 15, 15, 14, 13, 13, 13, 13, 13, 14, 14, 13, 12, 10, 8])
_JITTER_IN_ARRIVALS = 2.0


def even_arrivals(visits: int, days: int, rng: np.random.Generator) -> np.ndarray:
    """Arrivals at an even pace, in order, as minutes from the last night, and so negative.

    They are steadier than a Poisson process, so that no night is empty.
    """
    position = np.arange(visits) + 0.5 + rng.normal(0, _JITTER_IN_ARRIVALS, visits)
    # Reflected at both ends, so that the first and last days are as busy as the others.
    position = np.abs((position + visits) % (2 * visits) - visits)
    return (np.sort(position) / visits - 1) * days * DAY


def with_rhythm(even: np.ndarray, until: datetime) -> np.ndarray:
    """The even arrivals as whole minutes from `until`, crowded into the busy hours and weekdays."""
    week = np.outer(_BY_WEEKDAY, _BY_HOUR).ravel()
    wall_knots = np.arange(len(week) + 1) * HOUR
    even_knots = np.append(0, week.cumsum()) / week.mean() * HOUR
    now = until.weekday() * DAY + until.hour * HOUR + until.minute
    weeks, within = np.divmod(even + np.interp(now, wall_knots, even_knots), 7 * DAY)
    wall = weeks * 7 * DAY + np.interp(within, even_knots, wall_knots) - now
    return np.floor(wall).astype(np.int64).clip(max=0)

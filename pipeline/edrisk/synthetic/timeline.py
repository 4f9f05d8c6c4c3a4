"""Puts the simulated visits on the calendar, and names them."""

from datetime import datetime

import numpy as np
import polars as pl

from edrisk.synthetic.arrivals import with_rhythm
from edrisk.synthetic.cohort import Cohort


def synthetic_ids(letter: str, count: int) -> pl.Series:
    """Ids numbered from 1, such as SYN-V000001, which sort in their order."""
    number = pl.int_range(1, count + 1).cast(pl.String).str.zfill(max(6, len(str(count))))
    return pl.select(pl.lit(f"SYN-{letter}") + number).to_series()


class Timeline:
    """The cohort's ids and arrivals on a calendar that ends at `until`, a local time without a zone."""

    def __init__(self, cohort: Cohort, until: datetime) -> None:
        arrival = with_rhythm(cohort.even_arrival, until)
        # The rhythm must not carry an event across `until`, or the count of events would vary with the hour.
        is_due = cohort.even_arrival + cohort.event <= 0
        arrival = np.where(is_due, np.minimum(arrival, -cohort.event), np.maximum(arrival, 1 - cohort.event))
        self._arrival = arrival.astype(np.int64)
        self._until = np.datetime64(until, "m")
        self.visit_ids = synthetic_ids("V", len(cohort))

    def stamp(self, visit: np.ndarray, minute: np.ndarray) -> pl.Series:
        """The time so many minutes into each visit; null where it is yet to come."""
        offset = self._arrival[visit] + minute.astype(np.int64)
        times = pl.Series((self._until + offset.astype("timedelta64[m]")).astype("datetime64[us]"))
        return times.set(pl.Series(offset > 0), None)

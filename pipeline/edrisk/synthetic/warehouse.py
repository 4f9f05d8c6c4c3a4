"""Generates and writes the synthetic warehouse."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.synthetic.cohort import simulate
from edrisk.synthetic.labs import lab_tables
from edrisk.synthetic.observations import observation_table
from edrisk.synthetic.orders import order_table
from edrisk.synthetic.timeline import Timeline
from edrisk.synthetic.visits import visit_table

FEWEST_VISITS, MOST_VISITS = 100, 5_000_000
_MOST_DAYS = 20 * 365
_PAPER_DAYS = 1_379
_FEWEST_ARRIVALS_A_DAY = 12
_TIME_COLUMNS = {
    "emg_visit": "arrived_at",
    "lab_master": "collected_at",
    "lab_result": "resulted_at",
    "emg_order": "ordered_at",
    "emg_observation": "observed_at",
}
_README = """\
This warehouse is SYNTHETIC. edrisk made it up for its demo; it describes no real patient.
No figure computed from it is evidence of how well a model works in a hospital.
"""


def generate(
    visits: int = 19_044, seed: int = 0, *, until: datetime, days: int | None = None
) -> dict[str, pl.DataFrame]:
    """The five source tables as they stand at `until`, a naive local time, with arrivals over the `days` before it."""
    if not FEWEST_VISITS <= visits <= MOST_VISITS:
        raise EdriskError(f"visits is {visits:,}. Choose from {FEWEST_VISITS:,} to {MOST_VISITS:,}.")
    if seed < 0:
        raise EdriskError(f"seed is {seed}. Choose 0 or more.")
    if until.tzinfo is not None:
        raise EdriskError("until has a time zone. Give the site's local time without one.")
    if days is None:
        days = min(_PAPER_DAYS, visits // _FEWEST_ARRIVALS_A_DAY)
    if not 1 <= days <= _MOST_DAYS:
        raise EdriskError(f"days is {days:,}. Choose from 1 to {_MOST_DAYS:,}.")

    # A stream per table, so that a change to one catalogue leaves the other tables as they were.
    for_cohort, for_visits, for_labs, for_orders, for_observations = np.random.default_rng(seed).spawn(5)
    cohort = simulate(visits, days, for_cohort)
    timeline = Timeline(cohort, until)
    emg_visit = visit_table(cohort, timeline, for_visits)
    emg_order = order_table(cohort, timeline, for_orders)
    emg_observation = observation_table(cohort, timeline, for_observations)
    lab_master, lab_result = lab_tables(cohort, timeline, for_labs)
    return dict(zip(_TIME_COLUMNS, (emg_visit, lab_master, lab_result, emg_order, emg_observation), strict=True))


def write(tables: dict[str, pl.DataFrame], folder: Path) -> None:
    """One Parquet file per table, in time order so that a night reads few row groups."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.txt").write_text(_README, encoding="utf-8")
    for name, table in tables.items():
        table.lazy().sort(_TIME_COLUMNS[name], maintain_order=True).sink_parquet(folder / f"{name}.parquet")

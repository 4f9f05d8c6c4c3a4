"""Chooses the snapshots of a history that is too long for the memory.

Each period is a uniform sample of its patients, so that everything measured or calibrated on it has the natural
prevalence. The models also learn from further events, which are what they are short of.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edrisk.snapshots.frames import Snapshots
from edrisk.training.split import PARTS

# Further events stop here, which leaves room for the paper's ratio of 1:10.
FEWEST_CONTROLS_PER_CASE = 12
# A snapshot's size in memory: for each item, and for its row, terms and features.
_ITEM_BYTES, _SNAPSHOT_BYTES = 100, 1_500
# The refit holds all three periods' worth of snapshots, with copies and the models' own matrices.
_PERIODS_IN_MEMORY = 7
_LIBRARY_BYTES = 10**9


@dataclass(frozen=True)
class Sample:
    """Masks over the snapshots: each period's sample, the rows to refit on, and further events for each fit.

    `refit` is drawn from every period at the training period's rate. The `more_` events lie outside it.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    refit: np.ndarray
    more_train: np.ndarray
    more_refit: np.ndarray


def room_in_a_period(memory: int, items_per_visit: float) -> int:
    """How many snapshots each period may have, so that a training stays within `memory` bytes."""
    return int((memory - _LIBRARY_BYTES) / _PERIODS_IN_MEMORY / (_SNAPSHOT_BYTES + _ITEM_BYTES * items_per_visit))


def draw(snapshots: Snapshots, period_of_row: pl.Series, room: int, seed: int) -> Sample:
    """About `room` snapshots of each period at most. A history that fits is taken whole."""
    patients, is_case = snapshots.patients, snapshots.labels == 1
    draws = np.random.default_rng(seed).random(patients.max() + 1)[patients]
    periods = {name: period_of_row.eq_missing(name).to_numpy() for name in PARTS}
    rates = {name: room / max(rows.sum(), 1) for name, rows in periods.items()}
    drawn = {name: rows & (draws < rates[name]) for name, rows in periods.items()}
    is_refitted = draws < rates["train"]
    # By snapshot and not by patient: the earlier, uneventful visits of a later case must stay as rare as they are.
    n_cases = max((periods["train"] & is_case).sum(), 1)
    case_rate = (drawn["train"] & ~is_case).sum() / FEWEST_CONTROLS_PER_CASE / n_cases
    is_more = is_case & ~is_refitted & (draws < case_rate)
    return Sample(**drawn, refit=is_refitted, more_train=is_more & periods["train"], more_refit=is_more)

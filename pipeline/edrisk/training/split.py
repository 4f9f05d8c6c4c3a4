"""Cuts snapshots into training, validation and test periods by arrival time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.settings.config import Training
from edrisk.snapshots.frames import Snapshots

PARTS = ("train", "validation", "test")
# Fewer patients with an event than this cannot fit, calibrate and check a model, respectively.
FEWEST_EVENTS = {"train": 20, "validation": 5, "test": 5}


@dataclass(frozen=True)
class Split:
    """The three periods' snapshots. No patient is in two of them."""

    train: Snapshots
    validation: Snapshots
    test: Snapshots


def assign_parts(snapshots: Snapshots, settings: Training) -> pl.Series:
    """Each snapshot's period, one of `PARTS`. It is null where the patient comes again in a later period.

    A cut is an arrival time, and the visits that arrive at it are on its later side.
    """
    arrivals = snapshots.rows.unique(["site", "visit_id"])["arrived_at"].sort()
    if arrivals.is_empty():
        return pl.Series("part", [], pl.String)
    shares = (1 - settings.test_share - settings.validation_share, 1 - settings.test_share)
    cuts = [arrivals[min(round(share * len(arrivals)), len(arrivals) - 1)] for share in shares]
    period = pl.sum_horizontal(pl.col("arrived_at") >= cut for cut in cuts)
    rows = snapshots.rows.select(period=period, patient=snapshots.patients)
    is_last = pl.col("period") == pl.col("period").max().over("patient")
    return rows.select(part=pl.when(is_last).then(pl.col("period").replace_strict(dict(enumerate(PARTS))))).to_series()


def split(snapshots: Snapshots, settings: Training) -> Split:
    """The periods of `assign_parts`. Raises EdriskError as `require_enough` does."""
    parts = assign_parts(snapshots, settings)
    masks = {name: parts.eq_missing(name).to_numpy() for name in PARTS}
    require_enough(snapshots, masks)
    return Split(*(snapshots.take(masks[name]) for name in PARTS))


def require_enough(snapshots: Snapshots, masks: Mapping[str, np.ndarray]) -> None:
    """Raise EdriskError unless each period has `FEWEST_EVENTS` patients with an event, and as many without one."""
    is_case = snapshots.labels == 1
    events = {name: len(np.unique(snapshots.patients[mask & is_case])) for name, mask in masks.items()}
    controls = {name: len(np.unique(snapshots.patients[mask & ~is_case])) for name, mask in masks.items()}
    needed = ", ".join(f"{FEWEST_EVENTS[name]} in {name}" for name in PARTS)

    def found(counts: dict[str, int]) -> str:
        return ", ".join(f"{counts[name]} in {name}" for name in PARTS)

    if any(events[name] < FEWEST_EVENTS[name] for name in PARTS):
        raise EdriskError(
            f"There are too few events to train. Patients with an event within the horizon after a landmark: "
            f"{found(events)} (of {len(snapshots):,} mature snapshots); needed: {needed}. Supply a longer history, or "
            "check outcome.horizon, training.landmarks, --as-of, and the events that `edrisk check` finds."
        )
    if any(controls[name] < FEWEST_EVENTS[name] for name in PARTS):
        raise EdriskError(
            f"There are too few patients without an event to train: {found(controls)}; needed: {needed}. "
            "See which phrases `edrisk check` counts as events."
        )

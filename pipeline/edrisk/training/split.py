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
# Nor can they adapt a stored model, and check the result.
FEWEST_TO_ADAPT = {"validation": 10, "test": 10}
# Where a larger share of the patients has an event, something else is being counted as one.
NEARLY_EVERYONE = 0.75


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
    return _cut(snapshots, (1 - settings.test_share - settings.validation_share, 1 - settings.test_share))


def halve(snapshots: Snapshots) -> pl.Series:
    """As `assign_parts`, for a model that is fitted already: the earlier half adapts it, and the later tests it."""
    return _cut(snapshots, (0, 0.5))


def _cut(snapshots: Snapshots, shares: tuple[float, float]) -> pl.Series:
    arrivals = snapshots.rows.unique(["site", "visit_id"])["arrived_at"].sort()
    if arrivals.is_empty():
        return pl.Series("part", [], pl.String)
    cuts = [arrivals[min(round(share * len(arrivals)), len(arrivals) - 1)] for share in shares]
    period = pl.sum_horizontal(pl.col("arrived_at") >= cut for cut in cuts)
    rows = snapshots.rows.select(period=period, patient=snapshots.patients)
    is_last = pl.col("period") == pl.col("period").max().over("patient")
    return rows.select(part=pl.when(is_last).then(pl.col("period").replace_strict(dict(enumerate(PARTS))))).to_series()


def masks_of(parts: pl.Series) -> dict[str, np.ndarray]:
    """For each of `PARTS`, which rows are in it."""
    return {name: parts.eq_missing(name).to_numpy() for name in PARTS}


def split(snapshots: Snapshots, settings: Training) -> Split:
    """The periods of `assign_parts`. Raises EdriskError if they are not enough for a full model."""
    masks = masks_of(assign_parts(snapshots, settings))
    if lack := shortage(snapshots, masks):
        raise EdriskError(lack)
    return Split(*(snapshots.take(masks[name]) for name in PARTS))


def count_cases(snapshots: Snapshots) -> int:
    """The number of patients with an event."""
    return len(np.unique(snapshots.patients[snapshots.labels == 1]))


def shortage(
    snapshots: Snapshots, masks: Mapping[str, np.ndarray], fewest: Mapping[str, int] = FEWEST_EVENTS
) -> str | None:
    """What is lacking, unless each period has its `fewest` patients with an event, and as many without one.

    Raises EdriskError if not even a provisional model can be made: there is no snapshot, or nearly all have an event.
    """
    if not len(snapshots):
        raise EdriskError(
            "There is nothing to train on: no visit has a landmark that is old enough for its outcome to be known. "
            "Supply a history longer than outcome.horizon and outcome.recording_lag together, or check "
            "training.landmarks, --as-of, and the snapshots that `edrisk check` counts."
        )
    is_case = snapshots.labels == 1
    events = {name: len(np.unique(snapshots.patients[mask & is_case])) for name, mask in masks.items()}
    controls = {name: len(np.unique(snapshots.patients[mask & ~is_case])) for name, mask in masks.items()}
    lacks_events, lacks_controls = (
        any(counts[name] < fewest[name] for name in fewest) for counts in (events, controls)
    )

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{counts[name]} in {name}" for name in fewest)

    is_nearly_everyone = count_cases(snapshots) > NEARLY_EVERYONE * len(np.unique(snapshots.patients))
    if is_nearly_everyone if lacks_events else lacks_controls:
        raise EdriskError(
            f"There are too few patients without an event to train: {listed(controls)}; needed: "
            f"{listed(fewest)}. See which phrases `edrisk check` counts as events."
        )
    if not lacks_events:
        return None
    return (
        f"There are too few events to train a full model. Patients with an event within the horizon after a landmark: "
        f"{listed(events)} (of {len(snapshots):,} mature snapshots); needed: {listed(fewest)}. Supply a longer "
        "history, or check outcome.horizon, training.landmarks, --as-of, and the events that `edrisk check` finds."
    )

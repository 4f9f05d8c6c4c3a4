"""Why a model may not be promoted. A model must prove that it beats chance; the data must prove it miscalibrated."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from edrisk.evaluation.metrics import Estimate, figures
from edrisk.snapshots.frames import Snapshots

LOWEST_AUROC = 0.55
SLOPES = (0.5, 2.0)
# Odds that are twice or half what they should be.
WIDEST_INTERCEPT = math.log(2)
RECALIBRATED = (
    "The risks were badly calibrated in the test period, though by no more than the validation period's few events can "
    "explain. The released model is calibrated again on both periods. Follow its calibration with `edrisk monitor`."
)


def chance_faults(test: Snapshots, risks: np.ndarray) -> list[str]:
    """A fault, unless the AUROC is clearly above chance and at least `LOWEST_AUROC`.

    Patients are ranked within each site and landmark, since telling those apart is no knowledge of a patient.
    """
    rank = (pl.col("risk").rank() - 0.5) / pl.len()
    ranks = test.rows.with_columns(risk=risks).select(rank.over("site", "landmark")).to_series()
    auroc = figures(test.labels, ranks.to_numpy())["auroc"]
    # Resampling a handful of events misjudges chance both ways, so the interval is that of a random ranking's AUROC.
    # It takes a patient's rows to move together, which is the cautious side.
    sides = (np.bincount(test.patients[test.labels == label]) for label in (0, 1))
    variance = sum((rows**2).sum() / rows.sum() ** 2 for rows in sides) / 12
    needed = max(0.5 + 1.96 * math.sqrt(variance), LOWEST_AUROC)
    if auroc >= needed:
        return []
    return [
        "It is no better than chance, as far as the test period shows: its AUROC among patients at the same landmark "
        f"is {auroc:.3f}, and with this many events must reach {needed:.3f}. "
        "Check the events that `edrisk check` finds, or train on a longer history."
    ]


def calibration_faults(estimates: Mapping[str, Estimate]) -> list[str]:
    """A fault for the slope, and one for the intercept, if its whole interval lies outside what is tolerated."""
    slope, intercept = estimates["slope"], estimates["intercept"]
    faults = []
    if slope.high < SLOPES[0] or slope.low > SLOPES[1]:
        faults.append(
            f"It is badly calibrated: its risks are too {'extreme' if slope.value < 1 else 'alike'}, with a slope of "
            f"{_show(slope)} where 1 is right. Look for a change in the data during the test period."
        )
    if intercept.high < -WIDEST_INTERCEPT or intercept.low > WIDEST_INTERCEPT:
        faults.append(
            f"It is badly calibrated: its risks are too {'high' if intercept.value < 0 else 'low'}, with an intercept "
            f"of {_show(intercept)} where 0 is right. Look for a change in how events are recorded."
        )
    return faults


def with_calibrators_error(test: Mapping[str, Estimate], validation: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """The test period's slope and intercept, with intervals widened by the sampling error of the calibrator.

    The calibrator was fitted on the validation period, so that period's intervals measure its error.
    """

    def widened(name: str, scale: float) -> Estimate:
        (value, low, high), error = test[name], scale * (validation[name].high - validation[name].low) / 2
        return Estimate(value, value - math.hypot(value - low, error), value + math.hypot(high - value, error))

    return {"slope": widened("slope", abs(test["slope"].value)), "intercept": widened("intercept", 1)}


def _show(estimate: Estimate) -> str:
    return "{:.2f} (95% interval {:.2f} to {:.2f})".format(*estimate)

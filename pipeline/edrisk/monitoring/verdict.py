"""Says when retraining is due."""

from datetime import datetime, timedelta

import polars as pl

from edrisk.evaluation.metrics import Estimate
from edrisk.monitoring.performance import Performance

# Each limit must be passed by a figure's whole interval, since the question is asked again every day.
LARGEST_RATIO = 1.25
LARGEST_AUROC_LOSS = 0.05
LARGEST_DRIFTED_SHARE = 0.2
OLDEST_MODEL = timedelta(days=365)
_FEWEST_DRIFTED = 3

OUTGROWN = "The model is provisional, and enough events have come since to improve on it."
WHO = {"in_department": "patients in the department", "departed": "patients who had left the department"}


def reasons_to_retrain(
    performance: dict[str, Performance],
    auroc: Estimate | None,
    tested_auroc: float | None,
    shifts: pl.DataFrame,
    trained_at: datetime,
    as_of: datetime,
) -> list[str]:
    """A sentence for each limit passed in calibration, ranking, drift or the model's age.

    `auroc` pools the statuses, as the replay of the model's test period did, whose AUROC is `tested_auroc`.
    """
    reasons = []
    for status, figures in performance.items():
        ratio = figures.overall.ratio
        if figures.auroc and (ratio.low > LARGEST_RATIO or ratio.high < 1 / LARGEST_RATIO):
            reasons.append(
                f"The risks of {WHO[status]} are too {'low' if ratio.value > 1 else 'high'}: they had "
                f"{ratio.value:.2f} times the predicted events (95% interval {ratio.low:.2f} to {ratio.high:.2f})."
            )
    if auroc and tested_auroc and auroc.high < tested_auroc - LARGEST_AUROC_LOSS:
        reasons.append(
            f"The model ranks patients worse than in its test: its AUROC is {auroc.value:.2f} "
            f"(95% interval {auroc.low:.2f} to {auroc.high:.2f}), down from {tested_auroc:.2f}."
        )
    drifted = shifts.filter(kind="risk", has_drifted=True)["subject"]
    reasons += [f"The risks of {WHO[status]} have drifted from their earlier level." for status in drifted]
    inputs = shifts.filter(pl.col("kind") != "risk", "is_compared")["has_drifted"]
    if inputs.sum() >= max(_FEWEST_DRIFTED, LARGEST_DRIFTED_SHARE * len(inputs)):
        reasons.append(f"The patients or the tests have changed: {inputs.sum()} of {len(inputs)} inputs have drifted.")
    if as_of - trained_at > OLDEST_MODEL:
        reasons.append(f"The model is old: its data ended {(as_of - trained_at).days} days ago.")
    return reasons

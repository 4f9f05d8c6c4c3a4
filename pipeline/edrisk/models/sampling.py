"""Chooses the rows that a model learns from. Cases limit what it can learn, so most controls only cost time."""

import numpy as np

from edrisk.snapshots.frames import Snapshots

# Controls beyond some tens per case add time and no accuracy; where cases are many, a handful each is enough.
CONTROLS_PER_CASE, FEWEST_CONTROLS_PER_CASE, ENOUGH_CONTROLS = 30, 4, 8_000
MOST_CASES = 30_000


def case_control_sample(y: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Rows to learn from, and the log-odds to add to undo the sampling."""
    random = np.random.default_rng(seed)
    cases, controls = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
    kept_cases = random.permutation(cases)[:MOST_CASES]
    wanted = np.clip(ENOUGH_CONTROLS, FEWEST_CONTROLS_PER_CASE * len(kept_cases), CONTROLS_PER_CASE * len(kept_cases))
    kept_controls = random.permutation(controls)[:wanted]
    offset = np.log(len(kept_controls) / len(controls)) - np.log(len(kept_cases) / len(cases))
    return np.sort(np.concatenate([kept_cases, kept_controls])), float(offset)


def thin_controls(
    snapshots: Snapshots, y: np.ndarray, seed: int, fewest_per_case: int = FEWEST_CONTROLS_PER_CASE
) -> tuple[np.ndarray, np.ndarray | None]:
    """Every case and as many controls as there are visits, with the weights that restore the natural ratio.

    A visit's snapshots mostly repeat each other. Where each has only one, all rows are kept and none has a weight.
    """
    cases, controls = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
    wanted = max(snapshots.rows.n_unique(["site", "visit_id"]), fewest_per_case * len(cases), ENOUGH_CONTROLS)
    if wanted >= len(controls):
        return np.arange(len(y)), None
    # A visit's rows are neighbours, so one from each run of rows reaches more visits than a plain draw would.
    ends = np.arange(wanted + 1) * len(controls) // wanted
    rows = np.sort(np.concatenate([cases, controls[np.random.default_rng(seed).integers(ends[:-1], ends[1:])]]))
    weights = np.ones(len(rows))
    weights[y[rows] == 0] = np.diff(ends)
    return rows, weights

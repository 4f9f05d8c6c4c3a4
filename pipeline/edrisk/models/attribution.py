"""Explains any function of a matrix by walking from a row of zeros to each row, one subject at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from edrisk.models.protocol import by_subject

CELLS_AT_ONCE = 4_000_000


def path_contributions(
    log_odds: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray, subjects: Sequence[str]
) -> pl.DataFrame:
    """Each subject's effect on `log_odds`, as in `RiskModel.contributions`. `subjects` has one for each column.

    An effect is the mean of two walks, in column order and in reverse. The effects sum exactly to the row's log-odds
    less those of zeros, which on scaled columns are training's means. Where subjects interact only in pairs, they are
    the Shapley values.
    """
    names = list(dict.fromkeys(subjects))
    steps = np.array([names.index(subject) for subject in subjects])
    is_reached = steps < np.arange(len(names) + 1)[:, None]
    masks = np.concatenate([is_reached, ~is_reached])
    contributions = np.zeros((len(matrix), len(names)))
    at_once = max(1, CELLS_AT_ONCE // masks.size)
    for start in range(0, len(matrix), at_once):
        mixed = np.where(masks, matrix[start : start + at_once, None], 0)
        walks = log_odds(mixed.reshape(-1, matrix.shape[1])).astype(float).reshape(len(mixed), 2, -1)
        contributions[start : start + at_once] = np.diff(walks[:, 0] - walks[:, 1]) / 2
    return by_subject(contributions, names)

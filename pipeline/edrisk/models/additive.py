"""A logistic model with one smooth curve per feature, so that too low and too high can both be risky."""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from edrisk.estimator import Estimator

# Knots are spaced evenly in normal score, so that the tails, where the risk lies, are resolved.
_SCORES = np.linspace(-3, 3, 25)


class Curves(Estimator):
    """Each feature's effect is linear between its knots, flat beyond them, and 0 where the feature is missing."""

    def __init__(self, knots: list[list[float]], heights: list[list[float]], intercept: float) -> None:
        self.knots = knots
        self.heights = heights
        self.intercept = intercept

    def effects(self, matrix: np.ndarray) -> np.ndarray:
        effects = np.zeros(matrix.shape, dtype=float)
        for column, (rows, values) in enumerate(_known(matrix)):
            if self.knots[column]:
                effects[rows, column] = np.interp(values, self.knots[column], self.heights[column])
        return effects

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return self.effects(matrix).sum(axis=1) + self.intercept

    def mixed(self, weight: float, other: Self, other_weight: float) -> Self:
        """A weighted sum of two fits to the same rows."""
        heights = [
            (weight * np.array(own) + other_weight * np.array(theirs)).tolist()
            for own, theirs in zip(self.heights, other.heights, strict=True)
        ]
        return type(self)(self.knots, heights, weight * self.intercept + other_weight * other.intercept)


def _known(matrix: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's rows with a value, and those values."""
    columns, rows = np.nonzero(~np.isnan(matrix.T))
    cuts = np.searchsorted(columns, np.arange(1, matrix.shape[1]))
    return list(zip(np.split(rows, cuts), np.split(matrix[rows, columns], cuts), strict=True))


def _basis(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A feature's knots, and at each the height of its basis functions: being there, a slope and a bend."""
    ordered = np.sort(values)
    knots = np.unique(ordered[(ndtr(_SCORES) * len(ordered)).astype(int)])
    if len(knots) == 1:
        return knots, np.array([[0.8]])
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right") + 1
    scores = ndtri(ranks / (2 * len(ordered) + 2)).clip(-3, 3)
    # The bend is a rounded absolute value, centred so that it is near 0 on average.
    return knots, np.array([np.ones(len(knots)), scores / 2, 0.75 * (np.sqrt(scores**2 + 0.5) - 1.07)])


def fit_curves(matrix: np.ndarray, y: np.ndarray, spreads: list[float], is_used: np.ndarray) -> list[Curves]:
    """A fit for each prior variance of the log-odds, smallest first.

    The variance is shared among the features, so many features are each shrunk more than a few, without tuning.
    """
    bases: list[tuple[np.ndarray, np.ndarray]] = []
    cells: list[tuple[np.ndarray, np.ndarray]] = []
    for (rows, values), use in zip(_known(matrix), is_used, strict=True):
        knots, functions = _basis(values) if use and len(rows) else (np.zeros(0), np.zeros((0, 0)))
        bases.append((knots, functions))
        cells += [(rows, np.interp(values, knots, function)) for function in functions]
    starts = np.cumsum([0, *(len(rows) for rows, _ in cells)])
    design = sparse.csc_array(
        (np.concatenate([heights for _, heights in cells]), np.concatenate([rows for rows, _ in cells]), starts),
        shape=(len(y), len(cells)),
    )
    variance = (design.data**2).sum() / len(y) - (design.mean(axis=0) ** 2).sum()
    cuts = np.cumsum([len(functions) for _, functions in bases])[:-1]

    regression, rows_first, fits = LogisticRegression(max_iter=1000, warm_start=True), design.tocsr(), []
    for spread in spreads:
        regression.set_params(C=spread / max(variance, 1)).fit(rows_first, y)
        weights = np.split(regression.coef_[0], cuts)
        heights = [(weight @ functions).tolist() for weight, (_, functions) in zip(weights, bases, strict=True)]
        fits.append(Curves([knots.tolist() for knots, _ in bases], heights, float(regression.intercept_[0])))
    return fits

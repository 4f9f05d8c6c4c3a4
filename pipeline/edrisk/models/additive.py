"""A logistic model with one smooth curve per feature, so that too low and too high can both be risky."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from edrisk.features.estimator import Estimator

# Knots are spaced evenly in normal score, so that the tails, where the risk lies, are resolved.
_SCORES = np.linspace(-3, 3, 25)


class Curves(Estimator, stored_as="curves"):
    """Each feature's effect is linear between its knots, flat beyond them, and 0 where the feature is missing."""

    def __init__(self, knots: list[list[float]], heights: list[list[float]], intercept: float) -> None:
        self.knots = knots
        self.heights = heights
        self.intercept = intercept

    def effects(self, matrix: np.ndarray) -> np.ndarray:
        """A row × feature matrix of what each feature adds to the log-odds."""
        effects = np.zeros(matrix.shape, dtype=float)
        for column, rows, heights in self._at(matrix):
            effects[rows, column] = heights
        return effects

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's intercept plus effects."""
        total = np.full(len(matrix), self.intercept)
        for _, rows, heights in self._at(matrix):
            total[rows] += heights
        return total

    def mean_effects(self, matrix: np.ndarray) -> np.ndarray:
        """Each feature's mean effect over all the rows, those that lack it included."""
        means = np.zeros(matrix.shape[1])
        for column, _, heights in self._at(matrix):
            means[column] = heights.sum() / len(matrix)
        return means

    def _at(self, matrix: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for column, rows, values in _known(matrix, np.array([bool(knots) for knots in self.knots])):
            yield column, rows, np.interp(values, self.knots[column], self.heights[column])

    def mixed(self, weight: float, other: Self, other_weight: float) -> Self:
        """A weighted sum of two fits to the same rows."""
        heights = [
            (weight * np.array(own) + other_weight * np.array(theirs)).tolist()
            for own, theirs in zip(self.heights, other.heights, strict=True)
        ]
        return type(self)(self.knots, heights, weight * self.intercept + other_weight * other.intercept)


def _known(matrix: np.ndarray, is_used: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each used column that has values: its number, its rows with a value, and those values."""
    is_known = np.ascontiguousarray(~np.isnan(matrix).T)
    for column in np.flatnonzero(is_used & is_known.any(axis=1)).tolist():
        rows = np.flatnonzero(is_known[column])
        yield column, rows, matrix[rows, column]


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


def fit_curves(matrix: np.ndarray, y: np.ndarray, prior_variances: list[float], is_used: np.ndarray) -> list[Curves]:
    """A fit for each prior variance of the log-odds, smallest first.

    The variance is shared among the features, so many features are each shrunk more than a few, without tuning.
    """
    bases = [(np.zeros(0), np.zeros((0, 0)))] * matrix.shape[1]
    lengths = []
    for column, rows, values in _known(matrix, is_used):
        bases[column] = _basis(values)
        lengths += [len(rows)] * len(bases[column][1])
    # This is the largest array of a whole training, so it is filled in place, with narrow indices.
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    cells, cell_rows, ends = np.empty(starts[-1]), np.empty(starts[-1], np.int32), iter(starts[1:])
    for column, rows, values in _known(matrix, is_used):
        knots, functions = bases[column]
        for function, end in zip(functions, ends, strict=False):
            cells[end - len(rows) : end], cell_rows[end - len(rows) : end] = np.interp(values, knots, function), rows
    design = sparse.csc_array((cells, cell_rows, starts), shape=(len(y), len(lengths)))
    variance = (cells @ cells - (design.sum(axis=0) ** 2).sum() / len(y)) / len(y)
    design = design.tocsr()
    del cells, cell_rows
    cuts = np.cumsum([len(functions) for _, functions in bases])[:-1]

    regression, fits = LogisticRegression(max_iter=1000, warm_start=True), []
    for prior_variance in prior_variances:
        regression.set_params(C=prior_variance / max(variance, 1)).fit(design, y)
        weights = np.split(regression.coef_[0], cuts)
        heights = [(weight @ functions).tolist() for weight, (_, functions) in zip(weights, bases, strict=True)]
        fits.append(Curves([knots.tolist() for knots, _ in bases], heights, float(regression.intercept_[0])))
    return fits

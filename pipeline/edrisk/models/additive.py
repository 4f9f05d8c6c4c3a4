"""A logistic model with one smooth curve per feature, so that too low and too high can both be risky."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit, ndtr, ndtri

from edrisk.features.estimator import Estimator
from edrisk.features.severities import MAY_FALL, Role
from edrisk.models.calibration import log_losses

# Knots are spaced evenly in normal score, so that the tails, where the risk lies, are resolved.
_SCORES = np.linspace(-3, 3, 25)
RISE_SCALE = 0.5
# What the prior's log-odds are expected to weigh beside the curves, give or take, and at the least.
SYSTEM_WEIGHT, SYSTEM_DEVIATION, LIGHTEST_SYSTEM = 0.65, 0.25, 0.05
DEADLY_WEIGHT = 1.4
_HIGHEST_SYSTEM = 100
# How far the baseline's log-odds are expected to move from one knot to the next.
BASELINE_STEP = 0.25

Side = Literal["left", "right"]
Basis = tuple[np.ndarray, np.ndarray]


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

    def only(self, is_kept: np.ndarray, intercept: float) -> Self:
        """With every other feature's effect 0."""
        heights = [(np.array(own) * kept).tolist() for own, kept in zip(self.heights, is_kept, strict=True)]
        return type(self)(self.knots, heights, intercept)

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


def _normal_scores(ordered: np.ndarray, knots: np.ndarray, sides: tuple[Side, Side]) -> np.ndarray:
    ranks = sum(np.searchsorted(ordered, knots, side) for side in sides) + 1
    return ndtri(ranks / (2 * len(ordered) + 2)).clip(-3, 3)


def _basis(values: np.ndarray, role: str) -> tuple[np.ndarray, np.ndarray]:
    """A feature's knots, and at each the height of its basis functions."""
    if role in (Role.SYSTEM, Role.DEADLY):
        return np.array([0, _HIGHEST_SYSTEM]), np.array([[0, _HIGHEST_SYSTEM]])
    ordered = np.sort(values)
    knots = np.unique(ordered[(ndtr(_SCORES) * len(ordered)).astype(int)])
    if role == Role.BASELINE:
        # A ramp between each two knots, so that the curve can take any shape. Each is 0 on average.
        knots = np.union1d(knots[::2], knots[-1])
        ramps = np.triu(np.ones((len(knots), len(knots))))[1:]
        return knots, ramps - np.array([np.interp(values, knots, ramp).mean() for ramp in ramps])[:, None]
    if role == Role.RISING:
        # Both functions are 0 for a normal value, and never fall: a slope, and a steeper tail.
        knots = np.union1d(0, knots)
        scores = _normal_scores(ordered, knots, ("right", "right"))
        rise = scores - scores[0]
        return knots, np.array([rise, (rise - 1).clip(0)]) * RISE_SCALE
    if len(knots) == 1:
        return knots, np.array([[0.8]])
    scores = _normal_scores(ordered, knots, ("left", "right"))
    # Being there, a slope and a bend. The bend is a rounded absolute value, centred so that it is near 0 on average.
    return knots, np.array([np.ones(len(knots)), scores / 2, 0.75 * (np.sqrt(scores**2 + 0.5) - 1.07)])


def _design(matrix: np.ndarray, roles: np.ndarray, is_used: np.ndarray) -> tuple[sparse.csc_array, list[Basis]]:
    """A column per basis function, in the order of the features, and each feature's basis."""
    bases = [(np.zeros(0), np.zeros((0, 0)))] * matrix.shape[1]

    def cells_of() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for column, rows, values in _known(matrix, is_used):
            if not len(bases[column][0]):
                bases[column] = _basis(values, roles[column])
            has_effect = slice(None) if roles[column] in MAY_FALL else values > 0
            yield column, rows[has_effect], values[has_effect]

    lengths = [len(rows) for column, rows, _ in cells_of() for _ in bases[column][1]]
    # This is the largest array of a whole training, so it is filled in place, with narrow indices.
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    cells, cell_rows, ends = np.empty(starts[-1]), np.empty(starts[-1], np.int32), iter(starts[1:])
    for column, rows, values in cells_of():
        knots, functions = bases[column]
        for function, end in zip(functions, ends, strict=False):
            cells[end - len(rows) : end], cell_rows[end - len(rows) : end] = np.interp(values, knots, function), rows
    return sparse.csc_array((cells, cell_rows, starts), shape=(len(matrix), len(lengths))), bases


def fit_curves(
    matrix: np.ndarray, y: np.ndarray, roles: np.ndarray, is_used: np.ndarray, variances: list[float], evidence: float
) -> list[Curves]:
    """A fit for each prior variance of the curves' log-odds. Each row counts as `evidence` of an independent one.

    The variance is shared among the features, so many features are each shrunk more than a few, without tuning.
    Only the curves of `MAY_FALL` can fall. The systems start at the prior's weight, and deadly values keep theirs.
    """
    design, bases = _design(matrix, roles, is_used)
    sizes = [len(functions) for _, functions in bases]
    role = np.repeat(roles, sizes)
    is_system, is_deadly, is_baseline = role == Role.SYSTEM, role == Role.DEADLY, role == Role.BASELINE
    is_curve = ~is_system & ~is_deadly & ~is_baseline
    means, squares = design.mean(axis=0), design.power(2).sum(axis=0)
    spread = max((squares / len(y) - means**2)[is_curve].sum(), 1)
    expected = SYSTEM_WEIGHT * is_system + DEADLY_WEIGHT * is_deadly
    lowest = np.select([np.isin(role, MAY_FALL), is_system], [-np.inf, LIGHTEST_SYSTEM], expected)
    highest = np.where(is_deadly, expected, np.inf)

    weights, level, fits = expected, logit(y.mean()), []
    for variance in variances:
        precision = np.select([is_curve, is_baseline], [spread / variance, BASELINE_STEP**-2], SYSTEM_DEVIATION**-2)
        # The search is in units of each weight's standard error, and about the mean row, so it takes few steps.
        unit = (evidence * y.var() * np.append(squares - len(y) * means**2, len(y)) + np.append(precision, 0)) ** -0.5

        def cost(point: np.ndarray, precision: np.ndarray = precision, unit: np.ndarray = unit) -> tuple[float, Any]:
            own, mean = np.split(point * unit, [-1])
            log_odds = design @ own - means @ own + mean
            errors, away = evidence * (expit(log_odds) - y), own - expected
            # The systems' weights may move together as freely as each may move alone.
            pull = precision * (away - is_system * away[is_system].sum() / (is_system.sum() + 1))
            slopes = np.append(errors @ design - means * errors.sum() + pull, errors.sum())
            return evidence * log_losses(log_odds, y).sum() + pull @ away / 2, slopes * unit

        bounds = Bounds(np.append(lowest, -np.inf) / unit, np.append(highest, np.inf) / unit)
        start = np.append(weights, level) / unit
        found = minimize(cost, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"gtol": 1e-2}).x * unit
        weights, level = found[:-1], found[-1]
        parts = np.split(weights, np.cumsum(sizes)[:-1])
        heights = [(weight @ functions).tolist() for weight, (_, functions) in zip(parts, bases, strict=True)]
        fits.append(Curves([knots.tolist() for knots, _ in bases], heights, float(level - means @ weights)))
    return fits

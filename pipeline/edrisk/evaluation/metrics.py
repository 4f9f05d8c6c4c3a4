"""How good a set of risks is, with intervals from resampling patients.

`intercept` is calibration in the large: the shift in log-odds that the risks would need, with the slope held at 1.
A figure that the rows cannot give, such as an AUROC without events, is NaN.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from edrisk.models.auroc import auroc_of_counts

FIGURES = ("auroc", "auprc", "brier", "log_loss", "slope", "intercept")
N_RESAMPLES = 400
_SMALLEST_RISK = 1e-12
# Resamples fit their calibration on this many log-odds, each row shared between its two neighbours.
_GRID_SIZE = 128
_MOST_CELLS = 4_000_000


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


def _logistic(design: np.ndarray, offset: np.ndarray, totals: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """A logistic regression per row of `totals`, which weighs the design's rows. `moments` sums them over events."""

    def likelihood(fit: np.ndarray) -> np.ndarray:
        log_odds = fit @ design.T + offset
        # np.logaddexp gives the same, three times more slowly.
        softplus = np.maximum(log_odds, 0) + np.log(1 + np.exp(-np.abs(log_odds)))
        return (moments * fit).sum(axis=1) - (totals * softplus).sum(axis=1)

    size = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    fit = np.zeros_like(moments)
    reached, stride = likelihood(fit), np.ones((len(fit), 1))
    for _ in range(60):
        risks = expit(fit @ design.T + offset)
        curvature = ((totals * risks * (1 - risks)) @ products).reshape(-1, size, size) + 1e-9 * np.eye(size)
        step = np.linalg.solve(curvature, (moments - (totals * risks) @ design)[:, :, None])[:, :, 0]
        if np.abs(step).max() < 1e-5:
            break
        # Newton's step overshoots from far away, so it is bounded, and halved for as long as it makes the fit worse.
        tried = fit + stride * step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 3, 1)
        gained = likelihood(tried)
        is_better = (gained >= reached - 1e-9)[:, None]
        fit, stride = np.where(is_better, tried, fit), np.where(is_better, 1, stride / 2)
        reached = np.maximum(reached, gained)
    return fit


class _Tally:
    """Each patient's rows, summed once, so that a resample's figures follow from how often it drew each patient."""

    def __init__(self, y: np.ndarray, risks: np.ndarray, members: np.ndarray) -> None:
        y, risks = np.asarray(y, bool), np.asarray(risks, float)
        self._n_patients = members.max() + 1
        self._x = logit(risks.clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK))

        def by_patient(columns: np.ndarray, n_columns: int, weights: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((weights.astype(float), (columns, members)), (n_columns, self._n_patients))

        # Only a row's place among the events' risks matters to the ranking: even places lie between, odd ones on them.
        cuts = np.unique(risks[y])
        places = np.searchsorted(cuts, risks, "left") + np.searchsorted(cuts, risks, "right")
        self._cases, self._controls = (by_patient(places, 2 * len(cuts) + 1, side) for side in (y, ~y))
        losses = np.logaddexp(0, np.where(y, -self._x, self._x))
        self._sums = np.stack([np.bincount(members, each) for each in ((risks - y) ** 2, losses, y * self._x)])
        self._grid = np.linspace(self._x.min(), self._x.max() + 1e-9, _GRID_SIZE)
        beyond, below = np.modf((self._x - self._grid[0]) / (self._grid[1] - self._grid[0]))
        cell = below.astype(int).clip(max=_GRID_SIZE - 2)
        self._on_grid = by_patient(cell, _GRID_SIZE, 1 - beyond) + by_patient(cell + 1, _GRID_SIZE, beyond)

    def exact(self) -> np.ndarray:
        return self._figures(np.ones((self._n_patients, 1)), self._x, np.ones((1, len(self._x))))[:, 0]

    def resampled(self, draws: np.ndarray) -> np.ndarray:
        return self._figures(draws, self._grid, (self._on_grid @ draws).T)

    @np.errstate(divide="ignore", invalid="ignore")
    def _figures(self, draws: np.ndarray, x: np.ndarray, totals: np.ndarray) -> np.ndarray:
        cases, controls = (self._cases @ draws)[::-1], (self._controls @ draws)[::-1]
        found, false = cases.cumsum(axis=0), controls.cumsum(axis=0)
        n_cases, n_controls = found[-1], false[-1]
        auroc = auroc_of_counts(cases, controls)
        auprc = (cases * found / np.maximum(found + false, 1)).sum(axis=0) / n_cases
        squares, losses, case_log_odds = self._sums @ draws

        slope, intercept = np.full((2, len(auroc)), np.nan)
        if (has_both := np.isfinite(auroc)).any():
            moments, totals = np.column_stack([n_cases, case_log_odds])[has_both], totals[has_both]
            design = np.column_stack([np.ones(len(x)), x])
            intercept[has_both] = _logistic(design[:, :1], x, totals, moments[:, :1])[:, 0]
            if np.ptp(self._x) > 0:
                slope[has_both] = _logistic(design, np.zeros(len(x)), totals, moments)[:, 1]
        n_rows = n_cases + n_controls
        return np.stack([auroc, auprc, squares / n_rows, losses / n_rows, slope, intercept])


def figures(y: np.ndarray, risks: np.ndarray) -> dict[str, float]:
    """Each of `FIGURES`, without an interval."""
    if not len(y):
        return dict.fromkeys(FIGURES, np.nan)
    return dict(zip(FIGURES, _Tally(y, risks, np.zeros(len(y), int)).exact().tolist(), strict=True))


def _draws(n_patients: int, seed: int) -> Iterator[np.ndarray]:
    """How often each patient (a row) is in each resample (a column), a few resamples at a time."""
    random, batch = np.random.default_rng(seed), max(_MOST_CELLS // n_patients, 1)
    for done in range(0, N_RESAMPLES, batch):
        drawn = random.integers(n_patients, size=(min(batch, N_RESAMPLES - done), n_patients))
        yield np.stack([np.bincount(each, minlength=n_patients) for each in drawn], axis=1, dtype=float)


def resample(y: np.ndarray, sets: Sequence[np.ndarray], patients: np.ndarray, seed: int) -> np.ndarray:
    """Figures by set of risks, figure and resample. All sets meet the same resamples; the first is the data itself."""
    if not len(y):
        return np.full((len(sets), len(FIGURES), 1), np.nan)
    names, members = np.unique(patients, return_inverse=True)
    tallies = [_Tally(y, risks, members) for risks in sets]
    batches = [np.stack([tally.resampled(draws) for tally in tallies]) for draws in _draws(len(names), seed)]
    return np.concatenate([np.stack([tally.exact() for tally in tallies])[:, :, None], *batches], axis=2)


def _estimate(values: np.ndarray) -> Estimate:
    known = values[1:][np.isfinite(values[1:])]
    low, high = np.quantile(known, [0.025, 0.975]).tolist() if len(known) else (np.nan, np.nan)
    return Estimate(float(values[0]), low, high)


def summarise(resampled: np.ndarray) -> dict[str, Estimate]:
    """Percentile intervals from one set of `resample`, or from a difference between two."""
    return dict(zip(FIGURES, map(_estimate, resampled), strict=True))


def intervals(y: np.ndarray, risks: np.ndarray, patients: np.ndarray, seed: int = 0) -> dict[str, Estimate]:
    """Each of `FIGURES`, with its 95% interval."""
    return summarise(resample(y, [risks], patients, seed)[0])


def differences(
    y: np.ndarray, risks: np.ndarray, others: np.ndarray, patients: np.ndarray, seed: int = 0
) -> dict[str, Estimate]:
    """Each figure of `risks` less that of `others`, paired on the same resamples."""
    ours, theirs = resample(y, [risks, others], patients, seed)
    return summarise(ours - theirs)


@np.errstate(divide="ignore", invalid="ignore")
def ratios(pairs: Sequence[tuple[np.ndarray, np.ndarray]], patients: np.ndarray, seed: int = 0) -> list[Estimate]:
    """For each pair of columns, the sum of the first over the sum of the second, with its 95% interval."""
    if not len(patients):
        return [Estimate(np.nan, np.nan, np.nan)] * len(pairs)
    names, members = np.unique(patients, return_inverse=True)
    sums = np.array([[np.bincount(members, column) for column in pair] for pair in pairs])
    drawn = np.concatenate([sums.sum(axis=2, keepdims=True), *(sums @ each for each in _draws(len(names), seed))], 2)
    return [_estimate(upper / lower) for upper, lower in drawn]

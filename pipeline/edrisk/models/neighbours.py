"""k-nearest neighbours, where a neighbour is the centre of ten or more alike patients."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, logit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.screen import FEWEST_VISITS
from edrisk.models.matrix_model import MatrixModel

# Of each outcome. Beyond it the groups grow instead, so scoring costs the same however long the history.
MOST_GROUPS = 500
ROWS_AT_ONCE = 2_000
SHORTEST_REACH = 0.5
# The overall rate votes too, with this weight.
PRIOR_VOTES = 1.0


def microaggregate(points: np.ndarray, n_groups: int) -> Iterator[np.ndarray]:
    """Cut the points across their main axis, again and again, into groups of equal size."""
    if n_groups == 1:
        yield points
        return
    centred = points - points.mean(axis=0)
    axis = centred[(centred**2).sum(axis=1).argmax()]
    for _ in range(8):
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) or 1
    ordered, half = points[np.argsort(centred @ axis, kind="stable")], n_groups // 2
    cut = len(points) * half // n_groups
    yield from microaggregate(ordered[:cut], half)
    yield from microaggregate(ordered[cut:], n_groups - half)


class NearestNeighbours(MatrixModel, stored_as="knn"):
    """The k nearest group centres vote, each by its size and its nearness.

    A centre is the mean of at least ten patients with the same outcome, so that no patient's own row is stored.
    """

    fewest_patients = FEWEST_VISITS

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        order = np.random.default_rng(self.seed).permutation(len(y))
        groups: list[np.ndarray] = []
        outcomes = []
        for outcome in (0, 1):
            rows = order[y[order] == outcome]
            # One snapshot per patient, so that ten rows are ten people.
            rows = rows[np.unique(inputs.snapshots.patients[rows], return_index=True)[1]]
            n_groups = min(len(rows) // FEWEST_VISITS, MOST_GROUPS)
            groups += microaggregate(inputs.matrix[rows].astype(float), n_groups)
            outcomes += [outcome] * n_groups
        self.centres_ = pl.DataFrame(
            np.array([group.mean(axis=0) for group in groups]).astype(np.float32), orient="row"
        )
        self.sizes_, self.outcomes_ = np.array([len(group) for group in groups]), np.array(outcomes)
        self.k_ = min(len(groups), round(3 * np.sqrt(len(groups))))
        # A vote fades over this much squared distance. It is about how much that varies by chance within a group.
        self.reach_ = max(2 * float(np.sqrt(np.mean([group.var(axis=0).sum() for group in groups]))), SHORTEST_REACH)
        self.shift_ = 0.0
        self._level([self.log_odds(inputs.matrix[order[y[order] == outcome][:ROWS_AT_ONCE]]) for outcome in (0, 1)])

    def _level(self, by_outcome: list[np.ndarray]) -> None:
        """Votes blur the outcomes, which overstates a rare one. So the mean risk is moved to the prevalence."""
        prevalence = expit(self.prior_)

        def excess(shift: float) -> float:
            controls, cases = (expit(log_odds + shift).mean() for log_odds in by_outcome)
            return float((1 - prevalence) * controls + prevalence * cases - prevalence)

        self.shift_ = float(brentq(excess, -50, 50))

    @override
    def _log_odds_ratio(self, matrix: np.ndarray) -> np.ndarray:
        centres = self.centres_.to_numpy().astype(float)
        lengths, rate = (centres**2).sum(axis=1), np.average(self.outcomes_, weights=self.sizes_)
        risks = np.empty(len(matrix))
        for start in range(0, len(matrix), ROWS_AT_ONCE):
            rows = matrix[start : start + ROWS_AT_ONCE].astype(float)
            # Squared distances, less the row's own squared length, which is the same for every centre.
            distances = lengths - 2 * rows @ centres.T
            distances -= distances.min(axis=1, keepdims=True)
            # Whatever ties with the kth votes too, so that rounding cannot decide who does.
            is_near = distances <= np.partition(distances, self.k_ - 1, axis=1)[:, [self.k_ - 1]] + 1e-9
            votes = self.sizes_ * np.exp(-distances / self.reach_, where=is_near, out=np.zeros(distances.shape))
            cases = votes[:, self.outcomes_ == 1].sum(axis=1)
            risks[start : start + ROWS_AT_ONCE] = (cases + PRIOR_VOTES * rate) / (votes.sum(axis=1) + PRIOR_VOTES)
        return logit(risks) - logit(rate) + self.shift_

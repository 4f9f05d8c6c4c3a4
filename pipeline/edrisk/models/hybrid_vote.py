"""A vote of a CNN, an LSTM, k-nearest neighbours and XGBoost."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import polars as pl
from scipy.special import log_expit, logsumexp
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.models.attribution import path_contributions
from edrisk.models.boosting import ExtremeBoosting
from edrisk.models.matrix_model import MatrixModel
from edrisk.models.neighbours import NearestNeighbours
from edrisk.models.networks import Convolutional, Recurrent
from edrisk.models.protocol import RiskModel

VOTERS: dict[str, type[MatrixModel]] = {
    "cnn": Convolutional,
    "lstm": Recurrent,
    "knn": NearestNeighbours,
    "xgb": ExtremeBoosting,
}


class HybridVote(RiskModel, stored_as="hybrid_vote"):
    """The majority of `cnn`, `lstm`, `knn` and `xgb`. Their mean probability breaks a tie, and gives the log-odds.

    It follows "A Hybrid Machine Learning and Deep Learning Model for Precise Cardiovascular Disease Prediction", which
    gives no layer sizes. The networks read a table's columns in order, since its public sets have no signals. Small
    sets get SMOTE on the networks' fitting rows only, because synthetic validation rows would leak.
    """

    fewest_patients = max(voter.fewest_patients for voter in VOTERS.values())
    voters_: dict[str, MatrixModel]

    @classmethod
    def of(cls, voters: Mapping[str, RiskModel]) -> Self:
        """From models by name, fitted on the same rows with one seed. It equals a vote fitted on those rows."""
        vote = cls(voters["cnn"].seed)
        vote.voters_ = {name: voters[name] for name in VOTERS}
        return vote

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        self.voters_ = {name: voter(self.seed).fit(inputs, y) for name, voter in VOTERS.items()}
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return _of_mean_probability(self._voters_log_odds(inputs.matrix))

    @override
    def predict(self, inputs: Inputs) -> np.ndarray:
        log_odds = self._voters_log_odds(inputs.matrix)
        lead = 2 * (log_odds > 0).sum(axis=0) - len(log_odds)
        return np.where(lead == 0, _of_mean_probability(log_odds) > 0, lead > 0)

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return path_contributions(
            lambda matrix: _of_mean_probability(self._voters_log_odds(matrix)), inputs.matrix, inputs.recipe.subjects_
        )

    def _voters_log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return np.array([voter.log_odds(matrix) for voter in self.voters_.values()])


def _of_mean_probability(log_odds: np.ndarray) -> np.ndarray:
    """In logarithms, so that it stays finite however sure the voters are."""
    return logsumexp(log_expit(log_odds), axis=0) - logsumexp(log_expit(-log_odds), axis=0)

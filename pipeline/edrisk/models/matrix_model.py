"""The base of the models that are one function of one matrix."""

from abc import abstractmethod
from typing import Self

import numpy as np
import polars as pl
from scipy.special import logit
from typing_extensions import override

from edrisk.core.errors import EdriskError
from edrisk.features.inputs import Inputs
from edrisk.models.attribution import path_contributions
from edrisk.models.protocol import RiskModel
from edrisk.models.sampling import case_control_sample


class MatrixModel(RiskModel):
    """A model that learns from a bounded case-control sample. `fit` raises EdriskError if `why_not` has a reason.

    Subclasses say how far a row moves the odds, which no resampling changes.
    """

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        self._require_enough(inputs, y)
        self.prior_ = float(logit(y.mean()))
        rows, _ = case_control_sample(y, self.seed)
        if len(rows) < len(y):
            inputs, y = inputs.take(rows), y[rows]
            self._require_enough(inputs, y)
        self._fit(inputs, y)
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.log_odds(self._matrix(inputs))

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """As `decision_function`, from the model's own matrix."""
        return self._log_odds_ratio(matrix).astype(float) + self.prior_

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return path_contributions(self.log_odds, self._matrix(inputs), self._subjects(inputs))

    def _require_enough(self, inputs: Inputs, y: np.ndarray) -> None:
        if reason := self.why_not(inputs, y):
            raise EdriskError(f"The model {self.stored_as} cannot be fitted: {reason}. Leave it out of the models.")

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        """The model's own matrix, which is the recipe's unless a subclass selects or adds columns."""
        return inputs.matrix

    def _subjects(self, inputs: Inputs) -> list[str]:
        """The subject of each column of `_matrix`."""
        return inputs.recipe.subjects_

    @abstractmethod
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        """Learn from the sampled rows."""

    @abstractmethod
    def _log_odds_ratio(self, matrix: np.ndarray) -> np.ndarray:
        """The log-odds, less those of the rows that it learned from."""

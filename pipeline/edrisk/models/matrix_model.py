"""The base of the models that are one function of one matrix."""

from abc import abstractmethod
from typing import Self

import numpy as np
import polars as pl
from scipy.special import logit

from edrisk.core.errors import EdriskError
from edrisk.features.inputs import Inputs
from edrisk.models.attribution import path_contributions
from edrisk.models.protocol import RiskModel
from edrisk.models.trend import case_control_sample


class MatrixModel(RiskModel):
    """It learns from a bounded sample. Subclasses say how far a row moves the odds, which no resampling changes."""

    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        self._require_enough(inputs, y)
        self.prior_ = float(logit(y.mean()))
        rows, _ = case_control_sample(y, self.seed)
        if len(rows) < len(y):
            inputs, y = inputs.take(rows), y[rows]
            self._require_enough(inputs, y)
        self._fit(inputs, y)
        return self

    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.log_odds(self._matrix(inputs))

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return self._evidence(matrix).astype(float) + self.prior_

    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return path_contributions(self.log_odds, self._matrix(inputs), self._subjects(inputs))

    def _require_enough(self, inputs: Inputs, y: np.ndarray) -> None:
        if reason := self.why_not(inputs, y):
            raise EdriskError(f"The model {self.stored_as} cannot be fitted: {reason}. Leave it out of the models.")

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return inputs.matrix

    def _subjects(self, inputs: Inputs) -> list[str]:
        return inputs.recipe.subjects_

    @abstractmethod
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None: ...

    @abstractmethod
    def _evidence(self, matrix: np.ndarray) -> np.ndarray:
        """The log-odds, less those of the rows that it learned from."""

"""The base of the models that are one function of one matrix."""

from abc import abstractmethod
from typing import Self

import numpy as np
import polars as pl
from scipy.special import logit

from edrisk.errors import EdriskError
from edrisk.features.inputs import Inputs
from edrisk.models.attribution import path_contributions
from edrisk.models.protocol import RiskModel
from edrisk.models.registry import name_of
from edrisk.models.trend import case_control_sample


class MatrixModel(RiskModel):
    """It learns from a bounded sample, and how far each row moves the odds, so no resampling changes its level."""

    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        if reason := self.why_not(inputs, y):
            raise EdriskError(f"The model {name_of(type(self))} cannot be fitted: {reason}.")
        self.prior_ = float(logit(y.mean()))
        rows, _ = case_control_sample(y, self.seed)
        self._fit(inputs if len(rows) == len(y) else inputs.take(rows), y[rows])
        return self

    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.log_odds(self._matrix(inputs))

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return self._evidence(matrix).astype(float) + self.prior_

    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return path_contributions(self.log_odds, self._matrix(inputs), self._subjects(inputs))

    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return inputs.matrix

    def _subjects(self, inputs: Inputs) -> list[str]:
        return inputs.recipe.subjects_

    @abstractmethod
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None: ...

    @abstractmethod
    def _evidence(self, matrix: np.ndarray) -> np.ndarray:
        """The log-odds, less those of the rows that it learned from."""

"""Logistic regression on the paper's features."""

from typing import Self

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.models.protocol import RiskModel, by_subject


class Logistic(RiskModel, stored_as="lr"):
    """Ridge logistic regression on the ED paper's features, at the undersampling ratio that validation picks."""

    is_undersampled = True

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        # Imputed columns are nearly collinear, and rare events can be separated; a light ridge answers both.
        fitted = LogisticRegression(C=0.1, solver="newton-cholesky").fit(inputs.matrix.astype(float), y)
        self.weights_, self.intercept_ = fitted.coef_[0], float(fitted.intercept_[0])
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return (inputs.matrix * self.weights_).sum(axis=1) + self.intercept_

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return by_subject(inputs.matrix * self.weights_, inputs.recipe.subjects_)

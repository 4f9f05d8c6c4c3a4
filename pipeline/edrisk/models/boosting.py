"""XGBoost on the ED paper's features: a comparator in the fuzzy paper, and a voter in the hybrid one."""

import numpy as np
import polars as pl
import xgboost as xgb
from scipy.special import logit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.models.matrix_model import MatrixModel
from edrisk.models.protocol import by_subject

ROUNDS = 200
SETTINGS = {
    "objective": "binary:logistic",
    "eta": 0.03,
    "max_depth": 4,
    "subsample": 0.7,
    "colsample_bytree": 0.5,
    "lambda": 3,
}


class ExtremeBoosting(MatrixModel, stored_as="xgb"):
    """XGBoost on the ED paper's features, with shallow trees and no tuning."""

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        self.booster_ = xgb.train(SETTINGS | {"seed": self.seed}, xgb.DMatrix(inputs.matrix, y), ROUNDS)
        self.sample_prior_ = float(logit(y.mean()))

    @override
    def _log_odds_ratio(self, matrix: np.ndarray) -> np.ndarray:
        margins = self.booster_.inplace_predict(matrix, predict_type="margin")
        return margins.astype(float) - self.sample_prior_

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        by_feature = self.booster_.predict(xgb.DMatrix(inputs.matrix), pred_contribs=True)
        return by_subject(by_feature[:, :-1], inputs.recipe.subjects_)

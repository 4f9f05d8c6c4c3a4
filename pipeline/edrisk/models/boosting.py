"""XGBoost on the ED paper's features: a comparator in the fuzzy paper, and a voter in the hybrid one."""

import numpy as np
import polars as pl
import xgboost as xgb
from scipy.special import logit

from edrisk.features.inputs import Inputs
from edrisk.models.matrix_model import MatrixModel
from edrisk.models.protocol import by_subject

ROUNDS = 200


class ExtremeBoosting(MatrixModel):
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        settings = {
            "objective": "binary:logistic",
            "eta": 0.04,
            "max_depth": 4,
            "subsample": 0.7,
            "colsample_bytree": 0.3,
            "min_child_weight": 2,
            "lambda": 10,
            "max_bin": 64,
            "seed": self.seed,
        }
        self.booster_ = xgb.train(settings, xgb.QuantileDMatrix(inputs.matrix, y, max_bin=64), ROUNDS)
        self.sample_prior_ = float(logit(y.mean()))

    def _evidence(self, matrix: np.ndarray) -> np.ndarray:
        return self.booster_.inplace_predict(matrix, predict_type="margin").astype(float) - self.sample_prior_

    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        amounts = self.booster_.predict(xgb.DMatrix(inputs.matrix), pred_contribs=True)
        return by_subject(amounts[:, :-1], inputs.recipe.subjects_)

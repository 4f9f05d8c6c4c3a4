"""Boosted trees on each item's course."""

from typing import Self

import numpy as np
import polars as pl
import xgboost as xgb

from edrisk.features.inputs import Inputs
from edrisk.features.trends import TrendFeatures
from edrisk.models.protocol import RiskModel, by_subject


class TrendBoosting(RiskModel):
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        self.features_ = TrendFeatures().fit(inputs.snapshots)
        settings = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.06, "max_bin": 64, "colsample_bytree": 0.3}
        self.booster_ = xgb.train(settings, xgb.DMatrix(self.features_.transform(inputs.snapshots), y), 100)
        return self

    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.booster_.predict(xgb.DMatrix(self.features_.transform(inputs.snapshots)), output_margin=True)

    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        amounts = self.booster_.predict(xgb.DMatrix(self.features_.transform(inputs.snapshots)), pred_contribs=True)
        return by_subject(amounts[:, :-1], self.features_.features_["subject"].to_list())

"""Boosted trees on each item's course."""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
import xgboost as xgb
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.trends import TrendFeatures
from edrisk.models.protocol import RiskModel, by_subject
from edrisk.models.recent_rows import RecentRows
from edrisk.models.sampling import case_control_sample
from edrisk.snapshots.frames import Snapshots


class TrendModel(RiskModel):
    """A model of the trend features. Subclasses see only matrices."""

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        # What is remembered of an earlier fit.
        for name in [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]:
            delattr(self, name)
        rows, self.offset_ = case_control_sample(y, self.seed)
        self.features_ = self._features(inputs).fit(inputs.snapshots, y)
        matrix = np.concatenate(list(self.features_.in_batches(inputs.snapshots.take(rows))))
        self._fit(matrix, y[rows], inputs.snapshots.patients[rows])
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        if inputs.is_one_night:
            log_odds = inputs.snapshots.once((self, self.features_), lambda: self._night_log_odds(inputs))
        else:
            log_odds = np.concatenate([self._log_odds(rows) for rows in self.features_.in_batches(inputs.snapshots)])
        return log_odds.astype(float) + self.offset_

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        if inputs.is_one_night:
            by_feature = self._recent_contributions(matrix := self._night(inputs))
        else:
            by_feature = self._feature_contributions(matrix := self.features_.transform(inputs.snapshots))
        return by_subject(by_feature, *self.features_.subjects_of(inputs.snapshots, matrix))

    @cached_property
    def _recent_contributions(self) -> RecentRows:
        return RecentRows(self._feature_contributions)

    @cached_property
    def _recent_log_odds(self) -> RecentRows:
        return RecentRows(self._log_odds)

    def _night_log_odds(self, inputs: Inputs) -> np.ndarray:
        """Of a lost item it is also unknown whether it would have been measured, so the odds allow for both."""
        measured = self._recent_log_odds(self._night(inputs))
        if not (share := self.features_.usually_unmeasured(inputs.snapshots)):
            return measured
        unmeasured = self._log_odds(self.features_.transform(inputs.snapshots))
        return np.logaddexp(measured + np.log1p(-share), unmeasured + np.log(share))

    def _night(self, inputs: Inputs) -> np.ndarray:
        """The matrix of a whole night's patients, which serves both their risks and their contributions."""
        snapshots = inputs.snapshots
        return snapshots.once(self.features_, lambda: self.features_.for_one_night(snapshots).transform(snapshots))

    @override
    def for_site(self, history: Snapshots, is_new: bool) -> Self:
        model = copy(self)
        model.features_ = self.features_.for_site(history, is_new)
        return model

    def _features(self, inputs: Inputs) -> TrendFeatures:
        """The features, still to be fitted."""
        return TrendFeatures()

    @abstractmethod
    def _fit(self, matrix: np.ndarray, y: np.ndarray, patients: np.ndarray) -> None:
        """Learn from the sampled rows of the trend features."""

    @abstractmethod
    def _log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's, at the sample's prevalence. No row may depend on another."""

    @abstractmethod
    def _feature_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """A row × feature matrix of contributions to the log-odds. No row may depend on another."""


class TrendBoosting(TrendModel, stored_as="trend_xgb"):
    """XGBoost with fixed settings, which takes missing values as they are."""

    @override
    def _fit(self, matrix: np.ndarray, y: np.ndarray, patients: np.ndarray) -> None:
        settings = {
            "objective": "binary:logistic",
            "eta": 0.05,
            "max_depth": 4,
            "subsample": 0.7,
            "colsample_bytree": 0.15,
            "lambda": 10,
            "max_bin": 32,
            "seed": self.seed,
        }
        self.booster_ = xgb.train(settings, xgb.QuantileDMatrix(matrix, y, max_bin=32), 300)

    @override
    def _log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return self.booster_.inplace_predict(matrix, predict_type="margin")

    @override
    def _feature_contributions(self, matrix: np.ndarray) -> np.ndarray:
        return self.booster_.predict(xgb.DMatrix(matrix), pred_contribs=True)[:, :-1]

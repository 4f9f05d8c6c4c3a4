"""XGBoost stacked under a random forest on the paper's features, with the fuzzy memberships and without."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import polars as pl
import xgboost as xgb
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.models.attribution import path_contributions
from edrisk.models.folds import patient_folds
from edrisk.models.protocol import RiskModel, by_subject
from edrisk.models.sampling import thin_controls
from edrisk.models.trees import Forest

N_FOLDS = 5
DEPTHS = (2, 4)
MOST_ROUNDS = 150


class Stack(RiskModel):
    """XGBoost under a forest, which sees the recipe's matrix and XGBoost's log-odds.

    The forest learns from XGBoost's out-of-fold output; new rows get the mean of the folds' boosters.
    """

    fewest_patients = N_FOLDS

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        matrix, data, folds = self._folded(inputs, y)
        pairs = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(N_FOLDS)]
        curves: dict[int, Any] = {
            depth: xgb.cv(
                self._settings(depth), data, MOST_ROUNDS, folds=pairs, early_stopping_rounds=8, as_pandas=False
            )
            for depth in DEPTHS
        }
        self.depth_ = min(DEPTHS, key=lambda depth: curves[depth]["test-logloss-mean"][-1])
        self.rounds_ = len(curves[self.depth_]["test-logloss-mean"])
        return self._stack(matrix, data, folds)

    @override
    def refit(self, inputs: Inputs, y: np.ndarray) -> Self:
        model = type(self)(self.seed)
        model.depth_, model.rounds_ = self.depth_, self.rounds_
        return model._stack(*self._folded(inputs, y))

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.forest_.log_odds(self._stacked(inputs.matrix, self._first_layer(inputs)))

    @abstractmethod
    def _first_layer(self, inputs: Inputs) -> np.ndarray:
        """The matrix that XGBoost sees."""

    def _settings(self, depth: int) -> dict[str, Any]:
        return {"objective": "binary:logistic", "max_depth": depth, "eta": 0.2, "max_bin": 64, "seed": self.seed}

    def _folded(self, inputs: Inputs, y: np.ndarray) -> tuple[np.ndarray, xgb.DMatrix, np.ndarray]:
        """Of the rows to learn from: the recipe's matrix, XGBoost's with the labels and weights, and the folds."""
        rows, weights = thin_controls(inputs.snapshots, y, self.seed)
        if len(rows) < len(y):
            inputs, y = inputs.take(rows), y[rows]
        data = xgb.DMatrix(self._first_layer(inputs), y, weight=weights)
        return inputs.matrix, data, patient_folds(inputs.snapshots.patients, y, N_FOLDS, self.seed)

    def _stack(self, matrix: np.ndarray, data: xgb.DMatrix, folds: np.ndarray) -> Self:
        y, weights = data.get_label().astype(int), data.get_weight()
        out_of_fold = np.empty(len(y), dtype=np.float32)
        self.boosters_ = []
        for fold in range(N_FOLDS):
            booster = xgb.train(self._settings(self.depth_), data.slice(np.flatnonzero(folds != fold)), self.rounds_)
            out_of_fold[folds == fold] = booster.predict(data.slice(np.flatnonzero(folds == fold)), output_margin=True)
            self.boosters_.append(booster)
        self.forest_ = Forest(self.seed).fit(
            np.column_stack([matrix, out_of_fold]), y, weights if len(weights) else None
        )
        return self

    def _stacked(self, matrix: np.ndarray, first_layer: np.ndarray) -> np.ndarray:
        data = xgb.DMatrix(first_layer)
        margins = [booster.predict(data, output_margin=True) for booster in self.boosters_]
        return np.column_stack([matrix, sum(margins) / len(margins)])


class FuzzyStack(Stack, stored_as="fuzzy_xgb_rf"):
    """XGBoost on the fuzzy memberships, whose out-of-fold output joins the ED paper's features in a random forest.

    It needs at least one known indicator of fuzzy.toml.
    """

    @classmethod
    @override
    def why_not(cls, inputs: Inputs, y: np.ndarray) -> str | None:
        if not inputs.fuzzy.is_known.any():
            return "none of the fuzzy indicators is known"
        return super().why_not(inputs, y)

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        by_feature = self.forest_.feature_contributions(self._stacked(inputs.matrix, self._first_layer(inputs)))
        # B mixes all the indicators, so the first layer's part is reported as one.
        return by_subject(by_feature, [*inputs.recipe.subjects_, "fuzzy"])

    @override
    def _first_layer(self, inputs: Inputs) -> np.ndarray:
        return np.column_stack([inputs.fuzzy.memberships.reshape(len(inputs), -1), inputs.fuzzy.b]).astype(np.float32)


class PlainStack(Stack, stored_as="xgb_rf"):
    """The same stack as `fuzzy_xgb_rf`, with the ED paper's features in place of the memberships."""

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return path_contributions(
            lambda matrix: self.forest_.log_odds(self._stacked(matrix, matrix)), inputs.matrix, inputs.recipe.subjects_
        )

    @override
    def _first_layer(self, inputs: Inputs) -> np.ndarray:
        return inputs.matrix

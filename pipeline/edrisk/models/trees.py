"""Gradient boosting and the random forest, on the paper's features."""

from typing import Self

import lightgbm as lgb
import numpy as np
import polars as pl
from scipy.special import logit
from typing_extensions import override

from edrisk.features.estimator import Estimator
from edrisk.features.forests import grow_forest
from edrisk.features.inputs import Inputs
from edrisk.models.protocol import RiskModel, by_subject
from edrisk.models.sampling import thin_controls

REPEATABLE = {"max_bin": 63, "force_col_wise": True, "deterministic": True, "feature_pre_filter": False, "verbose": -1}
LOWEST_RELATIVE_RISK = 0.03
# The paper's undersampled sets have at most so many controls per case, and are learned from whole.
WIDEST_RATIO = 10


class GradientBoosting(RiskModel, stored_as="gbm"):
    """LightGBM on the ED paper's features, at the undersampling ratio that validation picks."""

    is_undersampled = True

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        settings = {
            "objective": "binary",
            "learning_rate": 0.05,
            "num_leaves": 8,
            "min_data_in_leaf": 20,
            "lambda_l2": 10,
            "feature_fraction": 0.5,
            "seed": self.seed,
        }
        rows, weights = thin_controls(inputs.snapshots, y, self.seed, WIDEST_RATIO)
        self.booster_ = lgb.train(REPEATABLE | settings, lgb.Dataset(inputs.matrix[rows], y[rows], weight=weights), 200)
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return np.asarray(self.booster_.predict(inputs.matrix, raw_score=True))

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        by_feature = np.asarray(self.booster_.predict(inputs.matrix, pred_contrib=True))
        return by_subject(by_feature[:, :-1], inputs.recipe.subjects_)


class Forest(Estimator, stored_as="forest"):
    """A probability forest: each leaf holds its share of events, shrunk towards the prevalence."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, matrix: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Grow the trees on a matrix and its labels of 0 and 1."""
        settings = {
            "boosting": "rf",
            "objective": "regression",
            "num_leaves": 128,
            "min_data_in_leaf": 15,
            "lambda_l2": 1,
            "feature_fraction_bynode": min(1, 1.5 / np.sqrt(matrix.shape[1])),
            "bagging_fraction": 0.632,
            "bagging_freq": 1,
            "seed": self.seed,
        }
        # Leaves without a case would otherwise claim risks far smaller than the data can show.
        floor = LOWEST_RELATIVE_RISK * np.average(y, weights=weights)
        data = lgb.Dataset(matrix, np.where(y, 1 - floor, floor), weight=weights)
        self.booster_ = grow_forest(REPEATABLE | settings, data, 150)
        return self

    def log_odds(self, matrix: np.ndarray) -> np.ndarray:
        """The logit of the trees' mean risk, which is always finite."""
        return _logit(np.asarray(self.booster_.predict(matrix)))

    def feature_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """A row × feature matrix: each feature's share of the change in probability, applied to that in log-odds."""
        # LightGBM sums contributions over the trees, where its forest averages them.
        shares = np.asarray(self.booster_.predict(matrix, pred_contrib=True)) / self.booster_.num_trees()
        baseline, risk = shares[:, -1], shares.sum(axis=1)
        change = risk - baseline
        scale = np.divide(_logit(risk) - _logit(baseline), change, out=np.zeros(len(risk)), where=change != 0)
        return shares[:, :-1] * scale[:, None]


def _logit(risks: np.ndarray) -> np.ndarray:
    return logit(risks.clip(1e-9, 1 - 1e-9))


class RandomForest(RiskModel, stored_as="rf"):
    """A random forest on the ED paper's features, at the natural ratio."""

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        rows, weights = thin_controls(inputs.snapshots, y, self.seed)
        self.forest_ = Forest(self.seed).fit(inputs.matrix[rows], y[rows], weights)
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.forest_.log_odds(inputs.matrix)

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return by_subject(self.forest_.feature_contributions(inputs.matrix), inputs.recipe.subjects_)

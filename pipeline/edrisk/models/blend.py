"""The clinical prior, corrected by smooth curves and two kinds of boosted trees. Nothing is tuned per site."""

from functools import cached_property

import lightgbm as lgb
import numpy as np
from scipy.special import logit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.prior import DEADLY_RISE
from edrisk.features.severities import MAY_FALL, TOTAL, Role, SeverityFeatures
from edrisk.models.additive import DEADLY_WEIGHT, fit_curves
from edrisk.models.tree_shap import TreeShap
from edrisk.models.trees import REPEATABLE
from edrisk.models.trend import TrendModel

# The prior variance of the curves' log-odds: for the model in its own right, and for the start that trees build on.
PRIOR_VARIANCE, CAUTIOUS_VARIANCE = 1.5, 0.1
# Trees need events. They get half of the weight at this many snapshots that one followed. Each of a patient's counts,
# since a finding means different things at different hours of a stay, which the curves cannot express.
CASES_FOR_HALF = 500
# Trees that take the best splits find sharp limits, and those that split at random find gradual effects.
GREEDY_TREES = {"num_iterations": 150, "learning_rate": 0.06, "num_leaves": 12}
RANDOM_TREES = {"num_iterations": 300, "learning_rate": 0.055, "num_leaves": 24, "extra_trees": True}
# These mostly repeat the last value and the mean. The trees still see them.
_NOT_CURVED = "first|lowest|highest|worst|lately|mean_6h|change"


class Blend(TrendModel, stored_as="blend"):
    """A weighted sum of the log-odds of `Curves` and two boosters. The more events, the more the boosters weigh.

    Each of the three rises with every distance from normal, and together they give a deadly value `DEADLY_WEIGHT`.
    """

    follows_prior = True
    flattest_slope = DEADLY_RISE / DEADLY_WEIGHT

    @override
    def _features(self, inputs: Inputs) -> SeverityFeatures:
        return SeverityFeatures(inputs.prior)

    @override
    def _fit(self, matrix: np.ndarray, y: np.ndarray, patients: np.ndarray) -> None:
        # A patient's several snapshots are little more evidence than one.
        independence = len(np.unique(patients[y == 1])) / y.sum()
        roles, aspects = self.features_.features_["role"].to_numpy(), self.features_.features_["aspect"]
        is_curved = (
            ~aspects.str.contains(_NOT_CURVED).to_numpy() & (self.features_.features_["subject"] != TOTAL).to_numpy()
        )
        cautious, curves = fit_curves(matrix, y, roles, is_curved, [CAUTIOUS_VARIANCE, PRIOR_VARIANCE], independence)
        deadly = cautious.only(np.isin(roles, (Role.DEADLY, Role.BASELINE)), float(logit(y.mean())))

        settings = REPEATABLE | {
            "objective": "binary",
            "monotone_constraints": np.isin(roles, MAY_FALL, invert=True).astype(int).tolist(),
            "max_bin": 31,
            "min_data_in_leaf": 50,
            "lambda_l2": 10 / independence,
            "bagging_fraction": 0.7,
            "bagging_freq": 1,
            "feature_fraction": float(np.clip(35 * len(y) / np.isfinite(matrix).sum(), 0.1, 0.25)),
        }
        data = lgb.Dataset(matrix, y, params=settings, free_raw_data=False)
        self.boosters_ = [
            lgb.train(settings | kind | {"seed": self.seed + number}, data.set_init_score(start.log_odds(matrix)))
            for number, (kind, start) in enumerate([(GREEDY_TREES, deadly), (RANDOM_TREES, cautious)])
        ]

        trees = float(y.sum() / (y.sum() + CASES_FOR_HALF))
        self.booster_weight_ = trees / 2
        self.curves_ = curves.mixed(1 - trees, cautious.mixed(0.5, deadly, 0.5), trees)
        # A distance from normal is held against a normal value, not the site's mean, so it never seems to protect.
        self.usual_effects_ = self.curves_.mean_effects(matrix) * np.isin(roles, MAY_FALL)

    @override
    def _log_odds(self, matrix: np.ndarray) -> np.ndarray:
        trees = sum(np.asarray(booster.predict(matrix, raw_score=True)) for booster in self.boosters_)
        return self.curves_.log_odds(matrix) + self.booster_weight_ * trees

    @override
    def _feature_contributions(self, matrix: np.ndarray) -> np.ndarray:
        return self.curves_.effects(matrix) - self.usual_effects_ + self.booster_weight_ * self._tree_shap(matrix)

    @cached_property
    def _tree_shap(self) -> TreeShap:
        return TreeShap(self.boosters_)

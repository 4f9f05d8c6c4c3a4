"""Lasso selection, a 1D convolutional network with a fuzzy layer, and the paper's three rules."""

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.models.folds import patient_folds
from edrisk.models.networks import N_FOLDS, Network

# The convolution and the rules need a few neighbours, and take time in proportion to them.
FEWEST_SELECTED, MOST_SELECTED = 4, 64
# The paper gives no ages. Someone is wholly young up to the first, middle-aged at the second and old from the third.
AGES = (35, 50, 65)


def lasso_selection(matrix: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The columns with a weight, in order. Too few are made up from those most correlated with the outcome."""
    matrix = matrix.astype(float)
    lasso = LassoCV(eps=0.01, alphas=30, cv=PredefinedSplit(folds), tol=1e-3, max_iter=5_000).fit(matrix, y)
    ranked = np.lexsort([-np.abs((y - y.mean()) @ matrix), -np.abs(lasso.coef_)])
    return np.sort(ranked[: np.clip(np.count_nonzero(lasso.coef_), FEWEST_SELECTED, MOST_SELECTED)])


def rule_levels(ages: np.ndarray, scores: np.ndarray) -> pl.Series:
    """The strongest of: young or a low score is low; middle-aged or a low score is low; old or a high score is high.

    OR is the maximum, and a tie is high. Where the age is unknown the score decides.
    """
    young, middle, old = (np.nan_to_num(np.interp(ages, AGES, peak)) for peak in np.eye(3))
    is_high = np.maximum(old, scores) >= np.maximum.reduce([young, middle, 1 - scores])
    return pl.Series("level", np.where(is_high, "high", "low"), pl.String)


class FuzzyCnn(Network, stored_as="fuzzy_cnn"):
    """A convolutional network with a fuzzy layer, on the columns that the Lasso selects.

    It follows "FuzzDL-HeartPredict: Heart Attack Risk Prediction using Fuzzy Logic and Deep Learning"
    (doi:10.62762/TACS.2024.794425). The paper gives no layer sizes, rules or memberships, so those are ours: a rule
    joins neighbouring columns, and a dense layer places its centre. It has one convolution, because a narrow table has
    little to pool, and keeps 4 to 64 columns, because the Lasso may keep none. It uses the same imputer as every model.
    Small sets get five networks, since a few dozen validation rows stop one at a chance epoch. The paper's three final
    rules make every old patient high and every young one low, so their level is shown in studies only.
    """

    architecture = "fuzzy_cnn"

    @override
    def selected(self, inputs: Inputs) -> list[str]:
        return [inputs.recipe.names_[column] for column in self.columns_]

    def levels(self, inputs: Inputs) -> pl.Series:
        """Low or high. For studies only: age overrules the score, so every old patient is high."""
        ages = inputs.snapshots.rows["age"].cast(pl.Float64).to_numpy()
        return rule_levels(ages, expit(self.decision_function(inputs)))

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        folds = patient_folds(inputs.snapshots.patients, y, N_FOLDS, self.seed)
        self.columns_ = lasso_selection(inputs.matrix, y, folds)
        super()._fit(inputs, y)

    @override
    def _matrix(self, inputs: Inputs) -> np.ndarray:
        return inputs.matrix[:, self.columns_]

    @override
    def _subjects(self, inputs: Inputs) -> list[str]:
        return [inputs.recipe.subjects_[column] for column in self.columns_]

"""One decision tree, the embedding paper's comparator."""

import numpy as np
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeClassifier

from edrisk.features.inputs import Inputs
from edrisk.features.screen import FEWEST_VISITS
from edrisk.models.matrix_model import MatrixModel

MOST_LEAVES = 24
# In standard deviations of the feature.
SOFTNESS = 0.25
# Each leaf counts this many more rows, at the overall rate.
PRIOR_ROWS = 5


class DecisionTree(MatrixModel):
    """Its thresholds are soft: a row near one goes partly down each side. Hard ones would give only 24 risks."""

    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        grower = DecisionTreeClassifier(
            criterion="log_loss", max_leaf_nodes=MOST_LEAVES, min_samples_leaf=FEWEST_VISITS, random_state=self.seed
        )
        tree = grower.fit(inputs.matrix, y).tree_
        self.children_ = np.column_stack([tree.children_left, tree.children_right])
        self.columns_, self.thresholds_ = tree.feature.copy(), tree.threshold.copy()
        self.rate_, sizes = float(y.mean()), tree.n_node_samples
        self.risks_ = (tree.value[:, 0, 1] * sizes + PRIOR_ROWS * self.rate_) / (sizes + PRIOR_ROWS)

    def _evidence(self, matrix: np.ndarray) -> np.ndarray:
        def risk(node: int) -> np.ndarray:
            left, right = self.children_[node]
            if left < 0:
                return np.full(len(matrix), self.risks_[node])
            share = expit((matrix[:, self.columns_[node]].astype(float) - self.thresholds_[node]) / SOFTNESS)
            return (1 - share) * risk(left) + share * risk(right)

        return logit(risk(0)) - logit(self.rate_)

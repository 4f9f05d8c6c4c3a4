"""One decision tree, the embedding paper's comparator."""

import numpy as np
from scipy.special import expit, logit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.screen import FEWEST_VISITS
from edrisk.models.matrix_model import MatrixModel

MOST_LEAVES = 24
# In standard deviations of the feature.
SOFTNESS = 0.25
# A split is given half of its effect in a node whose size would hold this many rows of the rarer outcome.
ROWS_FOR_HALF = 25


class DecisionTree(MatrixModel, stored_as="tree"):
    """A tree with soft thresholds: a row near one goes partly down each side. Hard ones would give only 24 risks."""

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        # Here, so that a night need not import it.
        from sklearn.tree import DecisionTreeClassifier

        grower = DecisionTreeClassifier(
            criterion="log_loss", max_leaf_nodes=MOST_LEAVES, min_samples_leaf=FEWEST_VISITS, random_state=self.seed
        )
        tree = grower.fit(inputs.matrix, y).tree_
        self.children_ = np.column_stack([tree.children_left, tree.children_right])
        self.columns_, self.thresholds_ = tree.feature.copy(), tree.threshold.copy()
        rates, expected = tree.value[:, 0, 1], tree.n_node_samples * min(y.mean(), 1 - y.mean())
        # Shrinking each node towards its parent takes the place of pruning, and leaves no risk of 0 or 1.
        self.risks_ = rates.copy()
        for node in np.flatnonzero(tree.children_left >= 0):
            trust, children = expected[node] / (expected[node] + ROWS_FOR_HALF), self.children_[node]
            self.risks_[children] = self.risks_[node] + trust * (rates[children] - rates[node])

    @override
    def _log_odds_ratio(self, matrix: np.ndarray) -> np.ndarray:
        def risk(node: int) -> np.ndarray:
            left, right = self.children_[node]
            if left < 0:
                return np.full(len(matrix), self.risks_[node])
            share = expit((matrix[:, self.columns_[node]].astype(float) - self.thresholds_[node]) / SOFTNESS)
            return (1 - share) * risk(left) + share * risk(right)

        return logit(risk(0)) - logit(self.risks_[0])

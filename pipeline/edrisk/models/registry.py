"""Every model's class, by its name in settings/model_names.py."""

from edrisk.models.blend import Blend
from edrisk.models.boosting import ExtremeBoosting
from edrisk.models.clinical import Clinical
from edrisk.models.decision_tree import DecisionTree
from edrisk.models.embedding_ensemble import EmbeddingEnsemble
from edrisk.models.fuzzy_cnn import FuzzyCnn
from edrisk.models.fuzzy_stack import FuzzyStack, PlainStack
from edrisk.models.hybrid_vote import HybridVote
from edrisk.models.linear import Logistic
from edrisk.models.neighbours import NearestNeighbours
from edrisk.models.networks import Convolutional, Perceptron, Recurrent
from edrisk.models.protocol import RiskModel
from edrisk.models.trees import GradientBoosting, RandomForest
from edrisk.models.trend import TrendBoosting

_CLASSES: tuple[type[RiskModel], ...] = (
    *(Clinical, Logistic, DecisionTree, NearestNeighbours, GradientBoosting, ExtremeBoosting, RandomForest),
    *(PlainStack, FuzzyStack, TrendBoosting, Blend),
    *(Perceptron, EmbeddingEnsemble, Convolutional, FuzzyCnn, Recurrent, HybridVote),
)
MODEL_CLASSES = {model.stored_as: model for model in _CLASSES}

"""Every model by name. Classes are imported on use, so that reading the settings loads no modelling library."""

from collections.abc import Iterable
from importlib.util import find_spec

from edrisk.errors import EdriskError

# The quick ones come first.
MODELS = {
    "lr": "edrisk.models.linear:Logistic",
    "tree": "edrisk.models.decision_tree:DecisionTree",
    "knn": "edrisk.models.neighbours:NearestNeighbours",
    "gbm": "edrisk.models.trees:GradientBoosting",
    "xgb": "edrisk.models.boosting:ExtremeBoosting",
    "rf": "edrisk.models.trees:RandomForest",
    "xgb_rf": "edrisk.models.fuzzy_stack:PlainStack",
    "fuzzy_xgb_rf": "edrisk.models.fuzzy_stack:FuzzyStack",
    "trend_xgb": "edrisk.models.trend:TrendBoosting",
    "blend": "edrisk.models.blend:Blend",
    "mlp": "edrisk.models.networks:Perceptron",
    "embedding_ensemble": "edrisk.models.embedding_ensemble:EmbeddingEnsemble",
    "cnn": "edrisk.models.networks:Convolutional",
    "fuzzy_cnn": "edrisk.models.fuzzy_cnn:FuzzyCnn",
    "lstm": "edrisk.models.networks:Recurrent",
    "hybrid_vote": "edrisk.models.hybrid_vote:HybridVote",
}
# What training fits unless it is told otherwise.
STANDARD = ("lr", "gbm", "rf", "fuzzy_xgb_rf", "trend_xgb", "blend")
# risk_scores has a column for each of these, so every training fits them.
PUBLISHED = ("lr", "gbm", "fuzzy_xgb_rf")
DEEP = ("mlp", "embedding_ensemble", "cnn", "fuzzy_cnn", "lstm", "hybrid_vote")
# The best under cross-validation on public data. Another model must beat it clearly on a site's own.
USUAL_CHAMPION = "blend"


def name_of(model: type) -> str:
    return next(name for name, target in MODELS.items() if target == f"{model.__module__}:{model.__name__}")


def why_unavailable(name: str) -> str | None:
    """Why this installation cannot run the model, if it cannot."""
    if name in DEEP and not all(map(find_spec, ("keras", "jax", "jaxlib"))):
        return 'it needs Keras and JAX, which are not installed. Run: pip install "edrisk[deep]"'
    return None


def require_available(names: Iterable[str], whose: str) -> None:
    for name in names:
        if reason := why_unavailable(name):
            raise EdriskError(f"{whose} has the model {name}, and {reason}")

"""The models' names, apart from their classes so that reading the settings loads no modelling library."""

from collections.abc import Iterable
from importlib.util import find_spec

from edrisk.core.errors import EdriskError

# The quick ones come first.
MODELS = (
    *("clinical", "lr", "tree", "knn", "gbm", "xgb", "rf", "xgb_rf", "fuzzy_xgb_rf", "trend_xgb", "blend"),
    *("mlp", "embedding_ensemble", "cnn", "fuzzy_cnn", "lstm", "hybrid_vote"),
)
# What training fits unless it is told otherwise.
STANDARD = ("clinical", "lr", "gbm", "rf", "fuzzy_xgb_rf", "trend_xgb", "blend")
# risk_scores has a column for each of these, so every training fits them.
PUBLISHED = ("lr", "gbm", "fuzzy_xgb_rf")
DEEP = ("mlp", "embedding_ensemble", "cnn", "fuzzy_cnn", "lstm", "hybrid_vote")
# The best under cross-validation on public data. Another model must beat it clearly on a site's own.
DEFAULT_CHAMPION = "blend"


def why_unavailable(name: str) -> str | None:
    """Why this installation cannot run the model, if it cannot."""
    if name in DEEP and not all(map(find_spec, ("keras", "jax", "jaxlib"))):
        return 'it needs Keras and JAX, which are not installed. Run: pip install "edrisk[deep]"'
    return None


def require_available(names: Iterable[str], whose: str) -> None:
    """Raises EdriskError if this installation cannot run one of the models. The message starts with `whose`."""
    for name in names:
        if reason := why_unavailable(name):
            raise EdriskError(f"{whose} has the model {name}, and {reason}")

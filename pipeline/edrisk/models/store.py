"""Opens stored model versions."""

from functools import lru_cache
from pathlib import Path

from edrisk.models.card import verified_card
from edrisk.models.registry import require_available
from edrisk.models.scorer import Scorer
from edrisk.workspace import Workspace


def load_scorer(workspace: Workspace, version: str) -> Scorer:
    verified_card(workspace, version)
    scorer = _load(workspace.models / version / "scorer")
    require_available(scorer.models, f"Version {version}")
    return scorer


# A version never changes, so one process needs to read it only once.
@lru_cache(maxsize=4)
def _load(folder: Path) -> Scorer:
    return Scorer.load(folder)

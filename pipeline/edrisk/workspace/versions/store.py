"""Opens stored model versions."""

from functools import lru_cache
from pathlib import Path

from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.models.scorer import Scorer
from edrisk.safety.ignorance import familiar_ages_of_format_1
from edrisk.schemas.profile import Profile
from edrisk.scoring.model import Adaptation, PortableModel
from edrisk.settings.model_names import require_available
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, read_card, read_evidence, verified_card
from edrisk.workspace.versions.files import SCORER


def load_scorer(workspace: Workspace, version: str) -> Scorer:
    """A version's recipe, models and calibrators. Raises EdriskError if it is damaged or needs a missing library."""
    verified_card(workspace, version)
    scorer = _load(workspace.models / version / SCORER)
    require_available(scorer.models, f"Version {version}")
    return scorer


def load_model(workspace: Workspace, version: str) -> PortableModel:
    """The part of a version that is the same at every site. Raises DamagedFile."""
    scorer, card, rules = load_scorer(workspace, version), read_card(workspace, version), workspace.rules_of(version)
    evaluator, ages = FuzzyEvaluator.load(rules), familiar_ages_of(workspace, card)
    return PortableModel(version, rules, evaluator, scorer.recipe, scorer.models, scorer.champion, card.items, ages)


def familiar_ages_of(workspace: Workspace, card: Card) -> list[str]:
    """The age groups that a version has seen enough of, in whichever format it is stored."""
    if card.familiar_ages is None:
        return familiar_ages_of_format_1(read_evidence(workspace, card.version)["baseline"])
    return card.familiar_ages


def load_adaptation(workspace: Workspace, version: str, site: str) -> Adaptation:
    """What a version knows of one of its sites. Sites that were trained together share calibrators and bands."""
    card, calibrators = read_card(workspace, version), load_scorer(workspace, version).calibrators
    own = card.sites[site]
    profile = Profile.model_validate(own.profile)
    return Adaptation(own.conventions, profile, own.landmarks, calibrators, card.bands, bool(card.provisional))


# A version never changes, so one process needs to read it only once.
@lru_cache(maxsize=4)
def _load(folder: Path) -> Scorer:
    return Scorer.load(folder)

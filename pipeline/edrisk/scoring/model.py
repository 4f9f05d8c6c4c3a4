"""A model in two parts: what can travel to another hospital, and what belongs to one site."""

from dataclasses import dataclass
from pathlib import Path

from edrisk.clean.conventions import Conventions
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.prior_rules import PRIORS
from edrisk.features.recipe import Recipe
from edrisk.models.calibration import Calibrator
from edrisk.models.protocol import RiskModel
from edrisk.models.scorer import Scorer
from edrisk.schemas.profile import ItemName, Profile
from edrisk.settings.config import BandCuts


@dataclass(frozen=True)
class Adaptation:
    """What a model knows of one site. Each field can be learned again elsewhere, with no model refitted."""

    conventions: Conventions
    profile: Profile
    # Those that gave this site training snapshots.
    landmarks: list[str]
    # By model's name.
    calibrators: dict[str, Calibrator]
    bands: BandCuts
    # Whether the site had too few events to test the model on.
    is_provisional: bool = False


@dataclass(frozen=True)
class PortableModel:
    """Everything that turns a chart into uncalibrated log-odds, whichever hospital wrote it."""

    version: str
    # The folder of rules through which rows must be cleaned for it.
    rules: Path
    evaluator: FuzzyEvaluator
    recipe: Recipe
    models: dict[str, RiskModel]
    champion: str
    items: dict[str, ItemName]
    familiar_ages: list[str]

    @property
    def follows_prior(self) -> bool:
        """Whether the champion keeps the prior's rules. A `blend` of release 0.1.0 was fitted without one."""
        return self.models[self.champion].follows_prior and (self.rules / PRIORS).exists()

    def calibrated_for(self, adaptation: Adaptation) -> Scorer:
        """The scorer that gives this site's risks."""
        return Scorer(self.recipe, self.models, adaptation.calibrators, {}, self.champion)

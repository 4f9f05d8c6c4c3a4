"""A model version's card: what it was trained on, what its risks mean, and how it did."""

import tomllib
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from edrisk.clean.conventions import Conventions
from edrisk.core import resources
from edrisk.core.damage import damaged, require_present
from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_as, read_json
from edrisk.schemas.profile import ItemName
from edrisk.settings.base import format_duration
from edrisk.settings.config import BandCuts, Outcome, Training
from edrisk.settings.model_names import PUBLISHED
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums
from edrisk.workspace.versions.files import CARD, EVIDENCE, RULES, SCORER_INDEX

# These are in force as the workspace has them, whichever model scores.
_WORKSPACE_RULES = {"red_flags.toml"}
_RULES_OF_THE_FIRST_RELEASE = ("events.toml", "fuzzy.toml", "items.toml", "synonyms.csv", "terms.toml", "values.toml")


class SiteCard(BaseModel):
    """What a version learned of one of its sites."""

    conventions: Conventions = Field(validation_alias=AliasChoices("conventions", "habits"))
    # The landmarks that gave this site training snapshots.
    landmarks: list[str]
    # What is usual at this site. The night's gates take their bounds from it.
    profile: dict[str, Any]
    # The site's settings in training that shape its cohort and values, where they were not the defaults.
    settings: dict[str, Any] = Field(default_factory=dict)


class Comparison(BaseModel):
    """A candidate against `version`, the model in service when it was evaluated."""

    version: str
    verdict: str
    # Whether promotion = "auto" may act on it.
    passes: bool = False
    n_patients: int = 0
    n_cases: int = 0
    # The candidate's, and the other's.
    log_losses: tuple[float, float] | None = None
    # The candidate's log-loss less the other's, as a share of the other's, and its 95% interval.
    change: tuple[float, float, float] | None = None


class Provisional(BaseModel):
    """What a model rests on whose history had too few events to hold any patient out."""

    n_patients: int
    n_cases: int
    # What the mean risk of the history's landmarks was set to.
    mean_risk: float
    # Whether events were absent, or too rare to be believed.
    is_level_a_guess: bool
    # Of the champion's risks at those landmarks. They stand in for test figures in the night's scoring gate.
    log_odds_mean: float
    log_odds_deviation: float
    # The share that has the commonest risk.
    tied_share: float


class History(BaseModel):
    """Lets a validation recognise a history that the model has learned from, in whichever workspace it lies."""

    # By the digest of a run of arrivals, from which no visit can be read back: how many days later learning ended.
    days_left: dict[str, int] = Field(default_factory=dict)


class Card(BaseModel):
    """The content of a version's model.json. `as_of` is its training's, after which it knows nothing.

    An imported version has no `sites`, and scores nobody until a validation has adapted it to one.
    """

    version: str
    created_at: datetime
    as_of: datetime
    is_synthetic: bool
    outcome: Outcome
    training: Training
    sites: dict[str, SiteCard]
    items: dict[str, ItemName]
    champion: str
    # The lowest risk of each band.
    bands: BandCuts
    # The age groups that the model has seen enough of to call a patient low. Cards of format 1 lack this.
    familiar_ages: list[str] | None = None
    # The latest arrival that the stored models or their calibrators learned from.
    learned_through: datetime
    histories: list[History] = Field(default_factory=list)
    # By item, the 2nd, 50th and 98th percentile of the values that the models learned from.
    ranges: dict[str, tuple[float, float, float]] = Field(default_factory=dict)
    # The version that a validation adapted into this one, and by site the versions that go on scoring the other sites.
    adapted_from: str | None = None
    other_sites: dict[str, str] = Field(default_factory=dict)
    # Per model, figures on the test period, taken before the refit. A provisional model has none.
    test: dict[str, dict[str, float | None]]
    provisional: Provisional | None = None
    # Why the model may not be promoted; empty for a sound one.
    faults: list[str]
    # What a person should look into first. These stop an automatic promotion only.
    warnings: list[str] = Field(default_factory=list)
    comparison: Comparison | None = None
    # The training run, whose record holds every setting.
    run_id: str | None = None
    # Stated here, so that losing the checksums does not end their check. Release 0.1.0 stored none.
    has_checksums: bool = False
    data_fingerprint: str
    libraries: dict[str, str]

    def tested(self, figure: str) -> float | None:
        """One of the champion's figures on the test period, or None where there was no test."""
        return self.test[self.champion][figure] if self.test else None

    @property
    def scorers(self) -> dict[str, str]:
        """By site, the version that scores it while this one is in service."""
        return self.other_sites | dict.fromkeys(self.sites, self.version)

    @property
    def published_models(self) -> tuple[str, ...]:
        """The papers' models whose columns of risk_scores this version fills."""
        return tuple(name for name in PUBLISHED if name in self.test)


def versions(workspace: Workspace) -> list[str]:
    """The names of the stored versions, oldest first."""
    return sorted(path.parent.name for path in workspace.models.glob(f"[!.]*/{CARD}"))


def read_card(workspace: Workspace, version: str) -> Card:
    """A version's card, which callers share and must not change.

    Raises EdriskError if there is no such version or the card is damaged. Only the card itself is verified. Whoever
    uses the model calls `verified_card`.
    """
    if version not in (folder.name for folder in workspace.models.glob("[!.]*/")):
        raise EdriskError(f"There is no model {version!r} in {workspace.models}. `edrisk models` lists the versions.")
    folder = workspace.models / version
    require_present(folder / CARD)
    card = _parse_card(folder / CARD, (folder / CARD).read_bytes())
    if card.has_checksums or checksums.are_recorded(folder):
        checksums.verify(folder, only=CARD)
    if card.version != version:
        raise damaged(folder / CARD, "names another version than its folder does")
    return card


@lru_cache(maxsize=8)
def _parse_card(path: Path, _content: bytes) -> Card:
    return read_as(path, Card)


def verified_card(workspace: Workspace, version: str) -> Card:
    """The card of a model whose every file is as it was stored, as far as that can be told without loading it."""
    card, folder = read_card(workspace, version), workspace.models / version
    if checksums.are_recorded(folder):
        checksums.verify(folder)
        return card
    for path in (folder / EVIDENCE, folder / SCORER_INDEX):
        require_present(path)
        read_json(path)
    for path in (folder / RULES / name for name in _RULES_OF_THE_FIRST_RELEASE):
        require_present(path)
        if not _rule_content(path):
            raise damaged(path)
    return card


def read_evidence(workspace: Workspace, version: str) -> dict[str, Any]:
    """The aggregates that the version's evaluation stored. Raises DamagedFile or OSError."""
    return read_json(workspace.models / version / EVIDENCE)


def change_of_meaning(old: Outcome, new: Outcome, old_rules: Path, new_rules: Path) -> str | None:
    """Why two models' risks are not of the same thing, if they are not."""
    if old.horizon != new.horizon:
        return f"the horizon changed from {format_duration(old.horizon)} to {format_duration(new.horizon)}"
    if "events.toml" in changed_rules(old_rules, new_rules):
        return "the event rules in rules/events.toml changed"
    return None


def changed_rules(folder: Path, other: Path) -> list[str]:
    """A model's rule files that say something else in one folder than in the other. Comments and layout say nothing."""

    def is_changed(one: Path, two: Path) -> bool:
        if not (one.is_file() and two.is_file()):
            return one.is_file() != two.is_file()
        return one.read_bytes() != two.read_bytes() and _rule_content(one) != _rule_content(two)

    names = sorted({path.name for path in resources.RULES.iterdir()} - _WORKSPACE_RULES)
    return [name for name in names if is_changed(folder / name, other / name)]


def _rule_content(path: Path) -> object:
    """None for a file that cannot be parsed."""
    status = path.stat()
    return _parse_rules(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=32)
def _parse_rules(path: Path, _state: tuple[int, ...]) -> object:
    with suppress(ValueError, EdriskError):
        if path.suffix == ".toml":
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
        # Here, because it loads the text rules' libraries, which listing the models does not need.
        from edrisk.text.synonyms import read_synonyms

        return read_synonyms(path)
    return None

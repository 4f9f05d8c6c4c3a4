"""A model version's card: what it was trained on, what its risks mean, and how it did."""

import tomllib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from edrisk.clean.habits import Habits
from edrisk.errors import EdriskError
from edrisk.settings.base import format_duration
from edrisk.settings.config import BandCuts, Outcome, Training
from edrisk.storage import read_json
from edrisk.workspace import Workspace

CARD = "model.json"


class SiteCard(BaseModel):
    habits: Habits
    # The landmarks that gave this site training snapshots.
    landmarks: list[str]
    # What is usual at this site. The night's gates take their bounds from it.
    profile: dict[str, Any]
    # The site's settings in training that shape its cohort and values, where they were not the defaults.
    settings: dict[str, Any] = Field(default_factory=dict)


class ItemName(BaseModel):
    name: str
    unit: str | None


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


class Card(BaseModel):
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
    # Per model, figures on the test period, taken before the refit.
    test: dict[str, dict[str, float | None]]
    # Why the model may not be promoted; empty for a sound one.
    faults: list[str]
    # What a person should look into first. These stop an automatic promotion only.
    warnings: list[str] = Field(default_factory=list)
    comparison: Comparison | None = None
    # The training run, whose record holds every setting.
    run_id: str | None = None
    data_fingerprint: str
    libraries: dict[str, str]


def versions(workspace: Workspace) -> list[str]:
    """Oldest first."""
    return sorted(path.parent.name for path in workspace.models.glob(f"[!.]*/{CARD}"))


def read_card(workspace: Workspace, version: str) -> Card:
    if version not in versions(workspace):
        raise EdriskError(f"There is no model {version!r} in {workspace.models}. `edrisk models` lists the versions.")
    path = workspace.models / version / CARD
    try:
        return Card.model_validate(read_json(path))
    except (ValidationError, KeyError):
        raise EdriskError(f"{path} is damaged. Restore it from a backup.") from None


def change_of_meaning(old: Outcome, new: Outcome, old_rules: Path, new_rules: Path) -> str | None:
    """Why two models' risks are not of the same thing, if they are not."""
    if old.horizon != new.horizon:
        return f"the horizon changed from {format_duration(old.horizon)} to {format_duration(new.horizon)}"
    if "events.toml" in changed_rules(old_rules, new_rules):
        return "the event rules in rules/events.toml changed"
    return None


def changed_rules(folder: Path, other: Path) -> list[str]:
    """The rule files that differ between two full sets, in more than their comments and layout."""

    def content(path: Path) -> object:
        raw = path.read_bytes() if path.is_file() else b""
        with suppress(ValueError):
            if path.suffix == ".toml":
                return tomllib.loads(raw.decode("utf-8-sig"))
        return raw.splitlines()

    names = sorted({path.name for path in (*folder.iterdir(), *other.iterdir())})
    return [name for name in names if content(folder / name) != content(other / name)]

"""A model version's card: what it was trained on, what its risks mean, and how it did."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from edrisk.clean.habits import Habits
from edrisk.errors import EdriskError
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


class ItemName(BaseModel):
    name: str
    unit: str | None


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
    # The latest arrival that the stored models learned from.
    learned_through: datetime
    # Per model, figures on the test period, taken before the refit.
    test: dict[str, dict[str, float]]
    # Why the model may not be promoted; empty for a sound one.
    faults: list[str]
    data_fingerprint: str
    libraries: dict[str, str]


def versions(workspace: Workspace) -> list[str]:
    """Oldest first."""
    return sorted(path.parent.name for path in workspace.models.glob(f"[!.]*/{CARD}"))


def read_card(workspace: Workspace, version: str) -> Card:
    if version not in versions(workspace):
        raise EdriskError(f"There is no model {version!r} in {workspace.models}. `edrisk models` lists the versions.")
    return Card.model_validate(read_json(workspace.models / version / CARD))

"""The append-only log of which model is in service."""

import getpass
import logging
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from edrisk.core.errors import EdriskError
from edrisk.core.storage import FORMAT_VERSION, FormatVersion, atomically
from edrisk.runtime import clock
from edrisk.settings.model_names import require_available
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums, provenance
from edrisk.workspace.versions.card import Card, read_card, verified_card, versions

log = logging.getLogger("edrisk")
FOREIGN = "trained elsewhere"
_FIRST = "The first sound model."
_IN_PLACE_OF_FOREIGN = "The model in service was trained elsewhere, and cannot score here."


class Entry(BaseModel):
    """One decision in the log. `version` is the model that was promoted, or the one that a rollback withdrew."""

    format_version: FormatVersion = FORMAT_VERSION
    action: Literal["promote", "rollback"]
    version: str
    at: datetime
    by: str
    reason: str


def _path(workspace: Workspace) -> Path:
    return workspace.models / "promotions.jsonl"


def lock(workspace: Workspace) -> FileLock:
    """The lock to hold while a decision about promotion is made and recorded. Its holder may take it again."""
    return FileLock(workspace.models / ".promotions.lock", is_singleton=True)


def entries(workspace: Workspace) -> list[Entry]:
    """Every decision, oldest first. Raises EdriskError if the log is damaged."""
    path = _path(workspace)
    try:
        return [Entry.model_validate_json(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    except ValidationError as error:
        raise EdriskError(f"{path} cannot be read: {error.errors()[0]['msg']}") from None


def in_service(workspace: Workspace) -> list[str]:
    """The promoted versions that no rollback withdrew, the current one last."""
    standing: list[str] = []
    for entry in entries(workspace):
        standing = [version for version in standing if version != entry.version]
        if entry.action == "promote":
            standing.append(entry.version)
    return standing


def pinned(workspace: Workspace, as_of: datetime, timezone: str) -> str:
    """The most recently promoted model among those whose training as-of is not after `as_of`."""
    standing = in_service(workspace)
    if not standing:
        remedy = (
            "`edrisk models` shows why none was promoted"
            if versions(workspace)
            else ("Run `edrisk train`, or the edrisk_train DAG, first")
        )
        raise EdriskError(f"No model is in service yet. {remedy}.")
    # Newest first and no further than needed, so that losing a replaced model stops no night.
    trained = []
    for version in reversed(standing):
        card = read_card(workspace, version)
        trained.append(card.as_of)
        if card.as_of <= as_of:
            require_available(card.training.models, f"Version {version}")
            return version
    raise EdriskError(
        f"Every promoted model was trained after this run's as-of, {clock.show(as_of, timezone)}, and would know "
        f"its future; the earliest has the as-of {clock.show(min(trained), timezone)}. "
        "Run with a later --as-of, or train with an earlier one and promote that model."
    )


def shadow(workspace: Workspace, as_of: datetime, current: str) -> str | None:
    """The newest sound model that came after `current` and still waits for a decision."""
    decided = {entry.version for entry in entries(workspace)}
    newer = [version for version in versions(workspace) if version > current]
    cards = (read_card(workspace, version) for version in reversed(newer) if version not in decided)
    try:
        sound = (card for card in cards if not card.faults and card.as_of <= as_of)
        return next((card.version for card in sound if provenance.is_own(workspace, card)), None)
    except (EdriskError, OSError) as error:
        log.warning("No model is scored in the shadow, and the night goes on. %s", error)
        return None


def statuses(workspace: Workspace) -> dict[str, str]:
    """Each version's standing, oldest first."""
    standing, decided = in_service(workspace), {entry.version for entry in entries(workspace)}
    waiting = shadow(workspace, datetime.max.replace(tzinfo=UTC), standing[-1] if standing else "")

    def status(version: str) -> str:
        if is_foreign(workspace, version):
            return FOREIGN
        if version in standing:
            return "current" if version == standing[-1] else "replaced"
        if version in decided:
            return "rolled back"
        try:
            if read_card(workspace, version).faults:
                return "unsound"
        except EdriskError:
            return "unreadable"
        return "waiting" if version == waiting else "not promoted"

    return {version: status(version) for version in versions(workspace)}


def automatic_reason(workspace: Workspace, card: Card) -> str | None:
    """Why a new model is promoted without a person, if it is. Call this under the lock."""
    standing, comparison = in_service(workspace), card.comparison
    if card.faults or card.provisional or card.version in (entry.version for entry in entries(workspace)):
        return None
    if card.adapted_from and card.warnings:
        return None
    if not standing:
        return _FIRST
    if is_foreign(workspace, standing[-1]):
        return _IN_PLACE_OF_FOREIGN
    # A comparison says nothing of a model that was promoted since.
    if comparison and comparison.passes and comparison.version == standing[-1]:
        is_automatic = card.training.promotion == "auto" and not card.warnings
        serves_every_site = read_card(workspace, standing[-1]).scorers.keys() <= card.scorers.keys()
        return comparison.verdict if is_automatic and serves_every_site else None
    return None


def approval(workspace: Workspace, card: Card) -> Entry | None:
    """The latest promotion of the version that a person decided on."""
    # A service account may be called edrisk too, so the name alone does not tell.
    automatic = (_FIRST, _IN_PLACE_OF_FOREIGN, card.comparison and card.comparison.verdict)
    promoted = (each for each in entries(workspace)[::-1] if each.version == card.version and each.action == "promote")
    return next((each for each in promoted if each.by != "edrisk" or each.reason not in automatic), None)


def is_foreign(workspace: Workspace, version: str) -> bool:
    """Whether nothing shows that the version was trained here. False if its card cannot be read."""
    try:
        return not provenance.is_registered(workspace, version) and not provenance.is_own(
            workspace, read_card(workspace, version)
        )
    except EdriskError:
        return False


def usable_card(workspace: Workspace, version: str) -> Card:
    """The card of a model that may score this workspace's patients: it is undamaged, and was trained here."""
    card = verified_card(workspace, version)
    provenance.require_own(workspace, card)
    if not checksums.are_recorded(workspace.models / version):
        # Here, because it loads the models' libraries.
        from edrisk.workspace.versions.reproduction import require_reproducible

        require_reproducible(workspace, version)
    return card


def claim(workspace: Workspace, version: str, reason: str, by: str | None = None) -> bool:
    """Take a person's word that a model was trained on this hospital's data. False if that was known already."""
    card = verified_card(workspace, version)
    if not card.sites:
        raise EdriskError(f"Model {version} was imported, and knows no site. Run `edrisk validate {version}`.")
    if provenance.is_own(workspace, card):
        return False
    provenance.register(workspace, version, reason, by or login())
    return True


def promote(workspace: Workspace, version: str, reason: str, by: str | None = None) -> None:
    """Put a version in service. Raises EdriskError if it is damaged, unsound or was trained elsewhere."""
    card = usable_card(workspace, version)
    if card.faults:
        raise EdriskError(f"Model {version} cannot be promoted: {' '.join(card.faults)}")
    with lock(workspace):
        _append(workspace, "promote", version, reason, by)


def rollback(workspace: Workspace, reason: str, by: str | None = None) -> str:
    """Withdraw the current model, and return the one that takes its place."""
    with lock(workspace):
        standing = in_service(workspace)
        if len(standing) < 2:
            raise EdriskError("There is no earlier promoted model to roll back to.")
        usable_card(workspace, standing[-2])
        _append(workspace, "rollback", standing[-1], reason, by)
    return standing[-2]


def login() -> str:
    """The name of this process's user, to record with a decision."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return f"user {os.getuid()}"


def _append(
    workspace: Workspace, action: Literal["promote", "rollback"], version: str, reason: str, by: str | None
) -> None:
    entry = Entry(action=action, version=version, at=clock.now(), by=by or login(), reason=reason)
    path = _path(workspace)
    # Rewritten and renamed, since an append that a crash cuts short would leave half a line.
    with atomically(path) as draft:
        draft.write_bytes((path.read_bytes() if path.exists() else b"") + entry.model_dump_json().encode() + b"\n")

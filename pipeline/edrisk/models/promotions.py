"""The append-only log of which model is in service."""

import getpass
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from edrisk import clock
from edrisk.errors import EdriskError
from edrisk.models.card import read_card, versions
from edrisk.storage import FORMAT_VERSION, FormatVersion, atomically
from edrisk.workspace import Workspace


class Entry(BaseModel):
    """`version` is the model that was promoted, or the one that a rollback withdrew."""

    format_version: FormatVersion = FORMAT_VERSION
    action: Literal["promote", "rollback"]
    version: str
    at: datetime
    by: str
    reason: str


def _log(workspace: Workspace) -> Path:
    return workspace.models / "promotions.jsonl"


def lock(workspace: Workspace) -> FileLock:
    """Held while a decision about promotion is made and recorded."""
    return FileLock(workspace.models / ".promotions.lock", is_singleton=True)


def entries(workspace: Workspace) -> list[Entry]:
    log = _log(workspace)
    try:
        return [Entry.model_validate_json(line) for line in log.read_bytes().splitlines()] if log.exists() else []
    except ValidationError as error:
        raise EdriskError(f"{log} cannot be read: {error.errors()[0]['msg']}") from None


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
    trained = {version: read_card(workspace, version).as_of for version in in_service(workspace)}
    if not trained:
        remedy = (
            "`edrisk models` shows why none was promoted"
            if versions(workspace)
            else ("Run `edrisk train`, or the edrisk_train DAG, first")
        )
        raise EdriskError(f"No model is in service yet. {remedy}.")
    usable = [version for version, moment in trained.items() if moment <= as_of]
    if not usable:
        raise EdriskError(
            f"Every promoted model was trained after this run's as-of, {clock.show(as_of, timezone)}, and would know "
            f"its future; the earliest has the as-of {clock.show(min(trained.values()), timezone)}. "
            "Run with a later --as-of, or train with an earlier one and promote that model."
        )
    return usable[-1]


def shadow(workspace: Workspace, as_of: datetime, current: str) -> str | None:
    """The newest sound model that came after `current` and still waits for a decision."""
    decided = {entry.version for entry in entries(workspace)}
    newer = versions(workspace)[versions(workspace).index(current) + 1 :]
    cards = (read_card(workspace, version) for version in reversed(newer) if version not in decided)
    return next((card.version for card in cards if not card.faults and card.as_of <= as_of), None)


def promote(workspace: Workspace, version: str, reason: str, by: str | None = None) -> None:
    card = read_card(workspace, version)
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
        _append(workspace, "rollback", standing[-1], reason, by)
    return standing[-2]


def _append(
    workspace: Workspace, action: Literal["promote", "rollback"], version: str, reason: str, by: str | None
) -> None:
    entry = Entry(action=action, version=version, at=clock.now(), by=by or getpass.getuser(), reason=reason)
    log = _log(workspace)
    # Rewritten and renamed, since an append that a crash cuts short would leave half a line.
    with atomically(log) as draft:
        draft.write_bytes((log.read_bytes() if log.exists() else b"") + entry.model_dump_json().encode() + b"\n")

"""Tells a workspace's own models from those that were trained at another hospital and copied in.

All the evidence lies outside models/, so that it does not travel with a copy of that folder. None of it names a path
or a source, so that the workspace and its source can move.
"""

import logging
from contextlib import suppress
from pathlib import Path

from edrisk.core import damage, redaction
from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json, write_json
from edrisk.runtime import clock
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, read_card, versions

log = logging.getLogger("edrisk")
_CLAIM = (
    " If it was trained on this hospital's data and only models/ was restored, record that: "
    "edrisk models claim {} --reason TEXT"
)


def _entry(workspace: Workspace, version: str) -> Path:
    return workspace.root / "provenance" / f"{version}.json"


def register(workspace: Workspace, version: str, reason: str, by: str = "edrisk") -> None:
    """Record that the model was trained here. The entry outlives the runs' records."""
    write_json(_entry(workspace, version), {"at": clock.now().isoformat(), "by": by, "reason": reason})


def is_registered(workspace: Workspace, version: str) -> bool:
    """Whether provenance/ has an entry for the version."""
    return _entry(workspace, version).exists()


def is_own(workspace: Workspace, card: Card) -> bool:
    """Whether an entry, or any other trace in the workspace, shows that the model was trained here."""
    return is_registered(workspace, card.version) or _trace_of(workspace, card) is not None


def require_own(workspace: Workspace, card: Card) -> None:
    """Raise EdriskError unless the model was trained here. One that is known only by a trace gets its entry."""
    if not _register_if_own(workspace, card):
        raise EdriskError(
            f"Model {card.version} was not trained in this workspace, as far as its records show. Another hospital's "
            "model can give wrong risks here, even for a site of the same name. Judge it on this hospital's history "
            f"with `edrisk validate {card.version}`, which stores an adapted version, or run `edrisk train`."
            + (_CLAIM.format(card.version) if card.sites else "")
        )


def register_own_models(workspace: Workspace) -> None:
    """Give an entry to each model that is known only by a trace.

    Call this before deleting records, which may be all that shows where a model was trained.
    """
    for version in versions(workspace):
        if not is_registered(workspace, version):
            with suppress(EdriskError):
                _register_if_own(workspace, read_card(workspace, version))


def _register_if_own(workspace: Workspace, card: Card) -> bool:
    if is_registered(workspace, card.version):
        return True
    if trace := _trace_of(workspace, card):
        try:
            register(workspace, card.version, trace)
        except OSError as error:
            log.warning("Model %s could not be entered in provenance/. %s", card.version, redaction.describe(error))
    return trace is not None


def _trace_of(workspace: Workspace, card: Card) -> str | None:
    """What shows that a model without an entry, as release 0.1.0 left them, belongs here. The cheapest comes first."""
    if not card.sites:
        return None
    if card.run_id and (workspace.runs / card.run_id).exists():
        return "The record of its training is here."
    if (workspace.reports / "models" / f"{card.version}.html").exists():
        return "Its report was written here."
    for path in sorted(workspace.runs.glob("*/run.json"), reverse=True):
        with suppress(EdriskError, OSError):
            record = read_json(path)
            if card.version in (record.get("model_version"), record.get("shadow_version")):
                return f"Run {path.parent.name} used it."
    for path in sorted(workspace.risk_scores.glob("*/*.parquet"), reverse=True):
        with suppress(EdriskError):
            if card.version in damage.read_parquet(path, ["model_version"])["model_version"]:
                return f"It scored {path.name}."
    if card.comparison and card.comparison.version < card.version:
        with suppress(EdriskError):
            predecessor = card.comparison.version
            if is_registered(workspace, predecessor) or _trace_of(workspace, read_card(workspace, predecessor)):
                return f"It was trained while {predecessor} was in service here."
    return None

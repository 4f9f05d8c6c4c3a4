"""edrisk models."""

import logging
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.output import print_table
from edrisk.reports.model import refresh_model_reports
from edrisk.runner.refresh import refresh
from edrisk.runtime import clock
from edrisk.settings.base import format_duration
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import change_of_meaning, changed_rules, read_card, versions

log = logging.getLogger("edrisk")
NO_REASON = "No reason was given."


def models(folder: Path, action: str | None, version: str | None, reason: str | None, by: str | None) -> None:
    """List the versions, or promote, roll back or claim one and bring the reports up to date."""
    workspace = Workspace(folder)
    settings = workspace.settings()
    if action is None:
        _list(workspace, settings)
        return
    if action != "rollback" and not version:
        raise EdriskError(f"Name the version to {action}: edrisk models {action} VERSION. `edrisk models` lists them.")
    if action == "rollback" and version:
        raise EdriskError("A rollback withdraws the current model and takes no version. To choose one, promote it.")
    keep_files_private()
    reason, by = (reason or "").strip() or NO_REASON, (by or "").strip()
    if action == "claim" and version:
        _claim(workspace, version, reason, by)
        return
    with promotions.lock(workspace):
        previous = next(reversed(promotions.in_service(workspace)), None)
        if version and version == previous:
            card = promotions.usable_card(workspace, version)
            if reason == NO_REASON or promotions.approval(workspace, card):
                print(f"Model {version} is already the current one.")
                return
        if version:
            promotions.promote(workspace, version, reason, by)
        else:
            version = promotions.rollback(workspace, reason, by)
    if version == previous:
        print(f"Model {version} went into service automatically, and is now on record as approved.")
    else:
        print(f"Model {version} is now the current one{f', in place of {previous}' if previous else ''}.")
    # A damaged model is one reason for a rollback, and must not make a decision that stands look failed.
    try:
        _warn_of_consequences(workspace, settings, version, previous)
    except (EdriskError, OSError) as error:
        log.warning("%s", error)
    refresh_model_reports(workspace)
    refresh(workspace)


def export(folder: Path, version: str | None, target: Path | None) -> None:
    """Write a version to a file that may leave the hospital."""
    if not (version and target):
        raise EdriskError("Name the version and the file to write: edrisk models export VERSION FILE")
    workspace = Workspace(folder)
    workspace.settings()
    if target.exists():
        raise EdriskError(f"{target} exists already. Name a new file.")
    # Here, because it loads the models' libraries.
    from edrisk.workspace.versions.exchange import export_model

    export_model(workspace, version, target)
    print(f"Model {version} is in {target}, with its rules. The other hospital runs `edrisk models import FILE`.")


def import_file(folder: Path, source: str | None) -> None:
    """Store an exported model, which scores nobody until it is validated."""
    if not source:
        raise EdriskError("Name the file that `edrisk models export` wrote: edrisk models import FILE")
    workspace = Workspace(folder)
    workspace.settings()
    keep_files_private()
    from edrisk.workspace.versions.exchange import import_model

    card, is_new = import_model(workspace, Path(source))
    print(f"Model {card.version} is {'imported' if is_new else 'here already'}.")
    refresh_model_reports(workspace)
    for fault in card.faults:
        log.warning("It was unsound where it was trained. %s", fault)
    if not card.sites:
        for warning in card.warnings:
            log.warning("%s", warning)
        command = f"edrisk validate -w {shlex.quote(str(folder))} {card.version}"
        print(f"It scores nobody until it is judged and adapted here: {command}")


def _claim(workspace: Workspace, version: str, reason: str, by: str) -> None:
    if reason == NO_REASON:
        raise EdriskError("A claim needs a reason. Add --reason TEXT, saying where the model was restored from.")
    is_new = promotions.claim(workspace, version, reason, by)
    print(f"Model {version} is {'now' if is_new else 'already'} on record as trained in this workspace.")
    refresh_model_reports(workspace)
    refresh(workspace)


def _warn_of_consequences(workspace: Workspace, settings: Settings, version: str, previous: str | None) -> None:
    card = read_card(workspace, version)
    for warning in card.warnings:
        log.warning("%s", warning)
    if previous:
        old = read_card(workspace, previous)
        rules = map(workspace.rules_of, (previous, version))
        if change := change_of_meaning(old.outcome, card.outcome, *rules):
            log.warning("Risks from now on mean something else than before, because %s.", change)
    for site in settings.sources.keys() - card.scorers.keys():
        log.warning("This model was not trained on the site %r, whose nights will stop.", site)


def _list(workspace: Workspace, settings: Settings) -> None:
    if (standing := promotions.in_service(workspace)) and standing[-1] not in versions(workspace):
        log.warning("The current model %s is gone, so nights stop. Restore it, or promote another.", standing[-1])
    if not versions(workspace):
        print("There is no model yet. Run `edrisk train`.")
        return
    statuses = promotions.statuses(workspace)
    cards = [read_card(workspace, version) for version, status in statuses.items() if status != "unreadable"]
    rows = [
        {
            "version": card.version,
            "status": statuses[card.version],
            "data as of": clock.show(card.as_of, settings.timezone),
            "horizon": format_duration(card.outcome.horizon),
            "champion": card.champion + (" (provisional)" if card.provisional else ""),
            "AUROC": card.tested("auroc"),
            "AUPRC": card.tested("auprc"),
            "slope": card.tested("slope"),
        }
        for card in cards
    ]
    print_table(pl.DataFrame(rows))
    if any(card.is_synthetic for card in cards):
        print("Synthetic data: these figures are no evidence of accuracy.")
    for card in cards:
        status = statuses[card.version]
        if card.adapted_from and status in ("current", "waiting"):
            print(f"\n{card.version} is {card.adapted_from}, adapted to {', '.join(card.sites)}.")
        if status == promotions.FOREIGN:
            print(
                f"\n{card.version} and any figures are from elsewhere. To judge it here: edrisk validate {card.version}"
            )
        if status == "current":
            _note_unused_changes(workspace, settings, card.version)
        elif status == "waiting" or (status == "unsound" and card is cards[-1]):
            verdict = [card.comparison.verdict] if card.comparison else []
            print(f"\n{card.version} is {status}.", *(card.faults or verdict))
        is_undecided = card.provisional and status == "not promoted" and card is cards[-1]
        if is_undecided:
            print(f"\nOnly a person can promote {card.version}: edrisk models promote {card.version} --reason TEXT")
        if status in ("current", "waiting") or is_undecided:
            for warning in card.warnings:
                print(f"\n{card.version} has a warning. {warning}")
    for version in (version for version, status in statuses.items() if status == "unreadable"):
        log.warning("Model %s cannot be read. Restore its folder from a backup, or delete it.", version)
    if entries := promotions.entries(workspace):
        decisions = [
            {"when": clock.show(entry.at, settings.timezone)} | entry.model_dump(exclude={"format_version", "at"})
            for entry in entries
        ]
        print_table(pl.DataFrame(decisions), "Decisions")
    print(f"\nReports: {workspace.reports / 'models'}")


def _note_unused_changes(workspace: Workspace, settings: Settings, version: str) -> None:
    with TemporaryDirectory() as present:
        workspace.copy_rules(Path(present))
        changed = [f"rules/{name}" for name in changed_rules(workspace.rules_of(version), Path(present))]
    if settings.outcome.horizon != read_card(workspace, version).outcome.horizon:
        changed.append("outcome.horizon")
    if changed:
        print(f"\nChanged since {version} was trained: {', '.join(changed)}. It keeps its own; train to use the new.")

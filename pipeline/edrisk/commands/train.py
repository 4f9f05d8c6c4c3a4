"""edrisk train and edrisk validate."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core import progress
from edrisk.core.errors import EdriskError
from edrisk.core.output import print_table
from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.gates.waivers import grant
from edrisk.runner.begin import begin_history, begin_validation, refusal_recorded
from edrisk.runner.execute import complete
from edrisk.runtime import clock
from edrisk.schemas.stage_order import TRAIN, VALIDATE, Stage
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card, read_evidence, versions


def train(
    folder: Path, as_of: str | None, waive: Sequence[str] = (), reason: str | None = None, by: str | None = None
) -> None:
    """Train and store a version, then print its test figures and whether it was promoted.

    Raises GateStop if a gate stops the run or the model is unsound.
    """
    workspace = Workspace(folder)
    run = begin_history(workspace, clock.resolve_as_of(as_of, workspace.settings()))
    _make_version(TRAIN, run, folder, waive, reason, by)


def validate(
    folder: Path,
    version: str,
    site: str | None,
    as_of: str | None,
    waive: Sequence[str] = (),
    reason: str | None = None,
    by: str | None = None,
) -> None:
    """Judge a stored version at one site, and store its adaptation. Prints and raises as `train` does."""
    workspace = Workspace(folder)
    settings = workspace.settings()
    if not site and len(settings.sources) > 1:
        raise EdriskError(
            f"A model is adapted to one site at a time. Add --site with one of {', '.join(settings.sources)}."
        )
    run = begin_validation(
        workspace, version, site or next(iter(settings.sources)), clock.resolve_as_of(as_of, settings)
    )
    _make_version(VALIDATE, run, folder, waive, reason, by)


def _make_version(
    stages: Sequence[Stage], run: Run, folder: Path, waive: Sequence[str], reason: str | None, by: str | None
) -> None:
    with refusal_recorded(run):
        grant(run, waive, reason, by=by)
    workspace, version = run.workspace, run.new_version
    try:
        with progress.shown():
            complete(stages, run)
    finally:
        if version in versions(workspace):
            _print_figures(read_card(workspace, version), read_evidence(workspace, version).get("transfer"))
    if version in promotions.in_service(workspace):
        print(f"\nModel {version} is promoted.")
    else:
        command = f"edrisk models -w {shlex.quote(str(folder))} promote {version} --reason TEXT"
        print(f"\nModel {version} waits for approval: {command}")


def _print_figures(card: Card, transfer: dict[str, Any] | None) -> None:
    rows = [
        {"model": name + (" (champion)" if name == card.champion else "")}
        | {"AUROC": test["auroc"], "AUPRC": test["auprc"], "Brier": test["brier"], "calibration slope": test["slope"]}
        for name, test in card.test.items()
    ]
    caveat = " (synthetic data: no evidence of accuracy)" if card.is_synthetic else ""
    if card.provisional:
        print(f"The champion is {card.champion}. No patient could be held out, so there are no test figures.")
    else:
        print_table(pl.DataFrame(rows), f"Held-out test period{caveat}")
    if transfer:
        _print_transfer(card, transfer, caveat)
    for warning in card.warnings:
        print(f"\nWarning: {warning}")


def _print_transfer(card: Card, transfer: dict[str, Any], caveat: str) -> None:
    titles = {"whole": "as it came, all patients", "test": "as it came, later half", "adapted": "adapted, later half"}
    rows = [
        {
            card.champion: title,
            "AUROC": judged["figures"]["auroc"][0],
            "calibration slope": judged["figures"]["slope"][0],
            "observed / predicted": judged["observed_over_predicted"][0],
        }
        for name, title in titles.items()
        if (judged := transfer.get(name)) and judged["n_cases"] >= FEWEST_SHOWN
    ]
    if rows:
        print_table(pl.DataFrame(rows), f"Model {card.adapted_from} at {', '.join(card.sites)}{caveat}")

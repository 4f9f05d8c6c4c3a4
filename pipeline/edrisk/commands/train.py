"""edrisk train."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from edrisk.core import progress
from edrisk.core.output import print_table
from edrisk.gates.waivers import grant
from edrisk.runner.begin import begin_history, refusal_recorded
from edrisk.runner.execute import complete
from edrisk.runtime import clock
from edrisk.schemas.stage_order import TRAIN
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card, versions


def train(
    folder: Path, as_of: str | None, waive: Sequence[str] = (), reason: str | None = None, by: str | None = None
) -> None:
    """Train and store a version, then print its test figures and whether it was promoted.

    Raises GateStop if a gate stops the run or the model is unsound.
    """
    workspace = Workspace(folder)
    run = begin_history(workspace, clock.resolve_as_of(as_of, workspace.settings()))
    with refusal_recorded(run):
        grant(run, waive, reason, by=by)
    version = run.new_version
    try:
        with progress.shown():
            complete(TRAIN, run)
    finally:
        if version in versions(workspace):
            _print_figures(read_card(workspace, version))
    if version in promotions.in_service(workspace):
        print(f"\nModel {version} is promoted.")
    else:
        command = f"edrisk models -w {shlex.quote(str(folder))} promote {version} --reason TEXT"
        print(f"\nModel {version} waits for approval: {command}")


def _print_figures(card: Card) -> None:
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
    for warning in card.warnings:
        print(f"\nWarning: {warning}")

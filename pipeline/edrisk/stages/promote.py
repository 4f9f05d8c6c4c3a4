"""The stage `promote`: puts the new version in service if it may be, and writes its report."""

import logging

from edrisk.core.errors import GateStop
from edrisk.reports.model import refresh_model_reports, write_model_report
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card

log = logging.getLogger("edrisk")


def promote(run: Run) -> Counts:
    """Promote the version if that needs no person, and write its report. Raises GateStop if it is unsound."""
    workspace, card = run.workspace, read_card(run.workspace, run.new_version)
    with promotions.lock(workspace):
        if reason := promotions.automatic_reason(workspace, card):
            promotions.promote(workspace, card.version, reason, by="edrisk")
    if card.comparison:
        log.info("Against model %s: %s", card.comparison.version, card.comparison.verdict)
    report = write_model_report(workspace, card.version)
    log.info("The model's report: %s", report)
    refresh_model_reports(workspace)
    if card.faults:
        raise GateStop(f"Model {card.version} is stored but not promoted. {' '.join(card.faults)} See {report}.")
    return {"promoted": int(card.version in promotions.in_service(workspace))}

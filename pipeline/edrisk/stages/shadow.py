"""The stage `shadow`: scores a night with the model that waits for approval. Its risks are never published."""

import logging
from dataclasses import replace

import polars as pl

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.core.interrupts import reraise_interrupt
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions.card import verified_card

log = logging.getLogger("edrisk")


def shadow(run: Run, site: str) -> Counts:
    """Store the waiting model's scores in the record, if one waits.

    Its failure is a warning and never stops the night.
    """
    if not (version := run.plan.shadow_version):
        return {}
    try:
        return {"scored": _score(run, site, version)}
    except (Exception, pl.exceptions.PanicException) as error:
        reraise_interrupt(error)
        log.warning(
            "The waiting model %s was not scored, and the night goes on. %s", version, redaction.describe(error)
        )
        return {"failed": 1}


def _score(run: Run, site: str, version: str) -> int:
    # On most nights no model waits, and under Airflow these would be imported for nothing.
    from edrisk.evaluation.stored_model import inputs_for
    from edrisk.scoring.night import Night, by_model
    from edrisk.workspace import artifacts
    from edrisk.workspace.training_data import read_conventions
    from edrisk.workspace.versions.store import load_scorer

    card, snapshots = verified_card(run.workspace, version), artifacts.SNAPSHOTS.read(run)
    if site in card.other_sites:
        return 0
    if site not in card.sites:
        raise EdriskError(f"It was neither trained nor checked on the site {site!r}.")
    if not len(snapshots):
        return 0
    inputs = replace(inputs_for(card, run, site, snapshots, read_conventions(run, site)), is_one_night=True)
    risks, night = load_scorer(run.workspace, version).risks(inputs), Night(site, run.plan.as_of, run.id, run.plan.kind)
    artifacts.SHADOW_SCORES.write(by_model(snapshots, risks, version, night), run)
    return len(snapshots)

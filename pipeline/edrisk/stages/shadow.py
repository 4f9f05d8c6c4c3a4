"""Scores a night with the model that waits for approval. Its risks go into the run's record and are never published."""

import logging

import polars as pl

from edrisk import faults
from edrisk.errors import EdriskError
from edrisk.models.card import verified_card
from edrisk.run import Counts, Run
from edrisk.storage import atomically

log = logging.getLogger("edrisk")
SHADOW_SCORES = "shadow_scores.parquet"


def shadow(run: Run, site: str) -> Counts:
    if not (version := run.plan.shadow_version):
        return {}
    try:
        return {"scored": _score(run, site, version)}
    except (Exception, pl.exceptions.PanicException) as error:
        log.warning("The waiting model %s was not scored, and the night goes on. %s", version, faults.describe(error))
        return {"failed": 1}


def _score(run: Run, site: str, version: str) -> int:
    # On most nights no model waits, and under Airflow these would be imported for nothing.
    from edrisk.evaluation.other_model import inputs_for
    from edrisk.models.store import load_scorer
    from edrisk.schemas import ModelScores, conform
    from edrisk.snapshots.frames import Snapshots
    from edrisk.stages.prepare import read_habits
    from edrisk.stages.score import by_model

    card, snapshots = verified_card(run.workspace, version), Snapshots.load(run.draft / "snapshots")
    if site not in card.sites:
        raise EdriskError(f"It was neither trained nor checked on the site {site!r}.")
    if not len(snapshots):
        return 0
    inputs = inputs_for(card, run, site, snapshots, read_habits(run, site))
    scores = by_model(run, site, version, snapshots, load_scorer(run.workspace, version).risks(inputs))
    with atomically(run.draft / SHADOW_SCORES, scratch=run.folder) as draft:
        conform(scores, ModelScores).write_parquet(draft)
    return len(snapshots)

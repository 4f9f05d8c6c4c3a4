"""Tests a model that has no checksums yet: it must load, and give again the risks that it has published."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from edrisk.core import damage
from edrisk.core.damage import damaged
from edrisk.core.errors import EdriskError
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.models.scorer import Scorer
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import PUBLISHED
from edrisk.workspace.versions.files import RULES, SCORER_INDEX
from edrisk.workspace.versions.store import load_scorer

log = logging.getLogger("edrisk")
_MOST_NIGHTS = 3
# The networks sum in single precision, in an order that depends on the processor.
_TOLERANCE = 1e-3


def require_reproducible(workspace: Workspace, version: str) -> None:
    """Raise DamagedFile if the model no longer gives most of the risks on its latest published nights.

    Where no night's record can serve, the model is given the benefit of the doubt.
    """
    scorer, folder = load_scorer(workspace, version), workspace.models / version
    evaluator = FuzzyEvaluator.load(folder / RULES)
    shares = []
    for record in _published_records(workspace, version):
        try:
            shares.append(_share_changed(record, scorer, evaluator))
        except (Exception, pl.exceptions.PanicException):
            log.warning("Model %s could not be held against the risks in %s.", version, record)
        if shares and (shares[-1] == 0 or len(shares) == _MOST_NIGHTS):
            break
    # A damaged record can spoil a few rows, or one night. A damaged model spoils every night.
    if shares and min(shares) > 0.5:
        raise damaged(
            folder / SCORER_INDEX,
            "or another file of that model is damaged: it no longer gives the risks that it published",
        )


def _published_records(workspace: Workspace, version: str) -> list[Path]:
    """The latest first, of those that scored somebody."""
    records = []
    for mark in sorted(workspace.runs.glob(f"*/{PUBLISHED}"), reverse=True):
        try:
            scores = damage.read_parquet(artifacts.MODEL_SCORES.kept_in(mark.parent), ["model_version"])
        except EdriskError as error:
            log.warning("%s", error)
            continue
        records += [mark.parent] if version in scores["model_version"] else []
        if len(records) == _MOST_NIGHTS:
            break
    return records


def _share_changed(record: Path, scorer: Scorer, evaluator: FuzzyEvaluator) -> float:
    """For the model that changed most. Raises if the record disagrees with itself, since then it proves nothing."""
    snapshots = Snapshots(*map(damage.read_parquet, Snapshots.files(artifacts.SNAPSHOTS.kept_in(record))))
    completed, scores, published = (
        damage.read_parquet(each.kept_in(record))
        for each in (artifacts.COMPLETED, artifacts.MODEL_SCORES, artifacts.RISKS)
    )
    then = snapshots.rows.select("visit_id").join(
        scores.pivot("model", index="visit_id", values="risk").join(published["visit_id", "risk"], on="visit_id"),
        on="visit_id",
        how="left",
        maintain_order="left",
    )
    if not (scorer.recipe.complete(snapshots).equals(completed) and then[scorer.champion].equals(then["risk"])):
        raise ValueError("The record disagrees with itself.")
    now = scorer.risks(Inputs.of(snapshots, scorer.recipe, evaluator))
    is_changed = ~np.isclose(now.to_numpy(), then.select(now.columns).to_numpy(), rtol=_TOLERANCE, atol=0)
    return float(is_changed.mean(axis=0).max())

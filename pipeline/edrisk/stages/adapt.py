"""The stage `adapt`: calibrates a stored version's models at the site of a validation."""

import shutil

import numpy as np

from edrisk.core.storage import write_json
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.snapshots.frames import Snapshots
from edrisk.training.adapt import recalibrate, relevel
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import held_out, is_provisional, part, validated_card
from edrisk.workspace.versions import provenance
from edrisk.workspace.versions.store import load_scorer


def adapt(run: Run) -> Counts:
    """Store the adapted scorer as both the candidate and the one to release, since nothing is refitted."""
    (site,), card = run.plan.sites, validated_card(run)
    stored = load_scorer(run.workspace, card.version)
    # Another hospital's site may have the same name.
    is_new = not (site in card.sites and provenance.is_own(run.workspace, card))
    if is_provisional(run):
        inputs = Inputs.of(part(run, "train"), stored.recipe, FuzzyEvaluator.load(run.rules))
        scorer, level = relevel(stored, inputs, Snapshots.of_rows(artifacts.PERIODS.read(run)), is_new)
        write_json(artifacts.LEVEL.path(run), vars(level))
    else:
        for name in ("validation", "test"):
            np.save(artifacts.HELD_OUT_MATRIX.path(run, part=name), stored.recipe.transform(part(run, name)))
        scorer = recalibrate(stored, held_out(run, "validation", stored.recipe), is_new)
    scorer.save(artifacts.CANDIDATE.path(run))
    shutil.copytree(artifacts.CANDIDATE.path(run), artifacts.RELEASED.path(run), dirs_exist_ok=True)
    return {"models": len(scorer.models)}

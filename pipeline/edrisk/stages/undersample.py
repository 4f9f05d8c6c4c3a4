"""The stage `undersample`: joins the recipe's matrix, and chooses its rows at each ratio."""

import logging

import numpy as np

from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.impute import ForestImputer
from edrisk.features.recipe import Recipe
from edrisk.features.screen import MissingnessScreen
from edrisk.training import fit as fitting
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import is_provisional, part

log = logging.getLogger("edrisk")


def undersample(run: Run) -> Counts:
    """Store the recipe, the training matrix and each ratio's rows. A ratio with too few controls is skipped."""
    settings, snapshots = run.settings.training, part(run, "train")
    recipe = Recipe(
        MissingnessScreen.load(artifacts.SCREEN.path(run)),
        ForestImputer.load(artifacts.IMPUTER.path(run)),
        DiagnosisReducer.load(artifacts.REDUCER.path(run)),
    )
    completed = artifacts.IMPUTED.read(run)
    inputs = fitting.join_recipe(snapshots, recipe, completed, FuzzyEvaluator.load(run.rules))
    inputs = inputs.extended(part(run, "more_train"))
    ratios = () if is_provisional(run) else settings.ratios
    samples = fitting.undersample(inputs.matrix, inputs.snapshots.labels, ratios, settings.seed)
    for ratio in ratios:
        if ratio not in samples:
            log.warning("The ratio 1:%d is skipped: there are not that many controls per case.", ratio)
    recipe.save(artifacts.RECIPE.path(run))
    np.save(artifacts.TRAINING_MATRIX.path(run), inputs.matrix)
    np.savez(artifacts.SAMPLES.path(run), allow_pickle=False, **{str(ratio): rows for ratio, rows in samples.items()})
    return {f"rows at 1:{ratio}": len(rows) for ratio, rows in samples.items()}

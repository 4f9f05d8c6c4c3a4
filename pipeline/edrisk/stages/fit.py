"""The stage `fit`: fits and calibrates every model, and chooses the champion."""

import numpy as np

from edrisk.core.storage import write_json
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior_rules import load_prior
from edrisk.features.recipe import Recipe
from edrisk.snapshots.frames import Snapshots
from edrisk.training import fit as fitting
from edrisk.training.choose import choose
from edrisk.training.provisional import fit_provisional
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import held_out, is_provisional, part, read_samples, rows_of, write_log_odds


def _learned_from(run: Run, recipe: Recipe) -> Inputs:
    snapshots = Snapshots.pool([part(run, "train"), part(run, "more_train")])
    matrix = np.load(artifacts.TRAINING_MATRIX.path(run))
    return Inputs(snapshots, recipe, matrix, FuzzyEvaluator.load(run.rules), load_prior(run.rules))


def _fit_provisional(run: Run, recipe: Recipe) -> Counts:
    history, n_uniform = Snapshots.of_rows(artifacts.PERIODS.read(run)), len(rows_of(run, "train"))
    scorer, level = fit_provisional(_learned_from(run, recipe), n_uniform, history, run.settings.training)
    scorer.save(artifacts.CANDIDATE.path(run))
    write_json(artifacts.LEVEL.path(run), vars(level))
    return {"candidates": len(scorer.models)}


def fit(run: Run) -> Counts:
    """Store the scorer chosen on the validation period, every candidate's figures, and the held-out matrices."""
    settings, recipe = run.settings.training, Recipe.load(artifacts.RECIPE.path(run))
    if is_provisional(run):
        return _fit_provisional(run, recipe)
    candidates = fitting.fit_candidates(_learned_from(run, recipe), read_samples(run), settings.models, settings.seed)
    for name in ("validation", "test"):
        np.save(artifacts.HELD_OUT_MATRIX.path(run, part=name), recipe.transform(part(run, name)))
    scorer, figures, log_odds = choose(candidates, held_out(run, "validation", recipe), settings)
    scorer.save(artifacts.CANDIDATE.path(run))
    write_log_odds(run, "validation", log_odds)
    artifacts.CANDIDATE_FIGURES.write(figures, run)
    return {"candidates": len(candidates)}

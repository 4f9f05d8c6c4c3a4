"""From snapshots to calibrated models: impute, diagnoses, undersample and fit."""

import logging

import numpy as np
import polars as pl

from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.impute import ForestImputer
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import Recipe
from edrisk.features.screen import MissingnessScreen
from edrisk.run import Counts, Run
from edrisk.snapshots.frames import Snapshots
from edrisk.stages.periods import part
from edrisk.stages.prepare import landmarks_of, with_values
from edrisk.training import fit as fitting
from edrisk.training.choose import choose

log = logging.getLogger("edrisk")


def all_snapshots(run: Run) -> Snapshots:
    """Whatever memory that takes."""
    return with_values(run, landmarks_of(run, run.plan.sites))


def impute(run: Run) -> Counts:
    screen, imputer, completed = fitting.fit_imputation(part(run, "train"), run.settings.training)
    screen.save(run.folder / "screen")
    imputer.save(run.folder / "imputer")
    completed.write_parquet(run.folder / "completed.parquet")
    return {
        "variables": len(screen.variables_),
        "kept": completed.width,
        "forests": len(imputer.quality_.filter(method="forest")),
    }


def diagnoses(run: Run) -> Counts:
    reducer = fitting.fit_reduction(part(run, "train"), run.settings.training)
    reducer.save(run.folder / "reducer")
    return {"terms": reducer.n_terms_seen_, "kept": len(reducer.terms_), "components": len(reducer.components_)}


def undersample(run: Run) -> Counts:
    settings, snapshots = run.settings.training, part(run, "train")
    recipe = Recipe(
        MissingnessScreen.load(run.folder / "screen"),
        ForestImputer.load(run.folder / "imputer"),
        DiagnosisReducer.load(run.folder / "reducer"),
    )
    completed = pl.read_parquet(run.folder / "completed.parquet", glob=False)
    inputs = fitting.join_recipe(snapshots, recipe, completed, FuzzyEvaluator.load(run.rules))
    inputs = inputs.extended(part(run, "more_train"))
    samples = fitting.undersample(inputs.matrix, inputs.snapshots.labels, settings.ratios, settings.seed)
    for ratio in settings.ratios:
        if ratio not in samples:
            log.warning("The ratio 1:%d is skipped: there are not that many controls per case.", ratio)
    recipe.save(run.folder / "recipe")
    np.save(run.folder / "matrix.npy", inputs.matrix)
    np.savez(run.folder / "samples.npz", allow_pickle=False, **{str(ratio): rows for ratio, rows in samples.items()})
    return {f"rows at 1:{ratio}": len(rows) for ratio, rows in samples.items()}


def read_samples(run: Run) -> dict[int, np.ndarray]:
    with np.load(run.folder / "samples.npz") as samples:
        return {int(ratio): rows for ratio, rows in samples.items()}


def held_out(run: Run, name: str, recipe: Recipe) -> Inputs:
    """The inputs of `validation` or `test`, by the recipe that was fitted without them."""
    snapshots, path = part(run, name), run.folder / name / "matrix.npy"
    return Inputs(snapshots, recipe, np.load(path), FuzzyEvaluator.load(run.rules))


def _learned_from(run: Run, recipe: Recipe) -> Inputs:
    snapshots = Snapshots.pool([part(run, "train"), part(run, "more_train")])
    return Inputs(snapshots, recipe, np.load(run.folder / "matrix.npy"), FuzzyEvaluator.load(run.rules))


def fit(run: Run) -> Counts:
    settings, recipe = run.settings.training, Recipe.load(run.folder / "recipe")
    candidates = fitting.fit_candidates(_learned_from(run, recipe), read_samples(run), settings.models, settings.seed)
    for name in ("validation", "test"):
        np.save(run.folder / name / "matrix.npy", recipe.transform(part(run, name)))
    scorer, figures = choose(candidates, held_out(run, "validation", recipe), settings)
    scorer.save(run.folder / "candidate")
    figures.write_parquet(run.folder / "validation.parquet")
    return {"candidates": len(candidates)}

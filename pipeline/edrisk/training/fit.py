"""The steps of fitting. They know nothing of how rows were split, so training, benchmarks and studies share them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.impute import AMPLE_ROWS, ForestImputer
from edrisk.features.inputs import Inputs
from edrisk.features.prior import Prior
from edrisk.features.recipe import Recipe
from edrisk.features.screen import MissingnessScreen
from edrisk.features.undersample import KMeansUnderSampler
from edrisk.models.folds import patient_folds
from edrisk.models.protocol import RiskModel
from edrisk.models.registry import MODEL_CLASSES
from edrisk.models.scorer import Scorer
from edrisk.runtime.threads import side_by_side
from edrisk.settings.config import Training
from edrisk.snapshots.frames import PATIENT, Snapshots

# This many patients with an event fix a calibration slope to within about a tenth.
ENOUGH_TO_CALIBRATE = 300
QUICK_TO_FIT = 20_000
CROSS_FITS = 3

Job = TypeVar("Job", bound=tuple)
Fitted = TypeVar("Fitted")

# A model's name, and its controls per case (None for the natural ratio).
Candidate = tuple[str, int | None]


def fit_imputation(snapshots: Snapshots, settings: Training) -> tuple[MissingnessScreen, ForestImputer, pl.DataFrame]:
    """The screen and the imputer, fitted on the snapshots, and the snapshots' table with its gaps filled."""
    screen = MissingnessScreen(settings.missing_limit).fit(snapshots)
    table = screen.transform(snapshots)
    imputer = ForestImputer(settings.imputer_floor, settings.seed).fit(table, groups=snapshots.patients)
    return screen, imputer, imputer.transform(table)


def fit_reduction(snapshots: Snapshots, settings: Training) -> DiagnosisReducer:
    """The diagnosis reducer, fitted on the snapshots."""
    return DiagnosisReducer(settings.diagnosis_prevalence, settings.explained_variance).fit(snapshots)


def join_recipe(snapshots: Snapshots, recipe: Recipe, completed: pl.DataFrame, evaluator: FuzzyEvaluator) -> Inputs:
    """Fit `recipe` in place, and return the snapshots' inputs. `completed` is their table from `fit_imputation`."""
    components = recipe.reducer.transform(snapshots)
    return Inputs(snapshots, recipe, recipe.fit(completed, components).join(completed, components), evaluator)


def fit_inputs(
    snapshots: Snapshots, settings: Training, evaluator: FuzzyEvaluator, prior: Prior, earlier: Recipe | None = None
) -> Inputs:
    """Fit a whole recipe on the snapshots, and return their inputs, which carry it.

    An `earlier` recipe's screen and imputer are taken over, unless these snapshots have other variables to keep.
    """
    if earlier and earlier.screen.keeps_the_same(MissingnessScreen(settings.missing_limit).fit(snapshots)):
        screen, imputer, completed = earlier.screen, earlier.imputer, earlier.complete(snapshots)
    else:
        screen, imputer, completed = fit_imputation(snapshots, settings)
    recipe = Recipe(screen, imputer, fit_reduction(snapshots, settings))
    return replace(join_recipe(snapshots, recipe, completed, evaluator), prior=prior)


def undersample(matrix: np.ndarray, y: np.ndarray, ratios: Iterable[int], seed: int) -> dict[int, np.ndarray]:
    """The rows kept at each ratio. A ratio that needs more controls than there are is left out."""
    cases = int(y.sum())
    possible = [ratio for ratio in ratios if ratio * cases <= len(y) - cases]

    def rows_at(ratio: int) -> np.ndarray:
        sampler = KMeansUnderSampler(sampling_strategy={0: ratio * cases}, random_state=seed)
        sampler.fit_resample(matrix, y)
        return sampler.sample_indices_

    return dict(zip(possible, side_by_side(rows_at, possible, "Undersampling"), strict=True))


def fit_candidates(
    inputs: Inputs, samples: dict[int, np.ndarray], names: Sequence[str], seed: int
) -> dict[Candidate, RiskModel]:
    """Fit each named model on all rows. Those that are undersampled are also fitted on each of `samples`."""
    candidates = [
        (name, ratio) for name in names for ratio in (None, *(samples if MODEL_CLASSES[name].is_undersampled else ()))
    ]

    def fit(candidate: Candidate) -> RiskModel:
        name, ratio = candidate
        rows = inputs if ratio is None else inputs.take(samples[ratio])
        return MODEL_CLASSES[name](seed).fit(rows, rows.snapshots.labels)

    return fit_slowest_first(fit, candidates, "Fitting models")


def fit_slowest_first(fit: Callable[[Job], Fitted], jobs: Sequence[Job], description: str) -> dict[Job, Fitted]:
    """Run the jobs side by side, and return their results in the order given. A job begins with a `Candidate`'s fields.

    The slowest start first, which keeps the cores busy to the last: those on all rows, from the registry's end.
    """
    names = list(MODEL_CLASSES)
    started = sorted(jobs, key=lambda job: (job[1] is None, names.index(job[0]), job[1] or 0), reverse=True)
    results = dict(zip(started, side_by_side(fit, started, description), strict=True))
    return {job: results[job] for job in jobs}


def refit(
    scorer: Scorer,
    everything: Snapshots,
    held: pl.DataFrame,
    settings: Training,
    evaluator: FuzzyEvaluator,
    prior: Prior,
    more_events: Snapshots | None = None,
) -> Scorer:
    """Fit the chosen models again on every row, and on `more_events` at the rate at which they had those before.

    No row is then left to calibrate on, so the calibrators come from `held`: the held-out rows, with a column of each
    earlier model's log-odds. The champion's is cross-fitted instead, unless that is both slow and needless.
    """
    held_labels = held["has_event"].to_numpy()
    calibrators = {name: model.calibrator(held[name].to_numpy(), held_labels) for name, model in scorer.models.items()}

    # Forests that had all the rows that they can use would learn nothing from more.
    earlier = scorer.recipe if len(everything) - len(held) >= AMPLE_ROWS else None
    inputs = fit_inputs(everything, settings, evaluator, prior, earlier)
    inputs = inputs.extended(more_events) if more_events else inputs
    y = inputs.snapshots.labels
    samples = _at_ratios(inputs.matrix, y, sorted(set(filter(None, scorer.ratios.values()))), settings.seed)

    def fit(candidate: Candidate) -> RiskModel:
        name, ratio = candidate
        model, rows = scorer.models[name], samples.get(ratio or 0)
        return model.refit(inputs, y) if rows is None else model.refit(inputs.take(rows), y[rows])

    chosen = [(name, scorer.ratios[name]) for name in scorer.models]
    models = {name: model for (name, _), model in fit_slowest_first(fit, chosen, "Refitting models").items()}
    n_cases = held.filter("has_event").select(PATIENT).n_unique()
    if n_cases < ENOUGH_TO_CALIBRATE or len(everything) <= QUICK_TO_FIT:
        champion, natural = scorer.champion, everything.labels
        is_recent = (everything.rows["arrived_at"] >= held["arrived_at"].min()).to_numpy()
        scores = cross_fitted(models[champion], inputs, samples.get(scorer.ratios[champion] or 0), settings.seed)
        scores = scores[: len(everything)]
        # How often events happen drifts more than how they relate to the inputs, so the level is the recent rows'.
        calibrator = models[champion].calibrator(scores, natural)
        calibrators[champion] = calibrator.relevel(scores[is_recent], natural[is_recent])
    return Scorer(inputs.recipe, models, calibrators, scorer.ratios, scorer.champion)


def _at_ratios(matrix: np.ndarray, y: np.ndarray, ratios: Sequence[int], seed: int) -> dict[int, np.ndarray]:
    """A calibrator holds only at its model's ratio, so where the controls now fall short, some cases are left out."""
    cases, controls = np.random.default_rng(seed).permutation(np.flatnonzero(y)), np.flatnonzero(y == 0)
    short = {ratio: np.sort(np.append(controls, cases[: len(controls) // ratio])) for ratio in ratios}
    return short | undersample(matrix, y, ratios, seed)


def cross_fitted(model: RiskModel, inputs: Inputs, sample: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's score from a fit without its patient. `sample` lists the rows that may be learned from."""
    y = inputs.snapshots.labels
    usable = np.arange(len(y)) if sample is None else sample
    folds = patient_folds(inputs.snapshots.patients, y, CROSS_FITS, seed)

    def score(fold: int) -> np.ndarray:
        rows, held = usable[folds[usable] != fold], np.flatnonzero(folds == fold)
        return model.refit(inputs.take(rows), y[rows]).decision_function(inputs.take(held))

    scores = np.empty(len(y))
    for fold, scored in enumerate(side_by_side(score, range(CROSS_FITS), "Calibrating")):
        scores[folds == fold] = scored
    return scores

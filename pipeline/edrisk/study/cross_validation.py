"""Scores every row by models that never saw its patient. Everything that is fitted is fitted inside the fold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edrisk.core.progress import track
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior import Prior
from edrisk.models.calibration import to_risk
from edrisk.models.folds import patient_folds
from edrisk.models.fuzzy_cnn import FuzzyCnn
from edrisk.models.hybrid_vote import VOTERS, HybridVote
from edrisk.models.protocol import RiskModel
from edrisk.models.registry import MODEL_CLASSES
from edrisk.settings.config import Training
from edrisk.settings.model_names import why_unavailable
from edrisk.snapshots.frames import Snapshots
from edrisk.study.design import Design, Variant
from edrisk.training.fit import fit_inputs, fit_slowest_first, undersample

_VOTE = Variant("hybrid_vote")


@dataclass
class Scores:
    """One variant's out-of-fold results. The arrays have a row per repeat and a column per snapshot."""

    risks: np.ndarray
    calls: np.ndarray
    # The fuzzy CNN's rule level; empty for other models.
    levels: np.ndarray
    losses: list[dict[str, list[float]]] = field(default_factory=list)
    # In how many folds each feature was selected.
    selections: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Validation:
    """A cross-validation's results. `folds` has a row per repeat, and `skipped` says why a variant has no scores."""

    y: np.ndarray
    patients: np.ndarray
    folds: np.ndarray
    scores: dict[Variant, Scores]
    skipped: dict[Variant, str]


class _Scored(NamedTuple):
    model: RiskModel
    risks: np.ndarray
    calls: np.ndarray
    levels: np.ndarray | None
    selected: list[str] | None


def cross_validate(
    snapshots: Snapshots,
    evaluator: FuzzyEvaluator,
    prior: Prior,
    settings: Training,
    variants: Sequence[Variant],
    design: Design,
    description: str = "Cross-validating",
) -> Validation:
    """Score every row by each variant, once in each repeat.

    A variant that cannot be fitted in some fold is skipped in all, so that every figure is of the same rows.
    """
    y, patients = snapshots.labels, snapshots.patients
    folds = np.array([patient_folds(patients, y, design.folds, design.seed + n) for n in range(design.repeats)])
    skipped = {variant: why for variant in variants if (why := why_unavailable(variant.model))}
    scores = {
        variant: Scores(np.zeros(folds.shape), np.zeros(folds.shape, bool), np.zeros(folds.shape, "U4"))
        for variant in variants
    }
    for repeat, fold in track(list(np.ndindex(design.repeats, design.folds)), description):
        if len(skipped) == len(variants):
            break
        is_test, seeded = folds[repeat] == fold, settings.model_copy(update={"seed": design.seed + repeat})
        train = fit_inputs(snapshots.take(~is_test), seeded, evaluator, prior)
        unseen = snapshots.take(is_test)
        test = Inputs(unseen, train.recipe, train.recipe.transform(unseen), evaluator)
        wanted = [variant for variant in variants if variant not in skipped]
        for variant, scored in _score_fold(train, test, wanted, seeded.seed, skipped).items():
            own = scores[variant]
            own.risks[repeat, is_test], own.calls[repeat, is_test] = scored.risks, scored.calls
            own.selections.update(scored.selected or ())
            if scored.levels is not None:
                own.levels[repeat, is_test] = scored.levels
            if losses := scored.model.loss_curves():
                own.losses.append(losses)
    return Validation(y, patients, folds, {v: own for v, own in scores.items() if v not in skipped}, skipped)


def _score_fold(
    train: Inputs, test: Inputs, variants: Sequence[Variant], seed: int, skipped: dict[Variant, str]
) -> dict[Variant, _Scored]:
    """Fit the variants on `train` and score `test`. Those that cannot be fitted are added to `skipped`."""
    ratios = sorted({variant.ratio for variant in variants if variant.ratio})
    samples = undersample(train.matrix, train.snapshots.labels, ratios, seed)
    sets = {None: train} | {ratio: train.take(rows) for ratio, rows in samples.items()}

    def given(inputs: Inputs, variant: Variant) -> Inputs:
        if variant.heart_rate == inputs.evaluator.heart_rate:
            return inputs
        return replace(inputs, evaluator=replace(inputs.evaluator, heart_rate=variant.heart_rate))

    classes: dict[Variant, type[RiskModel]] = {}
    for variant in variants:
        model, rows = MODEL_CLASSES[variant.model], sets.get(variant.ratio)
        why = (
            "there are not that many controls per case" if rows is None else model.why_not(rows, rows.snapshots.labels)
        )
        if why:
            skipped[variant] = f"in a fold's training rows, {why}"
        else:
            classes[variant] = model

    def fit(variant: Variant) -> _Scored:
        rows = given(sets[variant.ratio], variant)
        return _score(classes[variant](seed).fit(rows, rows.snapshots.labels), given(test, variant))

    has_voters = _VOTE in classes and all(Variant(name) in classes for name in VOTERS)
    jobs = [variant for variant in classes if not (has_voters and variant == _VOTE)]
    scored = fit_slowest_first(fit, jobs, "Fitting models")
    if has_voters:
        scored[_VOTE] = _score(HybridVote.of({name: scored[Variant(name)].model for name in VOTERS}), test)
    return scored


def _score(model: RiskModel, test: Inputs) -> _Scored:
    log_odds = model.decision_function(test)
    # Scoring is most of the cost of some models, so it is not repeated for the default rule.
    calls = log_odds > 0 if type(model).predict is RiskModel.predict else model.predict(test)
    levels = model.levels(test).to_numpy() if isinstance(model, FuzzyCnn) else None
    return _Scored(model, to_risk(log_odds.astype(float)), calls, levels, model.selected(test))

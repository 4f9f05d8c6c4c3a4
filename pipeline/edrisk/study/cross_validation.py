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
from edrisk.study.cohort import LeakScreen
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
    # For each column, the fits in which the leak screen's verdict was not the whole cohort's.
    disputed: Counter[str] = field(default_factory=Counter)

    def only(self, variants: Sequence[Variant]) -> "Validation":
        """The results of these variants."""
        return replace(self, scores={variant: self.scores[variant] for variant in variants})

    def take(self, rows: np.ndarray) -> "Validation":
        """The results of the rows where the mask is true."""
        scores = {
            variant: Scores(own.risks[:, rows], own.calls[:, rows], own.levels[:, rows])
            for variant, own in self.scores.items()
        }
        return replace(self, y=self.y[rows], patients=self.patients[rows], folds=self.folds[:, rows], scores=scores)


class Split(NamedTuple):
    """The rows that one fit learns from and those that it scores. A row may be in neither."""

    repeat: int
    is_train: np.ndarray
    is_test: np.ndarray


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
    leak_screen: LeakScreen | None = None,
) -> Validation:
    """Score every row by each variant, once in each repeat."""
    splits = []
    for repeat in range(design.repeats):
        folds = patient_folds(snapshots.patients, snapshots.labels, design.folds, design.seed + repeat)
        splits += [Split(repeat, folds != fold, folds == fold) for fold in range(design.folds)]
    return validate(snapshots, evaluator, prior, settings, variants, splits, design.seed, description, leak_screen)


def validate(
    snapshots: Snapshots,
    evaluator: FuzzyEvaluator,
    prior: Prior,
    settings: Training,
    variants: Sequence[Variant],
    splits: Sequence[Split],
    seed: int,
    description: str,
    leak_screen: LeakScreen | None,
) -> Validation:
    """Fit and score each split. A row that none scores has the fold -1.

    A variant that cannot be fitted in some split is skipped in all, so that every figure is of the same rows.
    """
    folds, disputed = np.full((splits[-1].repeat + 1, len(snapshots)), -1), Counter[str]()
    skipped = {variant: why for variant in variants if (why := why_unavailable(variant.model))}
    scores = {
        variant: Scores(np.zeros(folds.shape), np.zeros(folds.shape, bool), np.zeros(folds.shape, "U4"))
        for variant in variants
    }
    for repeat, is_train, is_test in track(splits, description):
        if len(skipped) == len(variants):
            break
        folds[repeat, is_test] = folds[repeat].max() + 1
        screened, columns = leak_screen(snapshots, is_train) if leak_screen else (snapshots, set())
        disputed.update(columns)
        seeded = settings.model_copy(update={"seed": seed + repeat})
        train = fit_inputs(screened.take(is_train), seeded, evaluator, prior)
        unseen = screened.take(is_test)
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
    fitted = {variant: own for variant, own in scores.items() if variant not in skipped}
    return Validation(snapshots.labels, snapshots.patients, folds, fitted, skipped, disputed)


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

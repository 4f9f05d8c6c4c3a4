"""Adapts fitted models to another site's history. Their weights stay, so they rank a given chart as before."""

from copy import copy

from edrisk.features.inputs import Inputs
from edrisk.models.scorer import Scorer
from edrisk.snapshots.frames import Snapshots
from edrisk.training.level import Level, estimate_level


def recalibrate(scorer: Scorer, inputs: Inputs, is_new: bool) -> Scorer:
    """The models with calibrators of these rows. `is_new` says that they never learned from this site."""
    models = {name: model.for_site(inputs.snapshots, is_new) for name, model in scorer.models.items()}
    y = inputs.snapshots.labels
    calibrators = {name: model.calibrator(model.decision_function(inputs), y) for name, model in models.items()}
    return Scorer(scorer.recipe, models, calibrators, scorer.ratios, scorer.champion)


def relevel(scorer: Scorer, inputs: Inputs, history: Snapshots, is_new: bool) -> tuple[Scorer, Level]:
    """For too few events: the champion alone, with the level that it brings shrunk towards the site's own rate.

    `inputs` are a uniform sample of the landmarks in `history`.
    """
    name = scorer.champion
    model, calibrator = scorer.models[name].for_site(inputs.snapshots, is_new), copy(scorer.calibrators[name])
    adapted = Scorer(scorer.recipe, {name: model}, {name: calibrator}, {name: scorer.ratios[name]}, name)
    level = estimate_level(history, float(adapted.risk(inputs, name).mean()))
    calibrator.move_to(model.decision_function(inputs), level.mean_risk)
    return adapted, level

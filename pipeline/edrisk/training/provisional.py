"""Fits the best model that a history allows when it has too few events to be split into periods."""

from edrisk.features.inputs import Inputs
from edrisk.models.calibration import Calibrator
from edrisk.models.clinical import Clinical
from edrisk.models.protocol import RiskModel
from edrisk.models.registry import MODEL_CLASSES
from edrisk.models.scorer import Scorer
from edrisk.settings.config import Training
from edrisk.settings.model_names import DEFAULT_CHAMPION
from edrisk.snapshots.frames import Snapshots
from edrisk.training.fit import cross_fitted
from edrisk.training.level import Level, assumed_rate, estimate_level
from edrisk.training.split import count_cases

# With fewer patients with an event, the site's data set only the level.
FEWEST_TO_LEARN_FROM = 10


def fit_provisional(inputs: Inputs, n_uniform: int, history: Snapshots, settings: Training) -> tuple[Scorer, Level]:
    """The clinical prior and, where events allow, the usual champion, both fitted on every row of `inputs`.

    The first `n_uniform` rows are a uniform sample of the landmarks in `history`, and the rest are further events.
    """
    y = inputs.snapshots.labels
    clinical = Clinical(settings.seed).fit(inputs, y)
    findings = clinical.decision_function(inputs)[:n_uniform] - clinical.intercept_
    level = estimate_level(history, assumed_rate(findings))
    models: dict[str, RiskModel] = {"clinical": clinical}
    calibrators = {"clinical": Calibrator.identity().move_to(findings + clinical.intercept_, level.mean_risk)}

    champion, learner = "clinical", MODEL_CLASSES[DEFAULT_CHAMPION]
    has_events = count_cases(inputs.snapshots) >= FEWEST_TO_LEARN_FROM
    if has_events and settings.champion != "clinical" and not learner.why_not(inputs, y):
        champion = DEFAULT_CHAMPION
        models[champion] = model = learner(settings.seed).fit(inputs, y)
        scores = cross_fitted(model, inputs, None, settings.seed)
        calibrators[champion] = model.calibrator(scores, y).move_to(scores[:n_uniform], level.mean_risk)
    return Scorer(inputs.recipe, models, calibrators, dict.fromkeys(models), champion), level

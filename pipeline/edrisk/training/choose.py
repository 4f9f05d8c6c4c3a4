"""Calibrates the candidates on validation rows, and chooses each model's ratio and the champion by log-loss."""

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from edrisk.features.inputs import Inputs
from edrisk.models.auroc import auroc
from edrisk.models.calibration import log_losses
from edrisk.models.folds import patient_folds
from edrisk.models.protocol import RiskModel
from edrisk.models.scorer import Scorer
from edrisk.settings.config import Training
from edrisk.settings.model_names import DEFAULT_CHAMPION
from edrisk.training.fit import Candidate

N_FOLDS = 5


def paired_difference(losses: np.ndarray, others: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """The mean of `losses` less `others`, and its standard error with patients as the independent units."""
    difference = losses - others
    _, members = np.unique(patients, return_inverse=True)
    residuals = np.bincount(members, difference - difference.mean())
    return float(difference.mean()), float(np.sqrt((residuals**2).sum()) / len(difference))


def choose(
    candidates: dict[Candidate, RiskModel], validation: Inputs, settings: Training
) -> tuple[Scorer, pl.DataFrame, dict[str, np.ndarray]]:
    """A scorer with each model at its best ratio, a row of figures per candidate, and its models' log-odds.

    No candidate may have learned from `validation`. The champion is the one that the settings name, unless they say
    "auto".
    """
    y, patients = validation.snapshots.labels, validation.snapshots.patients
    folds = patient_folds(patients, y, N_FOLDS, settings.seed)
    scores = {candidate: model.decision_function(validation) for candidate, model in candidates.items()}
    losses = {
        candidate: _held_out_losses(model, scores[candidate], y, folds) for candidate, model in candidates.items()
    }

    chosen = {
        name: min((each for each in candidates if each[0] == name), key=lambda each: losses[each].mean())
        for name, _ in candidates
    }
    champion = settings.champion
    if champion == "auto":
        # Validation holds too few deadly values to show that another model reads them wrongly.
        sound = [name for name, candidate in chosen.items() if candidates[candidate].follows_prior]
        champion = _champion({name: losses[chosen[name]] for name in sound or chosen}, patients)
    scorer = Scorer(
        validation.recipe,
        {name: candidates[candidate] for name, candidate in chosen.items()},
        {name: candidates[candidate].calibrator(scores[candidate], y) for name, candidate in chosen.items()},
        dict(chosen.values()),
        champion,
    )
    figures = [
        {
            "model": name,
            "ratio": ratio,
            "log_loss": losses[name, ratio].mean(),
            "auroc": auroc(y, scores[name, ratio]),
            "auprc": average_precision_score(y, scores[name, ratio]),
            "is_chosen": chosen[name] == (name, ratio),
        }
        for name, ratio in candidates
    ]
    log_odds = {name: scores[candidate] for name, candidate in chosen.items()}
    return scorer, pl.DataFrame(figures, schema_overrides={"ratio": pl.Int64}), log_odds


def _held_out_losses(model: RiskModel, scores: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's loss under a calibrator that was fitted without its patient."""
    log_odds = np.empty(len(y))
    for fold in range(N_FOLDS):
        is_held = folds == fold
        log_odds[is_held] = model.calibrator(scores[~is_held], y[~is_held]).transform(scores[is_held])
    return log_losses(log_odds, y)


def _champion(losses: dict[str, np.ndarray], patients: np.ndarray) -> str:
    """The best on validation, unless its lead over the usual champion is within two standard errors."""
    best = min(losses, key=lambda name: losses[name].mean())
    if DEFAULT_CHAMPION not in losses:
        return best
    lead, error = paired_difference(losses[DEFAULT_CHAMPION], losses[best], patients)
    return best if lead > 2 * error else DEFAULT_CHAMPION

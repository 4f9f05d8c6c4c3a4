"""Turns a model's log-odds into risks at the natural prevalence, keeping their order."""

from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit

from edrisk.features.estimator import Estimator

# No data set supports more certainty than about one in a million.
WIDEST_LOG_ODDS = 14
FLATTEST_SLOPE = 0.01
# A prior on the slope around 1. It matters only where events are few or separated.
SLOPE_DEVIATION = 0.5


def log_losses(log_odds: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's negative log-likelihood."""
    return -log_expit(np.where(y, log_odds, -log_odds))


def to_risk(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities in the order of the log-odds, never nearer to 0 or 1 than about one in a million."""
    floor = expit(-WIDEST_LOG_ODDS)
    return floor + (1 - 2 * floor) * expit(log_odds)


class Calibrator(Estimator, stored_as="calibrator"):
    """Platt scaling with a positive slope. Unlike isotonic regression it makes no plateaus."""

    @classmethod
    def identity(cls) -> Self:
        """A calibrator that changes nothing."""
        calibrator = cls()
        calibrator.slope_, calibrator.intercept_ = 1.0, 0.0
        return calibrator

    def fit(self, scores: np.ndarray, y: np.ndarray, flattest: float = FLATTEST_SLOPE) -> Self:
        """Learn the slope and intercept from log-odds of rows that the model has not learned from."""
        centre = float(scores.mean())
        centred = scores.astype(float) - centre

        def cost(line: np.ndarray) -> tuple[float, np.ndarray]:
            log_odds = line[0] * centred + line[1]
            errors, pull = expit(log_odds) - y, (line[0] - 1) / SLOPE_DEVIATION**2
            loss = log_losses(log_odds, y).sum() + pull * (line[0] - 1) / 2
            return loss, np.array([(errors * centred).sum() + pull, errors.sum()])

        bounds = [(flattest, None), (None, None)]
        slope, level = minimize(cost, [1, -3], jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-12).x
        self.slope_, self.intercept_ = float(slope), float(level - slope * centre)
        return self

    def relevel(self, scores: np.ndarray, y: np.ndarray) -> Self:
        """Keep the slope, and move the intercept until these rows' mean risk is their event rate."""
        return self.move_to(scores, y.mean())

    def move_to(self, scores: np.ndarray, mean_risk: float) -> Self:
        """Keep the slope, and move the intercept until these rows have this mean risk."""
        log_odds = self.transform(scores)
        self.intercept_ += float(brentq(lambda shift: expit(log_odds + shift).mean() - mean_risk, -50, 50))
        return self

    def transform(self, scores: np.ndarray) -> np.ndarray:
        """Calibrated log-odds."""
        return self.slope_ * scores.astype(float) + self.intercept_

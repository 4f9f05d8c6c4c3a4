"""Logistic regression by maximum likelihood, and with Firth's penalty where separation leaves no maximum."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit
from threadpoolctl import threadpool_limits

from edrisk.models.calibration import log_losses

# Newton's method needs under ten steps where there is a maximum. Under separation its steps never shrink.
STEPS, PENALISED_STEPS = 25, 300
TOLERANCE = 1e-5
_LONGEST_STEP = 5


class Regression(NamedTuple):
    """Each column's weight and standard error, and whether Firth's penalty was used."""

    weights: np.ndarray
    errors: np.ndarray
    is_penalised: bool


def independent_columns(design: np.ndarray) -> np.ndarray:
    """The columns that those before them do not determine, so that each has a weight of its own."""
    basis, kept = np.zeros((design.shape[1], design.shape[1])), list[int]()
    products = design.T @ design
    for column in range(design.shape[1]):
        known = basis[: len(kept)]
        rest = products[column] - known[:, column] @ known
        if rest[column] > 1e-8 * products[column, column]:
            basis[len(kept)] = rest / np.sqrt(rest[column])
            kept.append(column)
    return np.array(kept, dtype=int)


def regress(design: np.ndarray, y: np.ndarray) -> Regression | None:
    """The plain fit, or else the penalised one; None if both fail. The design's columns must be independent."""
    # On matrices this small, threads only wait for each other.
    with threadpool_limits(1):
        return maximise(design, y, is_penalised=False) or maximise(design, y, is_penalised=True)


def maximise(design: np.ndarray, y: np.ndarray, *, is_penalised: bool) -> Regression | None:
    """Fit by Newton's method; None if it does not converge."""

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The likelihood, each row's risk, and the Cholesky factor of the information."""
        log_odds = design @ weights
        risks = expit(log_odds)
        factor = linalg.cholesky((design.T * (risks * (1 - risks))) @ design, lower=True, check_finite=False)
        likelihood = -log_losses(log_odds, y).sum()
        return likelihood + is_penalised * np.log(factor.diagonal()).sum(), risks, factor

    weights = np.zeros(design.shape[1])
    try:
        reached, risks, factor = evaluate(weights)
        for _ in range(PENALISED_STEPS if is_penalised else STEPS):
            inverse = linalg.cho_solve((factor, True), np.eye(len(weights)), check_finite=False)
            residuals, newton = y - risks, inverse
            if is_penalised:
                spreads = risks * (1 - risks)
                leverages = spreads * ((design @ inverse) * design).sum(axis=1)
                residuals = residuals + leverages * (0.5 - risks)
                # The penalty acts as that many more patients. Counting them keeps a lone row from making steps swing.
                newton = np.linalg.inv((design.T * ((1 + leverages) * spreads)) @ design)
            step = newton @ (design.T @ residuals)
            if np.abs(step).max() < TOLERANCE:
                return Regression(weights, np.sqrt(inverse.diagonal()), is_penalised)
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            while (tried := evaluate(weights + step))[0] < reached - 1e-7:
                step /= 2
            weights, (reached, risks, factor) = weights + step, tried
    except np.linalg.LinAlgError:
        # The information has vanished along some direction, which is what separation does.
        return None
    return None

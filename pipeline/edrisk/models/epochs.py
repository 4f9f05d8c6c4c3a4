"""Trains copies of a network side by side, each without its own fifth of the patients, and stops them together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from imblearn.over_sampling import SMOTE
from scipy.special import logit

from edrisk.models.calibration import log_losses

if TYPE_CHECKING:
    from edrisk.models.deep.compiled import Compiled

MOST_EPOCHS, PATIENCE = 50, 5
# An epoch is one pass, but within these numbers of batches. So the cost stops growing at about 20,000 rows.
FEWEST_BATCHES, MOST_BATCHES = 4, 256
MOST_CHECKED, MOST_TRACED = 8_192, 512
# Added to each scaled number while learning. It does the work of dropout, and needs nothing random to be compiled.
NOISE = 0.5


@dataclass(frozen=True)
class Lesson:
    """One copy's rows. `fitting` may hold synthetic ones; `real` and `held` never do."""

    fitting: tuple[np.ndarray, np.ndarray]
    real: tuple[np.ndarray, np.ndarray]
    held: tuple[np.ndarray, np.ndarray]


def plan_lesson(matrix: np.ndarray, y: np.ndarray, is_held: np.ndarray, oversample: bool, seed: int) -> Lesson:
    order = np.random.default_rng(seed).permutation(len(y))
    rows, held = order[~is_held[order]], order[is_held[order]][:MOST_CHECKED]
    fitting = matrix[rows], y[rows]
    if oversample and (rarer := int(np.bincount(y[rows]).min())) > 1:
        fitting = SMOTE(k_neighbors=min(5, rarer - 1), random_state=seed).fit_resample(*fitting)
    return Lesson(fitting, (matrix[rows[:MOST_TRACED]], y[rows[:MOST_TRACED]]), (matrix[held], y[held]))


def train(
    network: "Compiled", lessons: list[Lesson], n_noisy: int, prior: float, seed: int
) -> tuple[list[np.ndarray], dict[str, list[float]]]:
    """Each copy's weights at the epoch with the least held-out loss, and the loss curves.

    The first `n_noisy` columns are numbers. `prior` is the log-odds of the real rows.
    """
    random = np.random.default_rng(seed)
    states = [network.first_state(random) for _ in lessons]
    curves: dict[str, list[float]] = {"training": [], "validation": []}

    def loss(sets: list[tuple[np.ndarray, np.ndarray]]) -> float:
        pairs = zip(states, sets, strict=True)
        losses = [log_losses(network.outputs(state[0], rows) + prior, y) for state, (rows, y) in pairs]
        return float(np.concatenate(losses).mean())

    for epoch in range(MOST_EPOCHS):
        for copy, (matrix, y) in enumerate(lesson.fitting for lesson in lessons):
            n_batches = np.clip(-(-len(y) // network.batch), FEWEST_BATCHES, MOST_BATCHES)
            drawn = np.resize(random.permutation(len(y)), n_batches * network.batch)
            rows = matrix[drawn]
            rows[:, :n_noisy] += NOISE * random.standard_normal((len(rows), n_noisy), dtype=np.float32)
            states[copy] = network.learn(states[copy], rows, y[drawn].astype(np.float32), logit(y.mean()))
        curves["training"].append(loss([lesson.real for lesson in lessons]))
        curves["validation"].append(loss([lesson.held for lesson in lessons]))
        best = int(np.argmin(curves["validation"]))
        if best == epoch:
            weights = [np.array(state[0]) for state in states]
        elif epoch - best >= PATIENCE:
            break
    return weights, curves

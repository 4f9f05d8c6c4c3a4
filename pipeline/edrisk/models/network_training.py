"""Trains copies of a network in step, each without its own fifth of the patients, and stops them together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from edrisk.models.calibration import log_losses

if TYPE_CHECKING:
    from edrisk.models.deep.compiled import Compiled

MOST_EPOCHS, PATIENCE = 50, 5
NEWEST_SHARE = 0.4
# An epoch is one pass, but within these numbers of batches. So the cost stops growing at 16,384 rows.
FEWEST_BATCHES, MOST_BATCHES = 4, 256
MOST_FITTED, MOST_CHECKED, MOST_TRACED = 50_000, 8_192, 512
# Added to each scaled number while learning. It does the work of dropout, and needs nothing random to be compiled.
# It shrinks once the rarer outcome has more rows than this.
NOISE, ROWS_FOR_LESS_NOISE = 0.7, 500


@dataclass(frozen=True)
class FoldData:
    """One copy's rows, each as a matrix and its labels.

    It learns from `fitting`, which alone may hold synthetic rows. `real` gives the training loss, and `held` the
    validation loss.
    """

    fitting: tuple[np.ndarray, np.ndarray]
    real: tuple[np.ndarray, np.ndarray]
    held: tuple[np.ndarray, np.ndarray]


def fold_data(matrix: np.ndarray, y: np.ndarray, is_held: np.ndarray, oversample: bool, seed: int) -> FoldData:
    """Part the rows by `is_held`, and cap each side. `oversample` balances the fitting side with SMOTE."""
    order = np.random.default_rng(seed).permutation(len(y))
    rows, held = order[~is_held[order]][:MOST_FITTED], order[is_held[order]][:MOST_CHECKED]
    fitting = matrix[rows], y[rows]
    if oversample and (rarer := int(np.bincount(y[rows]).min())) > 1:
        # Here, so that a night need not import it.
        from imblearn.over_sampling import SMOTE

        fitting = SMOTE(k_neighbors=min(5, rarer - 1), random_state=seed).fit_resample(*fitting)
    return FoldData(fitting, (matrix[rows[:MOST_TRACED]], y[rows[:MOST_TRACED]]), (matrix[held], y[held]))


def train(
    network: "Compiled", fold_sets: list[FoldData], n_noisy: int, real_y: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, list[float]]]:
    """Each copy's weights at the epoch with the least held-out loss, and the loss curves.

    The first `n_noisy` columns are numbers.
    """
    random = np.random.default_rng(seed)
    prior, noise = logit(real_y.mean()), NOISE * min(1, ROWS_FOR_LESS_NOISE / np.bincount(real_y).min()) ** 0.5
    states = [network.initial_state(random) for _ in fold_sets]
    smoothed = kept = np.array([weights for weights, _ in states])
    curves: dict[str, list[float]] = {"training": [], "validation": []}

    def loss(sets: list[tuple[np.ndarray, np.ndarray]]) -> float:
        pairs = zip(smoothed, sets, strict=True)
        losses = [log_losses(network.outputs(weights, rows) + prior, y) for weights, (rows, y) in pairs]
        return float(np.concatenate(losses).mean())

    for epoch in range(MOST_EPOCHS):
        for copy, (matrix, y) in enumerate(data.fitting for data in fold_sets):
            n_batches = np.clip(-(-len(y) // network.batch), FEWEST_BATCHES, MOST_BATCHES)
            drawn = np.resize(random.permutation(len(y)), n_batches * network.batch)
            rows = matrix[drawn]
            rows[:, :n_noisy] += noise * random.standard_normal((len(rows), n_noisy), dtype=np.float32)
            states[copy] = network.train_epoch(states[copy], rows, y[drawn].astype(np.float32), logit(y.mean()))
        # A running mean of the epochs' weights is rid of the jitter of the last few batches.
        latest = np.array([weights for weights, _ in states])
        smoothed = smoothed + (latest - smoothed) * (NEWEST_SHARE if epoch else 1)
        curves["training"].append(loss([data.real for data in fold_sets]))
        curves["validation"].append(loss([data.held for data in fold_sets]))
        best = int(np.argmin(curves["validation"]))
        if best == epoch:
            kept = smoothed
        elif epoch - best >= PATIENCE:
            break
    return kept, curves

"""Puts variables on one scale, for distances and for linear models."""

from typing import Self

import numpy as np

from edrisk.features.estimator import Estimator

SKEWED = 1.5


class Scaler(Estimator, stored_as="scaler"):
    """Clips to the range seen in training, takes logarithms of long-tailed columns, and standardises.

    Clipping keeps one wild value from carrying a linear model's risk to 0 or 1.
    """

    def fit(self, matrix: np.ndarray, y: object = None) -> Self:
        """Learn each column's range, skew, mean and deviation from a matrix without gaps."""
        self.lowest_, median, self.highest_ = np.quantile(matrix, [0.0005, 0.5, 0.9995], axis=0, method="nearest")
        clipped = matrix.clip(self.lowest_, self.highest_)
        centred = clipped - clipped.mean(axis=0, dtype=float)
        is_skewed = (centred * centred * centred).mean(axis=0) > SKEWED * centred.std(axis=0) ** 3
        self.is_logged_ = is_skewed & (self.lowest_ >= 0) & (median > 0)
        self.shift_ = median / 10
        reshaped = self._reshape(matrix)
        self.mean_, deviation = reshaped.mean(axis=0), reshaped.std(axis=0)
        self.deviation_ = np.where(self.lowest_ < self.highest_, deviation, 1)
        return self

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """The scaled matrix, in single precision."""
        return np.ascontiguousarray((self._reshape(matrix) - self.mean_) / self.deviation_, dtype=np.float32)

    def _reshape(self, matrix: np.ndarray) -> np.ndarray:
        reshaped = matrix.clip(self.lowest_, self.highest_).astype(float)
        reshaped[:, self.is_logged_] = np.log(reshaped[:, self.is_logged_] + self.shift_[self.is_logged_])
        return reshaped

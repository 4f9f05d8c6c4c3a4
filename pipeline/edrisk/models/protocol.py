"""What every model does. Adding one is a file with a subclass, and a line in registry.py."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import polars as pl

from edrisk.estimator import Estimator
from edrisk.features.inputs import Inputs


class RiskModel(Estimator):
    # Whether training also tries the model on each undersampled set.
    is_undersampled: ClassVar[bool] = False

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    @abstractmethod
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self: ...

    @abstractmethod
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        """Log-odds before calibration."""

    @abstractmethod
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        """snapshot, subject, contribution: how far each input moved the log-odds from the model's baseline."""

    def refit(self, inputs: Inputs, y: np.ndarray) -> Self:
        """A new model on these rows. One that tunes itself keeps what it chose, so its calibration still holds."""
        return type(self)(self.seed).fit(inputs, y)


def by_subject(amounts: np.ndarray, subjects: Sequence[str] | np.ndarray) -> pl.DataFrame:
    """Sum a snapshot × feature matrix into the long form of `contributions`. Subjects may differ by snapshot."""
    rows, columns = np.nonzero(amounts)
    names = np.broadcast_to(np.asarray(subjects, dtype=object), amounts.shape)[rows, columns]
    return (
        pl.DataFrame(
            {"snapshot": rows, "subject": names.tolist(), "contribution": amounts[rows, columns]},
            {"snapshot": pl.Int64, "subject": pl.String, "contribution": pl.Float64},
        )
        .group_by("snapshot", "subject", maintain_order=True)
        .sum()
    )

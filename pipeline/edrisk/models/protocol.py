"""What every model does. docs/explanation/architecture.md says how to add one."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import polars as pl

from edrisk.features.estimator import Estimator
from edrisk.features.inputs import Inputs
from edrisk.models.calibration import FLATTEST_SLOPE, Calibrator
from edrisk.snapshots.frames import Snapshots


class RiskModel(Estimator):
    """The base of every model. Results have a row per snapshot, in order, and `seed` fixes all that is random."""

    # Whether training also tries the model on each undersampled set.
    is_undersampled: ClassVar[bool] = False
    # Of each outcome. A model that holds some of its rows out needs more.
    fewest_patients: ClassVar[int] = 1
    # Whether its risk never falls as a value of the prior moves away from normal, and triples at a deadly one.
    follows_prior: ClassVar[bool] = False
    # Calibration flattens its log-odds no further.
    flattest_slope: ClassVar[float] = FLATTEST_SLOPE

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    @classmethod
    def why_not(cls, inputs: Inputs, y: np.ndarray) -> str | None:
        """Why the model cannot be fitted on these rows, if it cannot."""
        if not inputs.matrix.shape[1] or not np.ptp(inputs.matrix, axis=0).any():
            return "no variable differs between the rows"
        patients = inputs.snapshots.patients
        if min(len(np.unique(patients[y == label])) for label in (0, 1)) < cls.fewest_patients:
            return f"it needs {cls.fewest_patients} patients with the outcome and as many without it"
        return None

    @abstractmethod
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        """Learn from the inputs and their labels of 0 and 1. `why_not` says beforehand whether they suffice."""

    @abstractmethod
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        """Log-odds before calibration, at the prevalence of the rows that `fit` was given."""

    @abstractmethod
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        """snapshot, subject, contribution: how far each input moved the log-odds from the model's baseline."""

    def calibrator(self, scores: np.ndarray, y: np.ndarray) -> Calibrator:
        """A calibrator fitted to this model's log-odds of rows that it has not learned from."""
        return Calibrator().fit(scores, y, self.flattest_slope)

    def for_site(self, history: Snapshots, is_new: bool) -> Self:
        """The model as it must read one site's charts, given what they hold. It learns nothing from their labels."""
        return self

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Whether each row is called a case: at a risk above one half, unless the model has a rule of its own."""
        return self.decision_function(inputs) > 0

    def loss_curves(self) -> dict[str, list[float]]:
        """A network's "training" and "validation" log-loss per epoch. Other models have none."""
        return {}

    def selected(self, inputs: Inputs) -> list[str] | None:
        """Which of the recipe's `names_` the model kept, if it selects."""
        return None

    def refit(self, inputs: Inputs, y: np.ndarray) -> Self:
        """A new model on these rows. One that tunes itself keeps what it chose, so its calibration still holds."""
        return type(self)(self.seed).fit(inputs, y)


def by_subject(by_feature: np.ndarray, subjects: Sequence[str], chosen: np.ndarray | None = None) -> pl.DataFrame:
    """Sum a snapshot × feature matrix into the long form of `contributions`.

    `subjects` has one for each feature, unless `chosen` gives each cell's position among them.
    """
    names = pl.Series(subjects, dtype=pl.String).unique().sort()
    codes = pl.Series(subjects, dtype=pl.Enum(names)).to_physical().to_numpy().astype(np.intp)
    cells = np.arange(len(by_feature))[:, None] * len(names) + (codes if chosen is None else codes[chosen])
    # Ten times faster than a group_by, since most groups have one row.
    sums = np.bincount(cells.ravel(), by_feature.ravel(), len(by_feature) * len(names))
    sums = sums.astype(float, copy=False).reshape(len(by_feature), len(names))
    rows, columns = np.nonzero(is_filled := sums != 0)
    return pl.DataFrame({"snapshot": rows, "subject": names.gather(columns), "contribution": sums[is_filled]})

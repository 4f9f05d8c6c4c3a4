"""The ED paper's features: screened and imputed last values beside the diagnoses' components."""

from typing import Self

import numpy as np
import polars as pl

from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.estimator import Estimator
from edrisk.features.impute import ForestImputer
from edrisk.features.scale import Scaler
from edrisk.features.screen import MissingnessScreen
from edrisk.snapshots.frames import Snapshots

DIAGNOSES = "diagnoses"


class Recipe(Estimator, stored_as="recipe"):
    """Joins a fitted screen, imputer and reducer into one scaled matrix."""

    def __init__(self, screen: MissingnessScreen, imputer: ForestImputer, reducer: DiagnosisReducer) -> None:
        self.screen = screen
        self.imputer = imputer
        self.reducer = reducer

    def fit(self, completed: pl.DataFrame, components: np.ndarray) -> Self:
        """Name the columns and fit the scaler, given the imputer's table and the reducer's components.

        `names_` gives each column's own name, and `subjects_` the variable that it comes from.
        """
        self.subjects_, self.names_ = [], []
        for variable, category in self._columns(completed):
            self.subjects_.append(variable)
            self.names_.append(variable if category is None else f"{variable} = {category}")
        self.subjects_ += [DIAGNOSES] * components.shape[1]
        self.names_ += [f"diagnosis component {number + 1}" for number in range(components.shape[1])]
        self.scaler_ = Scaler().fit(self._unscaled(completed, components))
        return self

    def join(self, completed: pl.DataFrame, components: np.ndarray) -> np.ndarray:
        """The scaled matrix of an imputed table and its rows' components."""
        return self.scaler_.transform(self._unscaled(completed, components))

    def complete(self, snapshots: Snapshots) -> pl.DataFrame:
        """Screen and impute: a row per snapshot, with no value missing."""
        return self.imputer.transform(self.screen.transform(snapshots))

    def transform(self, snapshots: Snapshots) -> np.ndarray:
        """Screen, impute, reduce and scale: a row per snapshot, and a column for each of `names_`."""
        return self.join(self.complete(snapshots), self.reducer.transform(snapshots))

    @staticmethod
    def _columns(table: pl.DataFrame) -> list[tuple[str, str | None]]:
        """Of two categories the rarer has a column. Of more, each has: a tree is slow to find the one left out."""
        return [
            (variable, category)
            for variable, kind in table.schema.items()
            for category in (kind.categories[int(len(kind.categories) <= 2) :] if isinstance(kind, pl.Enum) else [None])
        ]

    def _unscaled(self, completed: pl.DataFrame, components: np.ndarray) -> np.ndarray:
        columns = [
            (completed[variable] if category is None else completed[variable] == category).to_numpy()
            for variable, category in self._columns(completed)
        ]
        return np.column_stack([*columns, components]).astype(np.float32)

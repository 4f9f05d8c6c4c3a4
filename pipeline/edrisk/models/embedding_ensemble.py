"""Embeddings of the categorical variables, joined to the numeric ones, in an ensemble of five dense networks."""

import numpy as np
import polars as pl
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.screen import FEWEST_VISITS, MOST_CATEGORIES
from edrisk.models.networks import Network


class EmbeddingEnsemble(Network, stored_as="embedding_ensemble"):
    """Five dense networks that embed each categorical variable, each trained without a fifth of the patients.

    It follows "Ensemble Learning based Cardiovascular Disease Prediction Combining with Predictive Analytics & Risk
    Stratification" (Communications on Applied Nonlinear Analysis 32(9s), 2025), which does not specify its ensemble or
    layer sizes. Levels are coded from the commonest, which is 0. The next two codes are "other" and "missing". A number
    with only a few whole values, such as a triage level, is both embedded and kept as a number. Any other number that
    can be missing has an embedding for just that.
    """

    architecture = "embedded"
    is_always_an_ensemble = True

    @property
    @override
    def _n_codes(self) -> int:
        return len(self.levels_)

    @override
    def _fit(self, inputs: Inputs, y: np.ndarray) -> None:
        table = inputs.recipe.screen.transform(inputs.snapshots)
        self.levels_: dict[str, list] = {}
        for column in table:
            levels = _levels(column, inputs.snapshots.patients)
            if isinstance(column.dtype, pl.Enum) or len(levels) > 1 or column.null_count() >= FEWEST_VISITS:
                self.levels_[column.name] = levels
        words = {name for name, kind in table.schema.items() if isinstance(kind, pl.Enum)}
        self.numeric_ = np.flatnonzero([subject not in words for subject in inputs.recipe.subjects_])
        super()._fit(inputs, y)

    @override
    def _matrix(self, inputs: Inputs) -> np.ndarray:
        table = inputs.recipe.screen.transform(inputs.snapshots)
        codes = [_codes(table[variable], levels) for variable, levels in self.levels_.items()]
        return np.column_stack([inputs.matrix[:, self.numeric_], *codes]).astype(np.float32)

    @override
    def _subjects(self, inputs: Inputs) -> list[str]:
        return [*(inputs.recipe.subjects_[column] for column in self.numeric_), *self.levels_]


def _levels(column: pl.Series, patients: np.ndarray) -> list:
    """Those that enough patients have, commonest first. A number that measures something has none."""
    if isinstance(column.dtype, pl.Enum):
        return column.dtype.categories.to_list()
    known = column.drop_nulls()
    if known.n_unique() > MOST_CATEGORIES or (known != known.round()).any():
        return []
    counted = pl.DataFrame({"level": column, "patient": patients}).drop_nulls().group_by("level").n_unique()
    common = counted.filter(pl.col("patient") >= FEWEST_VISITS).sort("patient", "level", descending=[True, False])
    return common["level"].to_list()


def _codes(column: pl.Series, levels: list) -> np.ndarray:
    codes = np.full(len(column), len(levels))
    for code, level in enumerate(levels):
        codes[column.eq_missing(level).to_numpy()] = code
    return codes + column.is_null().to_numpy()

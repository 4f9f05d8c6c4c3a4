"""Random-forest imputation in one pass, with each forest checked on patients that it has not seen."""

import warnings
from typing import Self

import lightgbm as lgb
import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score, r2_score

from edrisk.features.estimator import Estimator
from edrisk.features.forests import grow_forest
from edrisk.runtime.threads import side_by_side

HELD_OUT_SHARE = 0.2
# More rows no longer improve forests of this size, and the cap keeps their cost flat as history grows.
MOST_ROWS = 8_000
# In a table of so many rows, even a variable that is mostly missing has about that many.
AMPLE_ROWS = 5 * MOST_ROWS
FEWEST_ROWS = 20
TREES = 30
# Among many variables, the less related ones cost a forest time and add nothing.
MOST_PREDICTORS = 40
_ALWAYS_PREDICT = ("age", "sex")
FOREST = {
    "boosting": "rf",
    "num_leaves": 64,
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.5,
    "bagging_fraction": 0.632,
    "bagging_freq": 1,
    "max_bin": 63,
    "num_threads": 1,
    "bin_construct_sample_cnt": 2_000,
    "force_row_wise": True,
    "deterministic": True,
    "verbose": -1,
}


def _as_numbers(table: pl.DataFrame) -> np.ndarray:
    return table.select(pl.all().to_physical().cast(pl.Float32)).to_numpy(order="c", writable=True)


def _blank_unrelated(rows: np.ndarray, column: int, is_always_used: np.ndarray) -> np.ndarray:
    """Make the columns that correlate least with this one constant, so that its forest passes them over."""
    if rows.shape[1] > MOST_PREDICTORS + 1 and len(rows) >= FEWEST_ROWS:
        # Clipped, so that a few wild values do not decide.
        scores = _standardised(_standardised(rows[:2_000]).clip(-3, 3))
        closeness = np.where(is_always_used, np.inf, np.abs(np.einsum("r,rc->c", scores[:, column], scores)))
        closeness[column] = np.inf
        rows[:, np.argsort(-closeness, kind="stable")[MOST_PREDICTORS + 1 :]] = 0
    return rows


def _standardised(rows: np.ndarray) -> np.ndarray:
    deviation = rows.std(axis=0, dtype=float)
    return (rows - rows.mean(axis=0, dtype=float)) / np.where(deviation > 0, deviation, 1)


class ForestImputer(Estimator, stored_as="imputer"):
    """One forest per variable, on the others filled with their mean or mode.

    A forest whose held-out R² or κ is not above `floor` gives way to the mean or mode.
    """

    def __init__(self, floor: float = 0, seed: int = 0) -> None:
        self.floor = floor
        self.seed = seed

    def fit(self, table: pl.DataFrame, y: object = None, groups: np.ndarray | None = None) -> Self:
        """Learn from a table of the screen's. Rows with equal `groups` are one patient's, and are held out together."""
        random = np.random.default_rng(self.seed)
        _, members = np.unique(np.arange(len(table)) if groups is None else groups, return_inverse=True)
        is_held_out = (random.permutation(members.max() + 1) < HELD_OUT_SHARE * (members.max() + 1))[members]
        order = random.permutation(len(table))
        numbers, is_held_out = _as_numbers(table)[order], is_held_out[order]
        is_known = ~np.isnan(numbers)
        self.n_categories_ = [len(kind.categories) if isinstance(kind, pl.Enum) else 0 for kind in table.dtypes]
        self.fills_ = np.array(
            [
                self._typical(numbers[is_known[:, column] & ~is_held_out, column], column)
                for column in range(table.width)
            ],
            dtype=np.float32,
        )
        filled, is_always_used = np.where(is_known, numbers, self.fills_), np.isin(table.columns, _ALWAYS_PREDICT)

        def grow(column: int) -> tuple[lgb.Booster | None, float | None]:
            fitting = np.flatnonzero(is_known[:, column] & ~is_held_out)[:MOST_ROWS]
            checking = np.flatnonzero(is_known[:, column] & is_held_out)[:MOST_ROWS]
            return self._grow(column, _blank_unrelated(filled[fitting], column, is_always_used), filled[checking])

        with warnings.catch_warnings(action="ignore", category=UserWarning):
            grown = side_by_side(grow, range(table.width), "Growing imputers")
        self.forests_ = [forest for forest, _ in grown]
        self.quality_ = pl.DataFrame(
            {
                "variable": table.columns,
                "metric": ["kappa" if n else "r2" for n in self.n_categories_],
                "score": pl.Series([score for _, score in grown], dtype=pl.Float64),
                "method": [
                    "forest" if forest else "mode" if n else "mean"
                    for forest, n in zip(self.forests_, self.n_categories_, strict=True)
                ],
            }
        )
        return self

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with every gap filled and its known values unchanged. Its columns must be those of `fit`."""
        numbers = _as_numbers(table)
        is_missing = np.isnan(numbers)
        filled, columns = np.where(is_missing, self.fills_, numbers), list(table.schema.items())

        def complete(column: int) -> pl.Series:
            values, rows = filled[:, column].copy(), is_missing[:, column]
            if (forest := self.forests_[column]) and rows.any():
                values[rows] = self._predict(forest, column, filled[rows])
            name, kind = columns[column]
            if isinstance(kind, pl.Enum):
                return kind.categories.gather(values.astype(int)).cast(kind).alias(name)
            return pl.Series(name, values)

        return pl.DataFrame(side_by_side(complete, range(table.width), "Imputing"))

    def _typical(self, known: np.ndarray, column: int) -> float:
        if not len(known):
            return 0.0
        return float(np.bincount(known.astype(int)).argmax() if self.n_categories_[column] else known.mean(dtype=float))

    def _grow(self, column: int, fitting: np.ndarray, checking: np.ndarray) -> tuple[lgb.Booster | None, float | None]:
        target, truth = fitting[:, column], checking[:, column]
        if len(target) < FEWEST_ROWS or len(np.unique(truth)) < 2:
            return None, None
        predictors = np.delete(fitting, column, axis=1)
        data = lgb.Dataset(predictors, target, params=FOREST) if predictors.size else None
        if data is None or not any(map(data.construct().feature_num_bin, range(predictors.shape[1]))):
            return None, None
        classes = self.n_categories_[column]
        # Squared error on 0 and 1 is the Gini criterion, and needs one forest where softmax would need two.
        objective = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "regression"}
        forest = grow_forest({**FOREST, **objective, "seed": self.seed + column}, data, TREES)
        guesses = self._predict(forest, column, checking)
        score = float((cohen_kappa_score if classes else r2_score)(truth, guesses))
        return (forest if score > self.floor else None), score

    def _predict(self, forest: lgb.Booster, column: int, filled: np.ndarray) -> np.ndarray:
        guesses = np.asarray(forest.predict(np.delete(filled, column, axis=1), num_threads=1))
        if guesses.ndim == 2:
            return guesses.argmax(axis=1)
        return (guesses > 0.5).astype(int) if self.n_categories_[column] else guesses

"""Exact TreeSHAP values of LightGBM boosters, for many rows at once.

They are those of `pred_contrib`, which walks every tree for every row. But what a leaf adds to a row's values depends
only on which of its path's conditions the row meets. The rows show few such patterns, and each is worked out once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import lightgbm as lgb
import numpy as np
import polars as pl
from scipy import sparse

# So that the steps work within the processor's cache.
_ROWS_AT_ONCE, _CONDITIONS_AT_ONCE = 512, 256
# A leaf's number and its pattern share 63 bits.
_DEEPEST = 40
# The bits of LightGBM's `decision_type`.
_CATEGORICAL, _MISSING_GOES_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


@dataclass(frozen=True)
class _Leaves:
    """The leaves whose paths ask about the same number of features. The matrices are place on the path × leaf."""

    values: np.ndarray
    conditions: np.ndarray
    # The share of the training rows that meet the condition, among those that get so far.
    shares: np.ndarray
    # For each place, the features that are asked about there, and a matrix of those × leaf with a 1 for each leaf's.
    features: list[tuple[np.ndarray, sparse.csr_array]]

    def add_effects(self, is_met: np.ndarray, total: np.ndarray) -> None:
        """Add to the feature × row matrix `total`, given the condition × row matrix `is_met`."""
        depth, n_leaves = self.conditions.shape
        bits = np.min_scalar_type(2**depth - 1)
        patterns = np.zeros((n_leaves, is_met.shape[1]), bits)
        for conditions in self.conditions[::-1]:
            patterns += patterns
            patterns |= is_met[conditions]
        seen, places = _distinct(patterns + (np.arange(n_leaves) << depth)[:, None], n_leaves << depth)
        by_leaf = np.empty(places.shape)
        for (features, sums), effects in zip(self.features, self._effects(seen), strict=True):
            total[features] += sums @ effects.take(places, out=by_leaf, mode="clip")

    def _effects(self, seen: np.ndarray) -> np.ndarray:
        """A Shapley value is the integral of a polynomial, which Gauss's rule gives exactly from a few points."""
        depth = len(self.conditions)
        shares = self.shares.take(seen >> depth, axis=1)
        steps = (seen >> np.arange(depth)[:, None] & 1) - shares
        integrals = np.zeros_like(shares)
        for point, weight in zip(*np.polynomial.legendre.leggauss((depth + 1) // 2), strict=True):
            factors = shares + steps * ((point + 1) / 2)
            integrals += factors.prod(axis=0) * (weight / 2) / factors
        return integrals * steps * self.values[seen >> depth]


class TreeShap:
    """The summed values of boosters of one output. Raises ValueError for trees with categories, or very deep ones."""

    def __init__(self, boosters: Sequence[lgb.Booster]) -> None:
        paths = _paths("".join(booster.model_to_string() for booster in boosters))
        _, firsts, numbers = np.unique(paths["edge"].to_numpy(), return_index=True, return_inverse=True)
        self._conditions = [paths[name].to_numpy()[firsts] for name in ("feature", "above", "up_to", "or_missing")]
        self._leaves = []
        for (depth,), rows in sorted(paths.with_columns(condition=numbers).partition_by("depth", as_dict=True).items()):
            if depth > _DEEPEST:
                raise ValueError(f"A tree asks about more than {_DEEPEST} features on the way to one leaf.")
            values, conditions, shares, features = (
                np.ascontiguousarray(rows[name].to_numpy().reshape(-1, depth).T)
                for name in ("value", "condition", "share", "feature")
            )
            self._leaves.append(_Leaves(values[0], conditions, shares, list(map(_by_feature, features))))

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """A row × feature matrix of contributions. Not even a row's last bits depend on the other rows."""
        contributions = np.zeros(matrix.shape)
        for start in range(0, len(matrix), _ROWS_AT_ONCE):
            columns = np.ascontiguousarray(matrix[start : start + _ROWS_AT_ONCE].T, float)
            is_met, total = self._are_met(columns), np.zeros(columns.shape)
            for leaves in self._leaves:
                leaves.add_effects(is_met, total)
            contributions[start : start + _ROWS_AT_ONCE] = total.T
        return contributions

    def _are_met(self, columns: np.ndarray) -> np.ndarray:
        is_met = np.empty((len(self._conditions[0]), columns.shape[1]), bool)
        for start in range(0, len(is_met), _CONDITIONS_AT_ONCE):
            some = slice(start, start + _CONDITIONS_AT_ONCE)
            features, above, up_to, or_missing = (each[some, None] for each in self._conditions)
            values = columns[features[:, 0]]
            is_met[some] = (~(values <= above) & (values <= up_to)) | (np.isnan(values) & or_missing)
        return is_met


def _by_feature(features: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    distinct, places = np.unique(features, return_inverse=True)
    return distinct, sparse.csr_array((np.ones(len(features)), (places, np.arange(len(features)))))


def _distinct(numbers: np.ndarray, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers, all below `end`, and each cell's place among them. Few need no sorting."""
    if end > 4 * numbers.size:
        return np.unique(numbers, return_inverse=True)
    is_seen, places = np.zeros(end, bool), np.empty(end, np.intp)
    is_seen[numbers] = True
    seen = np.flatnonzero(is_seen)
    places[seen] = np.arange(len(seen))
    return seen, places.take(numbers)


def _paths(models: str) -> pl.DataFrame:
    """A row per leaf and feature on its path, with all that the path asks of that feature. `edge` identifies that."""

    def field(name: str, kind: type = int) -> np.ndarray:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", models)).split(), kind)

    n_leaves, kinds, limits = field("num_leaves"), field("decision_type"), field("threshold", float)
    if (kinds & (_CATEGORICAL | _ZERO_IS_MISSING)).any():
        raise ValueError("Only splits of numbers, with NaN for a missing one, can be explained.")
    # Nodes are numbered through all the trees: first the splits, and then the leaves.
    first_split = np.repeat(np.cumsum(n_leaves - 1) - (n_leaves - 1), n_leaves - 1)
    first_leaf = np.repeat(np.cumsum(n_leaves) - n_leaves, n_leaves - 1) + len(kinds)
    counts = np.concatenate([field("internal_count"), field("leaf_count")])
    parents, is_left = np.full(len(counts), -1), np.zeros(len(counts), bool)
    for side in ("left", "right"):
        children = field(f"{side}_child")
        children = np.where(children >= 0, first_split + children, first_leaf + ~children)
        parents[children], is_left[children] = np.arange(len(kinds)), side == "left"

    # An edge has the number of the node that it leads to. Every leaf is followed up to its root.
    steps, reached = [], np.tile(np.arange(len(kinds), len(counts)), (2, 1))
    while reached.size:
        steps.append(reached[:, parents[reached[1]] >= 0])
        reached = np.stack([steps[-1][0], parents[steps[-1][1]]])
    leaves, edges = np.concatenate(steps, axis=1)
    splits, is_left = parents[edges], is_left[edges]
    # A split that has met no missing value takes one for 0.
    missing_goes_left = np.where(kinds & _NAN_IS_MISSING, kinds & _MISSING_GOES_LEFT > 0, limits >= 0)
    columns = {
        "leaf": leaves,
        "edge": edges,
        "value": field("leaf_value", float)[leaves - len(kinds)],
        "feature": field("split_feature")[splits],
        # No number is at or below NaN, not even minus infinity.
        "above": np.where(is_left, np.nan, limits[splits]),
        "up_to": np.where(is_left, limits[splits], np.inf),
        "or_missing": missing_goes_left[splits] == is_left,
        "share": counts[edges] / counts[splits],
    }
    return (
        pl.DataFrame(columns)
        .group_by("leaf", "feature")
        .agg(
            pl.first("edge", "value"), pl.max("above"), pl.min("up_to"), pl.all("or_missing"), pl.col("share").product()
        )
        .sort("leaf", "feature")
        .with_columns(depth=pl.len().over("leaf"))
    )

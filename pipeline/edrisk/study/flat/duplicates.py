"""Groups the rows that must stay on one side of every split: a patient's, and those that are identical."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from edrisk.core.small_counts import count

# Identical rows are copies unless columns shuffled apart from each other give this share as many.
BY_CHANCE = 0.1
# Folds cannot be balanced around a group with more of the rows than this.
LARGEST_GROUP_SHARE = 0.02


class RowGroups(NamedTuple):
    """Each row's group and whether it counts, which a dropped copy does not, with notes for the report."""

    groups: np.ndarray
    is_counted: np.ndarray
    notes: list[str]


def group_rows(used: pl.DataFrame, y: np.ndarray, patients: pl.Series | None, counts_copies: bool) -> RowGroups:
    """Group the rows that share a patient or are identical. Copies count once unless `counts_copies`.

    `used` holds the columns that the models see, so that an id cannot hide a copy.
    """
    random, everything = np.random.default_rng(0), np.ones(len(used), dtype=bool)
    codes = used.select(pl.all().rank("dense").fill_null(0)).to_numpy()
    patterns = _patterns(codes)
    n_repeats = len(used) - len(np.unique(patterns))
    by_chance = len(used) - len(np.unique(_patterns(random.permuted(codes, axis=0))))
    keys, is_counted, notes = [patterns], everything, ["No two rows are duplicates on the columns used."]
    repeats = f"{count(n_repeats, len(used))} rows are duplicates of an earlier one on the columns used"
    are_copies = by_chance < BY_CHANCE * n_repeats
    if are_copies and counts_copies:
        notes = [f"{repeats}. Every row counts, and a row and its copies stay on one side of every split."]
    elif are_copies:
        is_counted = pl.Series(2 * patterns + y).is_first_distinct().to_numpy()
        notes = [f"{repeats}. A row and its copies count once; any that differ in the outcome stay in one fold."]
    elif n_repeats:
        coarse = f"{repeats}, as different patients' rows would be with columns this coarse. Every row counts"
        if np.bincount(patterns).max() > max(LARGEST_GROUP_SHARE * len(used), 10):
            keys, notes = [], [f"{coarse}, and they are too many to be kept on one side of a split."]
        else:
            notes = [f"{coarse}, and identical rows stay on one side of every split."]
    if patients is not None:
        keys.append(patient_numbers(patients))
    return RowGroups(_connected(keys, len(used)), is_counted, notes)


def copies_of(first: pl.DataFrame, second: pl.DataFrame) -> tuple[np.ndarray, bool]:
    """Which rows of `second` are identical to one of `first`, and whether they are more than coarse columns explain."""
    codes = pl.concat([first, second]).select(pl.all().rank("dense").fill_null(0)).to_numpy()
    ours, theirs = codes[: len(first)], codes[len(first) :]
    is_shared, by_chance = (
        _patterns(np.vstack([ours, rows]))[len(first) :] < len(first)
        for rows in (theirs, np.random.default_rng(0).permuted(theirs, axis=0))
    )
    is_same_table = first.sort(first.columns).equals(second.sort(first.columns))
    return is_shared, is_same_table or 2 * by_chance.sum() < is_shared.sum()


def patient_numbers(ids: pl.Series) -> np.ndarray:
    """A number per id. A row without an id is a patient of its own."""
    ranks = ids.rank("dense").fill_null(0).to_numpy()
    return np.where(ranks, ranks, -np.arange(len(ids)))


def _patterns(codes: np.ndarray) -> np.ndarray:
    """A number per distinct row. Rows in which nothing is known are not copies of each other."""
    is_blank = ~codes.any(axis=1)
    frame = pl.DataFrame(np.column_stack([codes, is_blank * (1 + np.arange(len(codes)))]), orient="row")
    return frame.with_row_index().select(pl.min("index").over(frame.columns))["index"].to_numpy().astype(np.int64)


def _connected(keys: list[np.ndarray], n_rows: int) -> np.ndarray:
    rows = np.arange(n_rows)
    firsts = [rows]
    for key in keys:
        _, first, members = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[members])
    ends = (np.tile(rows, len(firsts)), np.concatenate(firsts))
    return connected_components(sparse.coo_array((np.ones(len(ends[0])), ends), (n_rows, n_rows)), directed=False)[1]

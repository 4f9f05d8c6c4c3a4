"""Finds a column that tells patients apart under any name: rows that share its value also share what a person keeps."""

from typing import NamedTuple

import numpy as np
import polars as pl

from edrisk.features.screen import MOST_CATEGORIES
from edrisk.study.flat.columns import is_age, is_sex

# Of the disagreement between strangers, the share that must be gone within a value: to group by it, and for an id.
_ALIKE, _SAME = 0.8, 0.98
_FEWEST_DISAGREEMENTS, _MOST_PAIRS = 10, 500
# A value that more of the rows have is no patient's, and folds could not be balanced around it.
_LARGEST_SHARE = 0.1


class PatientColumn(NamedTuple):
    """A column whose equal values mark one patient's rows."""

    name: str
    # False for a measurement that a patient keeps from row to row, and that strangers may share.
    is_id: bool


def patient_column(cells: dict[str, pl.DataFrame], y: np.ndarray) -> PatientColumn | None:
    """The column whose equal values best fix the sex, or else the age and the outcome."""
    random, names = np.random.default_rng(0), list(cells)
    ranks = [
        each.select(pl.struct("number", "label").rank("dense") * pl.col("label").is_not_null())
        for each in cells.values()
    ]
    # Copies agree in everything, and are dealt with apart. The file's own order must not decide who is compared.
    codes = random.permutation(np.unique(np.column_stack([*ranks, y + 1]), axis=0))
    sexes, ages = ([n for n, name in enumerate(names) if is_so(name)] for is_so in (is_sex, is_age))
    best, found = 0.0, None
    for n, name in enumerate(names):
        rows = np.flatnonzero(codes[:, n])
        sizes = np.unique(codes[rows, n], return_counts=True)[1]
        if len(sizes) <= MOST_CATEGORIES or sizes.max() > _LARGEST_SHARE * len(codes):
            continue
        fixed = _fixed_by(codes, rows[np.argsort(codes[rows, n], kind="stable")], n, random)
        # The outcome alone would not do: the day on which a follow-up ended fixes that too.
        strength = max([0, *fixed[sexes], *np.minimum(fixed[ages], fixed[-1])])
        if strength >= _ALIKE and strength > best:
            numbers = cells[name]["number"]
            best, found = strength, PatientColumn(name, strength >= _SAME and (numbers == numbers.round()).all())
    return found


def _fixed_by(codes: np.ndarray, order: np.ndarray, key: int, random: np.random.Generator) -> np.ndarray:
    """For each other column, how much less often it differs within a value of the key than between adjacent values.

    Adjacent values are the yardstick, so that a measurement fixes neither its own bands nor what it foretells.
    """
    is_same = np.diff(codes[order, key]) == 0
    within, between = (random.permutation(np.flatnonzero(side))[:_MOST_PAIRS] for side in (is_same, ~is_same))
    differing = (codes[order[within]] != codes[order[within + 1]]).sum(axis=0)
    expected = (codes[order[between]] != codes[order[between + 1]]).mean(axis=0) * len(within)
    fixed = np.where(expected >= _FEWEST_DISAGREEMENTS, 1 - differing / expected.clip(1), 0)
    fixed[key] = 0
    return fixed

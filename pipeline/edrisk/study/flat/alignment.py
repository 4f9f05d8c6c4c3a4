"""Reads a test file's column as the first file's was read, and tells whether the two can mean the same."""

import shlex

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import FEWEST_SHOWN, count, share_or_bound
from edrisk.models.auroc import auroc
from edrisk.study.flat import columns
from edrisk.study.flat.columns import OTHER, Variable
from edrisk.study.flat.selection import placeholder_warnings

# How well a column's values tell the files apart, as an AUROC: from where it is pointed out, and refused.
SHIFTED, APART = 0.75, 0.97
# A skewed measurement overlaps itself in another unit, but its median moves by more than this factor.
LARGEST_FACTOR = 5
# Shares of a column's cells.
MOST_UNREAD, COMMON, SHIFTED_SHARE = 0.2, 0.1, 0.3
_YES_AND_NO = ({"yes": "1", "no": "0"}, {"1": "yes", "0": "no"})


def read_alike(
    ours: list[Variable], our_cells: pl.DataFrame, cells: pl.DataFrame, person: Variable | None, is_as_is: bool
) -> tuple[list[Variable], list[str]]:
    """The test file's variables for one column, and warnings. `person` is the column as an age or a sex, if it is one.

    Raises EdriskError if it seems to be in another unit or coding, unless `is_as_is`.
    """
    first, name = ours[0], ours[0].name
    if first.role == "number":
        units = [set(each["unit"].drop_nulls()) for each in (our_cells, cells)]
        if all(units) and units[0] != units[1]:
            raise EdriskError(f"The column {name!r} states another unit than in the first file. Convert it.")
        theirs = columns.as_numbers(name, cells)[: len(ours)]
        if len(theirs) < len(ours):
            raise EdriskError(f"The column {name!r} has one number in a cell, where the first file has two.")
    elif first.role == "category":
        theirs = [_as_category(first, our_cells["label"], cells["label"])]
    elif first.role == "terms":
        theirs = [columns.as_terms(name, cells)]
    elif person:
        theirs = [person]
    else:
        held = "years" if first.role == "age" else "female and male"
        raise EdriskError(f"The column {name!r} does not hold {held}, as the first file's does. Recode it.")

    n_cells = cells["label"].count()
    n_unread, warnings = n_cells - theirs[0].values.count(), placeholder_warnings(theirs[0])
    unread = f"has {count(n_unread, n_cells)} cells " + (
        "with a value that the first file lacks" if first.role == "category" else "that cannot be read"
    )
    fault = unread if n_unread > MOST_UNREAD * n_cells else None
    for one, other in zip(ours, theirs, strict=True):
        difference, is_fault = _difference(one, other, n_unread)
        fault = fault or (difference if is_fault else None)
        if difference:
            warnings.append(f"“{one.name}” {difference}. Check that its unit and coding are the same.")
    if fault and not is_as_is:
        raise EdriskError(
            f"The column {name!r} {fault}, so it seems to be in another unit, scale or coding. Convert it, or add "
            f"--ignore {shlex.quote(name)}. If the patients truly differ so, add --test-as-is {shlex.quote(name)}."
        )
    if n_unread:
        warnings.append(f"“{name}” {unread}. They count as missing.")
    gaps = [(each.null_count(), len(each)) for each in (cells["label"], our_cells["label"])]
    if gaps[0][0] / gaps[0][1] - gaps[1][0] / gaps[1][1] >= SHIFTED_SHARE:
        here, there = (share_or_bound(*each, 0) for each in gaps)
        warnings.append(f"“{name}” is missing in {here} of the rows, against {there} in the first file.")
    return theirs, warnings


def _as_category(first: Variable, our_labels: pl.Series, labels: pl.Series) -> Variable:
    """A value that the first file lacks is missing. One that is rare there is `OTHER`, as it is there."""
    meanings = dict(pl.DataFrame({"label": our_labels, "value": first.values}).drop_nulls().unique().iter_rows())
    for words in _YES_AND_NO:
        if set(meanings) == set(words.values()):
            meanings |= {word: meanings[same] for word, same in words.items()}
    return Variable(first.name, "category", labels.replace_strict(meanings, default=None, return_dtype=pl.String))


def _difference(first: Variable, second: Variable, n_unread: int) -> tuple[str | None, bool]:
    """How the second's values differ from the first's, as a clause, and whether no likely patients would differ so."""
    ours, theirs = first.values.drop_nulls(), second.values.drop_nulls()
    if first.role == "terms" or min(len(ours), len(theirs)) < FEWEST_SHOWN:
        return None, False
    if ours.dtype.is_numeric():
        # Zero is the same in every unit, and often stands for "not measured".
        return _shift(ours.filter(ours != 0).to_numpy(), theirs.filter(theirs != 0).to_numpy())
    shares = {value: ((ours == value).sum() / len(ours), (theirs == value).sum() / len(theirs)) for value in set(ours)}
    is_lost = any(
        value != OTHER and not now and before >= max(COMMON, 5 / len(theirs)) for value, (before, now) in shares.items()
    )
    if is_lost and n_unread:
        return "lacks a value that is common in the first file, and has a new one", True
    is_shifted = sum(max(before - now, 0) for before, now in shares.values()) >= SHIFTED_SHARE
    return ("has its values in very different shares than in the first file" if is_shifted else None), False


def sites_apart(variables: list[Variable], sites: pl.Series) -> list[str]:
    """A warning for each site and numeric column whose values seem to be in another unit than the other sites'."""
    warnings = []
    for variable in (each for each in variables if each.values.dtype.is_numeric()):
        rows = pl.DataFrame({"value": variable.values, "site": sites}).filter(pl.col("value") != 0)
        # Held against the largest site, so that one odd site does not make all the others look odd.
        largest, *others = sorted(
            rows.partition_by("site") or [rows], key=lambda part: (-len(part), part["site"].first())
        )
        for own in others:
            clause, is_fault = _shift(
                largest["value"].to_numpy(), own["value"].to_numpy(), f"at {largest['site'][0]!r}"
            )
            if is_fault:
                warnings.append(
                    f"At {own['site'][0]!r}, “{variable.name}” {clause}. If that is another unit, convert it: the "
                    "figures by site mean little until then."
                )
    return warnings


def _shift(ours: np.ndarray, theirs: np.ndarray, where: str = "in the first file") -> tuple[str | None, bool]:
    if min(len(ours), len(theirs)) < FEWEST_SHOWN:
        return None, False
    is_theirs = np.arange(len(ours) + len(theirs)) >= len(ours)
    apart = 0.5 + abs(auroc(is_theirs, np.concatenate([ours, theirs])) - 0.5)
    smaller, larger = sorted(np.median(np.abs(each)) for each in (ours, theirs))
    is_rescaled = larger >= LARGEST_FACTOR * smaller
    if apart >= SHIFTED or is_rescaled:
        clause = f"has a median of {np.median(theirs):.4g}, against {np.median(ours):.4g} {where}"
        return clause, apart >= APART or is_rescaled
    # A file that joins several laboratories' rows may have another unit in only some of them.
    sizes = np.abs(theirs)
    n_far = ((sizes > 2 * np.abs(ours).max()) | (sizes < np.abs(ours).min() / 2)).sum()
    if n_far >= COMMON * len(theirs):
        return f"has {count(int(n_far))} values far outside its range {where}", n_far > MOST_UNREAD * len(theirs)
    return None, False

"""Which rows are cases. Only a coding that can mean one thing is read without being told."""

from collections.abc import Sequence

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.columns import MOST_CODES

_CASES = {"1", "yes", "positive", "t", "dead", "died", "deceased", "death", "ja", "死亡"}
_CONTROLS = {"0", "no", "negative", "f", "alive", "survived", "survivor", "living", "nein", "存活"}
_MOST_LISTED = 12


def read_target(cells: Cells, name: str, positive: Sequence[str]) -> tuple[pl.Series, str]:
    """Whether each row is a case, null where its outcome is unknown; and what a case is, as a sentence."""
    column = cells.read([name])[name]
    labels = column["label"]
    if positive:
        # "1,2,3" lists three values, unless it is one.
        parts = [[value] if cells.among(column, [value]).any() else value.split(",") for value in positive]
        values = [part.strip() for each in parts for part in each]
        if absent := [value for value in values if not cells.among(column, [value]).any()]:
            raise EdriskError(f"--positive: no row of {name!r} is {absent[0]!r}. {_holds(labels)}")
        is_case = cells.among(column, values)
    else:
        found = set(labels.drop_nulls())
        if not found <= _CASES | _CONTROLS or not found & _CASES or not found & _CONTROLS:
            raise EdriskError(
                f"The target {name!r} is not plainly yes or no. {_holds(labels)} Say which values are cases with "
                '--positive, as in --positive 3, --positive 1,2 or --positive ">0". Remove any row of totals.'
            )
        values, is_case = sorted(found & _CASES), labels.is_in(sorted(_CASES)).fill_null(False)
    is_known = is_case | labels.is_not_null()
    if is_case.sum() == is_known.sum():
        raise EdriskError(
            f"Every row with a known {name!r} is a case. An empty cell is an unknown outcome, not a control: "
            "write the controls' value in, or check --positive."
        )
    sentence = f"A case is a row whose “{name}” is {' or '.join(values)}; any other known value is a control."
    return is_case.set(~is_known, None), f"{sentence} {_holds(labels)}" if positive else sentence


def read_test_target(
    first: Cells, second: Cells, name: str, positive: Sequence[str], test_positive: Sequence[str]
) -> pl.Series:
    """As `read_target` for a test file. A value means what it does in the first, and a new one is never guessed."""
    ours, theirs = (cells.read([name])[name] for cells in (first, second))
    labels = theirs["label"]
    if labels.drop_nulls().n_unique() < 2:
        raise EdriskError(f"{name!r} has one outcome or none, and a test needs cases and controls. {_holds(labels)}")
    if test_positive or not positive:
        return read_target(second, name, test_positive)[0]
    is_measured = ours["number"].n_unique() > MOST_CODES and all(value.lstrip()[0] in "<>" for value in positive)
    if is_measured:
        return second.among(theirs, positive).set(theirs["number"].is_null(), None)
    meanings = dict(zip(ours["label"], read_target(first, name, positive)[0], strict=True))
    if not set(labels.drop_nulls()) <= set(meanings):
        raise EdriskError(
            f"The target {name!r} has values that the first file's lacks, so it may be coded differently. "
            f"{_holds(labels)} Say which are cases with --positive."
        )
    return labels.replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def _holds(labels: pl.Series) -> str:
    """A value that few rows have may be an id or free text, and is not quoted."""
    counts = labels.drop_nulls().value_counts(name="n")
    common = counts.filter(pl.col("n") >= FEWEST_SHOWN).sort("n", "label", descending=[True, False]).head(_MOST_LISTED)
    listed = ", ".join(f"{label[:40]!r} in {n:,} rows" for label, n in common.sort("label").iter_rows())
    if not listed:
        return f"The column has {len(counts):,} different values, none of them in {FEWEST_SHOWN} rows."
    rest = len(counts) - len(common)
    return f"The column holds {listed}{f', and {rest:,} rarer value(s)' if rest else ''}."

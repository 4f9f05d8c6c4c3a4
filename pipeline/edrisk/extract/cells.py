"""Cells of any type as text, spelled the same whichever format they came from."""

from decimal import Decimal

import polars as pl

from edrisk.core.errors import EdriskError

MAX_CELL_BYTES = 10_000_000
# How database and statistics tools export a null. NA is also sodium, so it counts in ids and times only.
_NULLS = ["", "NULL", r"\N"]
NULL_IDS_AND_TIMES = [*_NULLS, "null", "NA", "NaN", "nan", "NaT", "None", "(null)", "<NA>", "N/A", "n/a", "#N/A"]
NULL_IDS_AND_TIMES += ["-", "--", "."]
# MySQL's stand-in for no date, which a patient who is still there has as a departure.
_ZERO_DATE = r"^0{2,4}[-/.]00[-/.]0{2,4}[ T0:.]*$"


def without_trailing_zeros(numbers: pl.Series) -> pl.Series:
    """Numbers in text without the zeros that end their decimals: "1.50" becomes "1.5", and "2.0" becomes "2"."""
    return numbers.str.replace(r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0*)$", "$1$2")


def as_text(cells: pl.Series, where: str) -> pl.Series:
    """Trimmed text, with null for an empty cell and the shortest exact spelling of a number."""
    if cells.dtype.is_nested():
        raise EdriskError(f"{where} holds lists or records. Turn them into text with a select.")
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    try:
        text = cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise EdriskError(f"{where} is neither UTF-8 text nor a number. Turn it into text with a select.") from None
    if cells.dtype.is_float() and len(powers := text.filter(text.str.contains("e", literal=True)).unique()):
        text = text.replace(powers, [f"{Decimal(power):f}" for power in powers])
    if cells.dtype.is_numeric():
        return text if cells.dtype.is_integer() else without_trailing_zeros(text)
    if (text.str.len_bytes() > MAX_CELL_BYTES).any():
        raise EdriskError(f"{where} has a cell of more than 10 MB. Shorten it, or leave it out with a select.")
    is_key = cells.name.endswith(("_id", "_at", "_date"))
    text = text.str.strip_chars()
    if cells.name.endswith(("_at", "_date")):
        text = text.set(text.str.contains(_ZERO_DATE), None)
    is_null = text.is_in(NULL_IDS_AND_TIMES if is_key else _NULLS)
    return text.set(is_null, None) if is_null.any() else text


def as_id(cells: pl.Series, where: str) -> pl.Series:
    """Ids as text, with 123.0 read as 123. Raises EdriskError for floating-point ids too long to be exact."""
    if cells.dtype.is_float():
        exact_below = 2 ** (24 if cells.dtype == pl.Float32 else 53)
        if (cells.fill_nan(None).abs() >= exact_below).any():
            raise EdriskError(f"{where} holds floating-point ids too long to be exact. Export the ids as text.")
    text = as_text(cells, where)
    # A column of whole numbers with a gap in it is often exported as 123.0.
    return text.str.replace(r"^(\d+)\.0$", "$1") if text.str.ends_with(".0").any() else text

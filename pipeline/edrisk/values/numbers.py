"""Digits with decimal and thousands marks, as numbers."""

from typing import Literal

import polars as pl

DecimalMark = Literal[".", ","]

CLEAR_MAJORITY = 0.8
DIGITS = r"(?:[0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]+)?|[.,]?[0-9]+(?:[.,][0-9]+)*\.?)(?:e[-+]?[0-9]+)?"


def is_ambiguous(digits: pl.Expr, mark: DecimalMark) -> pl.Expr:
    """Whether `mark` could be either a decimal or a thousands mark, as in 1,200."""
    return digits.str.contains(rf"^[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")


def _is_grouped(digits: pl.Expr, decimal: DecimalMark) -> pl.Expr:
    thousands = "," if decimal == "." else "."
    return digits.str.contains(rf"^[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]+)?$")


def shows_decimal(digits: pl.Expr, mark: DecimalMark) -> pl.Expr:
    """Whether the digits can be read only with `mark` as the decimal mark."""
    is_fraction = digits.str.contains(rf"^[0-9 ']*[{mark}][0-9]+(?:e[-+]?[0-9]+)?$")
    return (is_fraction | _is_grouped(digits, mark)) & ~is_ambiguous(digits, ".") & ~is_ambiguous(digits, ",")


def count_marks(digits: pl.Series) -> tuple[int, int]:
    """How many values show a decimal point, and how many a decimal comma."""
    column = pl.col(digits.name)
    return digits.to_frame().select(a=shows_decimal(column, ".").sum(), b=shows_decimal(column, ",").sum()).row(0)


def majority(points: int, commas: int) -> DecimalMark | None:
    """The mark that has at least CLEAR_MAJORITY of these two counts, or None."""
    if not points + commas or max(points, commas) / (points + commas) < CLEAR_MAJORITY:
        return None
    return "." if points > commas else ","


def to_number(digits: pl.Expr, decimal: DecimalMark | None) -> pl.Expr:
    """Unsigned digits as a number, or null where the marks make no sense or the number is not finite.

    `decimal` settles only what is ambiguous, which without it is null too.
    """
    has_comma = shows_decimal(digits, ",")
    if decimal == ",":
        has_comma = has_comma | is_ambiguous(digits, ".") | is_ambiguous(digits, ",")
    number = (
        pl.when(has_comma)
        .then(digits.str.replace_all(r"[. ']", "").str.replace(",", ".", literal=True))
        .when(_is_grouped(digits, ".") | ~digits.str.contains(",", literal=True))
        .then(digits.str.replace_all(r"[, ']", ""))
        .cast(pl.Float64, strict=False)
    )
    is_settled = pl.lit(True) if decimal else ~is_ambiguous(digits, ".") & ~is_ambiguous(digits, ",")
    return pl.when(number.is_finite() & is_settled).then(number)

"""Spells out the whole numbers that R writes like 1e+05, so that an id is the same in every table."""

import mmap
from collections.abc import Sequence
from pathlib import Path

import duckdb

# R keeps 15 digits, and drops only zeros.
_AS_R_WRITES = r"[1-9]([.,][0-9]*[1-9])?e\+(0[5-9]|1[0-4])"
# Nothing rounds a number of this many digits.
_ALWAYS_EXACT = 6


def may_hold_exponents(path: Path) -> bool:
    """Whether a file of UTF-8 text, which is not empty, needs `spelled_out`."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return text.find(b"e+0") >= 0 or text.find(b"e+1") >= 0


def spelled_out(connection: duckdb.DuckDBPyConnection, relation: str, columns: Sequence[str]) -> str:
    """The relation of these quoted text columns, with such numbers in full wherever they are exact.

    Other programs write 1.2e+07 for any number near it, but then they write no number of that length in full.
    Without that proof a cell stays as it is, and cleaning treats such an id as rounded.
    """
    # The largest id may be the round one, and 999999 then vouches for it.
    lengths = ", ".join(
        f"CASE WHEN bool_or(regexp_full_match({cell}, '{_AS_R_WRITES}')) THEN greatest({_ALWAYS_EXACT}, "
        f"max(length({cell}) + (ltrim({cell}, '9') = '')::INTEGER) "
        f"FILTER (regexp_full_match({cell}, '[1-9][0-9]*'))) END"
        for cell in columns
    )
    [longest] = connection.sql(f"SELECT {lengths} FROM {relation}").fetchall()
    cells = []
    for cell, digits in zip(columns, longest, strict=True):
        number = f"try_cast(replace({cell}, ',', '.') AS DOUBLE)"
        if digits:
            is_exact = f"{number} < 1e{min(digits, 15)} AND {number} = floor({number})"
            is_short = f"regexp_full_match({cell}, '{_AS_R_WRITES}')"
            cells.append(
                f"CASE WHEN {is_short} AND {is_exact} THEN {number}::BIGINT::VARCHAR ELSE {cell} END AS {cell}"
            )
    return f"(SELECT * REPLACE ({', '.join(cells)}) FROM {relation})" if cells else relation

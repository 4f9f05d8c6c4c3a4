"""Reads a cohort's file as text, and finds the columns that options name."""

import codecs
import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.files import file_faults, name_key, open_file, read_text_table
from edrisk.runtime.engine import connect, scalar
from edrisk.study.flat.options import FileOptions

MOST_BYTES = 500_000_000
MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 500_000, 1_000, 20_000_000
_LISTED_COLUMNS = 30
# Repeated names are told apart by apostrophes.
_NUMBER = re.compile(r"[-+<>]?[0-9]{0,30}[.,]?[0-9]{1,30}(?:[eE][-+]?[0-9]{1,3})?'*")


def read_table(path: Path, options: FileOptions) -> tuple[pl.DataFrame, list[str]]:
    """The file's cells, and notes on how it was read."""
    try:
        codecs.lookup(options.encoding)
        "".encode(options.encoding)
    except LookupError:
        raise EdriskError(f'--encoding {options.encoding!r} is unknown. Name one such as "cp1252".') from None
    if (path / "edrisk.toml").is_file():
        raise EdriskError(f"{path} is a workspace. Study it with -w, and without --target.")
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise EdriskError(f"{path.name} is larger than {MOST_BYTES // 10**6} MB. Study a sample of its rows.")
    first_row = _first_row(path, options)
    has_header = _is_header(path, first_row, options) if options.header is None else options.header
    table = read_text_table(path, encoding=options.encoding, sheet=options.sheet, has_header=has_header)
    if has_header:
        # Files that were joined end to end repeat their header.
        table = table.filter(~pl.all_horizontal(column.eq_missing(column.name.rstrip("'")) for column in table))
        if options.header is None and 2 * sum(column.name in column for column in table) > table.width:
            raise EdriskError(
                f"The first row of {path.name} is much like the others. If it holds a patient, add --no-header and "
                "give --target as a position, such as 14 or last. Otherwise add --header."
            )
    if table.is_empty():
        raise EdriskError(f"{path.name} has no rows below its header.")
    if options.names is not None:
        return _renamed(table, options.names), []
    if has_header or options.header is not None:
        return table, []
    return table, [
        f"The first row holds values, so the columns are called column_1 to column_{table.width}. --names names them."
    ]


def _first_row(path: Path, options: FileOptions) -> list[str]:
    """Also refuses a file that is too large, before its cells are loaded."""
    with TemporaryDirectory() as scratch, connect() as db, file_faults(path.name):
        relation = open_file(db, path, Path(scratch), encoding=options.encoding, sheet=options.sheet)
        names = db.sql(f"FROM {relation} LIMIT 0").columns
        if len(names) > MOST_COLUMNS:
            raise EdriskError(f"{path.name} has more than {MOST_COLUMNS:,} columns. Export those that matter.")
        most = min(MOST_ROWS, MOST_CELLS // len(names))
        if scalar(db, f"SELECT count(*) FROM (FROM {relation} LIMIT {most + 1})") > most:
            raise EdriskError(
                f"{path.name} has more than {most:,} rows. A study takes {MOST_ROWS:,} rows and {MOST_CELLS:,} cells "
                "at most: study a sample, or fewer columns."
            )
    return names


def _is_header(path: Path, row: Sequence[str], options: FileOptions) -> bool:
    words = [cell for cell in row if not _NUMBER.fullmatch(cell)]
    # A frame without names is exported with its columns' positions above them.
    named = [cell for cell in row if cell != "column_1"]
    is_counting = len(named) > 3 and any(named == [str(n + start) for n in range(len(named))] for start in (0, 1))
    names_target = name_key(options.target) in {name_key(cell) for cell in words if not cell.startswith("column_")}
    if len(words) == len(row) or is_counting or names_target:
        return True
    if 2 * len(words) <= len(row):
        return False
    raise EdriskError(
        f"The first row of {path.name} has numbers among its words, and no cell called {options.target!r}. If it holds "
        "a patient, add --no-header and give --target as a position, such as 14 or last. Otherwise add --header."
    )


def _renamed(table: pl.DataFrame, listed: str) -> pl.DataFrame:
    names = [name.strip() for name in listed.split(",")]
    if len(names) != table.width or len(set(names) - {""}) != table.width:
        raise EdriskError(f"--names needs {table.width} different names, one for each column, with commas between.")
    return table.rename(dict(zip(table.columns, names, strict=True)))


def find_column(columns: Sequence[str], given: str, option: str) -> str:
    """The column of this name, in any case and spacing; else at this position from 1, or `last`.

    Raises EdriskError, which names `option`, unless exactly one fits.
    """
    if found := _matching(columns, given):
        if len(found) > 1:
            raise EdriskError(f"{option} {given!r} fits {' and '.join(map(repr, found))}. Write one of them exactly.")
        return found[0]
    alike = difflib.get_close_matches(given[:200], [name[:200] for name in columns], 3)
    if alike:
        advice = f"Did you mean {' or '.join(map(repr, alike))}?"
    else:
        more = ", …" if len(columns) > _LISTED_COLUMNS else ""
        advice = f"The columns are {', '.join(repr(name[:60]) for name in columns[:_LISTED_COLUMNS])}{more}."
    raise EdriskError(
        f"{option}: there is no column {given!r}. {advice} A position from 1 to {len(columns)}, or `last`, also does."
    )


def find_columns(columns: Sequence[str], given: Sequence[str], option: str) -> list[str]:
    """As `find_column`, where each text is one column, or several with commas between."""
    parts = [part for text in given for part in ([text] if _matching(columns, text) else text.split(","))]
    return [find_column(columns, part.strip() if part not in columns else part, option) for part in parts]


def _matching(columns: Sequence[str], given: str) -> list[str]:
    if given in columns:
        return [given]
    if alike := [name for name in columns if name_key(name) == name_key(given) != ""]:
        return alike
    if re.fullmatch("[0-9]{1,6}", given) and 1 <= int(given) <= len(columns):
        return [columns[int(given) - 1]]
    return [columns[-1]] if given == "last" else []

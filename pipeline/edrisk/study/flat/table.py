"""Reads a cohort's file as text, and finds the columns that options name."""

import codecs
import csv
import difflib
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.files import EXCEL, file_faults, has_own_names, name_key, open_file, open_text, read_text_table
from edrisk.runtime.engine import connect, scalar
from edrisk.study.flat.options import FileOptions

MOST_BYTES = 500_000_000
MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 500_000, 1_000, 20_000_000
_LISTED_COLUMNS = 30
_HEAD_CHARACTERS = 20_000
# A comma between digits may be a decimal mark.
_SEPARATOR = re.compile(r"[;|\t\0]|(?<![0-9]),|,(?=[^0-9])")
# Repeated names are told apart by apostrophes.
_NUMBER = re.compile(r"[-+<>]?[0-9]{0,30}[.,]?[0-9]{1,30}(?:[eE][-+]?[0-9]{1,3})?'*")


def read_table(path: Path, options: FileOptions) -> tuple[pl.DataFrame, bool]:
    """The file's cells under its own names, and whether it has a header. Without one, they are column_1 and so on."""
    try:
        codecs.lookup(options.encoding)
        "".encode(options.encoding)
    except LookupError:
        raise EdriskError(f'--encoding {options.encoding!r} is unknown. Name one such as "cp1252".') from None
    if (path / "edrisk.toml").is_file():
        raise EdriskError(f"{path} is a workspace. Study it with -w, and without --target.")
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise EdriskError(f"{path.name} is larger than {MOST_BYTES // 10**6} MB. Study a sample of its rows.")
    with TemporaryDirectory() as scratch:
        return _read(_without_spaces(path, Path(scratch), options.encoding), options)


def _without_spaces(path: Path, scratch: Path, encoding: str) -> Path:
    """The file, or a copy with tabs if spaces separate its cells, as in many published cohorts."""
    if not path.is_file() or has_own_names(path) or path.suffix.lower() in EXCEL:
        return path
    tabbed = scratch / (path.stem if path.suffix.lower() == ".gz" else path.name)
    with file_faults(path.name), open_text(path, encoding) as text:
        head = text.read(_HEAD_CHARACTERS)
        if _SEPARATOR.search(re.sub('"[^"]*"', "", head)):
            return path
        text.seek(0)
        lines = filter(None, (line.removeprefix("\ufeff").strip() for line in text))
        rows = csv.reader(lines, delimiter=" ", skipinitialspace=True)
        first = list(islice(rows, 2))
        if len(first) < 2 or not len(first[0]) == len(first[1]) > max("".join(first[0]).count(","), 1):
            return path
        with tabbed.open("w", encoding=encoding, newline="") as copy:
            writer = csv.writer(copy, delimiter="\t")
            writer.writerows(first)
            for row in rows:
                if len(row) != len(first[0]):
                    raise EdriskError(
                        f"Spaces separate the cells of {path.name}, and its row {rows.line_num} has {len(row)} where "
                        f"the first has {len(first[0])}. Write ? for an empty cell, and quote one that holds a space."
                    )
                # That is enough to refuse it, however far a packed file would swell.
                if rows.line_num > MOST_ROWS + 2:
                    break
                writer.writerow(row)
    return tabbed


def _read(path: Path, options: FileOptions) -> tuple[pl.DataFrame, bool]:
    first_row = _first_row(path, options)
    if len(first_row) == 1:
        raise EdriskError(
            f"{path.name} has one column. Separate its cells by commas, semicolons, tabs, bars or spaces, with as many "
            "in the first row as in the others."
        )
    has_header = _is_header(path, first_row, options) if options.header is None else options.header
    table = read_text_table(path, encoding=options.encoding, sheet=options.sheet, has_header=has_header)
    if has_header:
        # Files that were joined end to end repeat their header.
        table = table.filter(~pl.all_horizontal(column.eq_missing(column.name.rstrip("'")) for column in table))
        # A row of units or a rule below the header would read as a control, since "-" is a negative result.
        top = ["".join(filter(None, row)) for row in table.head(2).rows()]
        if len(top) == 2 and not name_key(top[0]) and re.search("[0-9]", top[1]):
            table = table[1:]
        if options.header is None and 2 * sum(column.name in column for column in table) > table.width:
            raise EdriskError(
                f"The first row of {path.name} is much like the others. If it holds a patient, add --no-header and "
                "give --target as a position, such as 14 or last. Otherwise add --header."
            )
    if table.is_empty():
        raise EdriskError(f"{path.name} has no rows below its header.")
    return table, has_header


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


def renamed(table: pl.DataFrame, listed: str | None) -> pl.DataFrame:
    """The table under the names of --names, if there are any."""
    if listed is None:
        return table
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
    """As `find_column`, where each text is a column or a range such as 3-7, or several with commas between."""
    parts = [part for text in given for part in ([text] if _matching(columns, text) else text.split(","))]
    return [name for part in parts for name in _span(columns, part.strip() if part not in columns else part, option)]


def _span(columns: Sequence[str], given: str, option: str) -> Sequence[str]:
    # Punctuation does not count in a name, so 1-3 would otherwise fit a column called 13.
    for mark in () if given in columns else re.finditer(r"\.\.|[-–:]", given[:500]):
        ends = given[: mark.start()].strip(), given[mark.end() :].strip()
        if all(_matching(columns, end) for end in ends):
            first, last = sorted(columns.index(find_column(columns, end, option)) for end in ends)
            return columns[first : last + 1]
    return [find_column(columns, given, option)]


def _matching(columns: Sequence[str], given: str) -> list[str]:
    if given in columns:
        return [given]
    if alike := [name for name in columns if name_key(name) == name_key(given) != ""]:
        return alike
    if re.fullmatch("[0-9]{1,6}", given) and 1 <= int(given) <= len(columns):
        return [columns[int(given) - 1]]
    return [columns[-1]] if given == "last" else []

"""Reads one tabular file: CSV, TSV, either of them gzipped, Parquet or Excel."""

import csv
import glob
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO
from uuid import NAMESPACE_URL, uuid4, uuid5

import duckdb
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import MAX_CELL_BYTES, as_text
from edrisk.extract.delimited import MAX_LINE, RowCopier, broken_line, too_long
from edrisk.extract.rows import RowShape
from edrisk.extract.sheets import SHEET_FAULTS, Sheet
from edrisk.runtime.engine import connect, literal

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", *EXCEL)
_HEAD_CHARACTERS = 100_000
_HEAD_ROWS = 50


def name_key(name: str) -> str:
    """What is left of a name when letter case, spacing and punctuation do not count."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def quote(name: str) -> str:
    """The name as a quoted identifier of standard SQL."""
    return '"' + name.replace('"', '""') + '"'


def is_parquet(path: Path) -> bool:
    """Whether the path is read as Parquet, which any folder is."""
    return path.is_dir() or path.suffix.lower() == ".parquet"


def read_text_table(
    path: Path, *, encoding: str = "utf-8", sheet: str | None = None, has_header: bool = True
) -> pl.DataFrame:
    """A whole file as trimmed text, without its empty rows. Unnamed columns are column_1, column_2 and so on."""
    with TemporaryDirectory() as scratch, connect() as connection, file_faults(path.name):
        relation = open_file(connection, path, Path(scratch), encoding=encoding, sheet=sheet, has_header=has_header)
        cells = connection.sql(f"FROM {relation}").pl()
    # Polars would take these names for patterns.
    cells.columns = [f"{name}'" if re.fullmatch(r"\*|\^.*\$", name, re.DOTALL) else name for name in cells.columns]
    text = pl.DataFrame(as_text(column, f"{path.name}, column {column.name},") for column in cells)
    return text.filter(pl.any_horizontal(pl.all().is_not_null()))


def open_file(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    scratch: Path,
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    has_header: bool = True,
    expected: Collection[str] = (),
) -> str:
    """SQL to put after FROM. Parquet keeps its types; the rest is text. `expected` names mark the header's row."""
    if not path.exists():
        raise EdriskError(f"{path} does not exist.")
    if is_parquet(path):
        pattern = glob.escape(str(path)) + ("/**/*.parquet" if path.is_dir() else "")
        return f"read_parquet({literal(pattern)}, union_by_name = true, hive_partitioning = {path.is_dir()})"
    if path.suffix.lower() in EXCEL:
        view = f"sheet_{uuid4().hex}"
        connection.register(view, _read_sheet(path, sheet, has_header, expected).to_arrow())
        return view
    return _open_delimited(path, scratch, encoding, has_header, expected)


def _open_text(path: Path, encoding: str) -> TextIO:
    """DuckDB knows few encodings, and its strict reader refuses mixed line ends."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _open_delimited(path: Path, scratch: Path, encoding: str, has_header: bool, expected: Collection[str]) -> str:
    with _open_text(path, encoding) as text:
        head = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    if "\0" in head:
        raise UnicodeError
    heads = {mark: list(islice(csv.reader(io.StringIO(head), delimiter=mark), _HEAD_ROWS)) for mark in ",;\t|"}

    def fit(delimiter: str) -> tuple[int, int, int]:
        # The libraries' sniffers are misled by titles, decimal commas and broken rows, so the header decides.
        _, names = _find_header(path, heads[delimiter], expected, has_header)
        rows_as_wide = sum(len(row) == len(names) > 1 for row in heads[delimiter])
        return _matches(names, expected), rows_as_wide, len(names)

    delimiter = max(heads, key=fit)
    header, names = _find_header(path, heads[delimiter], expected, has_header)
    copy = scratch / f"{uuid5(NAMESPACE_URL, ascii((encoding, path, header, delimiter, bool(expected))))}.csv"
    if not copy.exists():
        shape = RowShape(len(names), heads[delimiter][header + 1 :], list(map(name_key, names)) if expected else [])
        header_lines = sum(1 + "".join(row).count("\n") for row in heads[delimiter][: header + 1])
        with _open_text(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as utf8:
            # Before a first row, a byte order mark would hide the quote that opens it.
            if text.read(1) != "\ufeff":
                text.seek(0)
            RowCopier(path.name, delimiter, shape).copy(text, utf8, header_lines)
    dialect = "quote = '\"', escape = '\"', comment = '', header = false, hive_partitioning = false"
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
    return (
        f"read_csv({literal(glob.escape(str(copy)))}, auto_detect = false, delim = {literal(delimiter)}, {dialect}, "
        f"skip = {header + 1}, columns = {{{columns}}}, "
        f"max_line_size = {MAX_LINE}, buffer_size = {4 * MAX_CELL_BYTES})"
    )


def _read_sheet(path: Path, name: str | None, has_header: bool, expected: Collection[str]) -> pl.DataFrame:
    sheet, keys = Sheet(path, name), set(map(name_key, expected))
    header, names = _find_header(path, sheet.cells.head(_HEAD_ROWS).rows(), expected, has_header)
    if has_header:
        header, cells = sheet.header(header, (lambda text: name_key(text) in keys) if keys else None)
        names = _distinct(cells)
    return sheet.rows_from(header + 1).rename(dict(zip(sheet.cells.columns, names, strict=True)))


def _matches(cells: Sequence[str], expected: Collection[str]) -> int:
    return len(set(map(name_key, expected)).intersection(map(name_key, cells)))


def _find_header(
    path: Path, rows: Sequence[Sequence[str | None]], expected: Collection[str], has_header: bool
) -> tuple[int, list[str]]:
    """The header's row number and distinct column names. Titles and notes may stand above the header."""
    filled = [[cell for cell in row if cell and cell.strip()] for row in rows]
    if not any(filled):
        raise EdriskError(f"{path.name} is empty. A table without rows still needs its header.")
    matches = [_matches(row, expected) for row in filled]
    if max(matches) > 1:
        header = matches.index(max(matches))
    else:
        widest = max(map(len, filled))
        header = next(n for n, row in enumerate(filled) if len(row) * 2 > widest)
    return (header, _distinct(rows[header])) if has_header else (header - 1, _distinct([None] * len(rows[header])))


def _distinct(cells: Sequence[str | None]) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(cells, 1):
        name = (cell or "").strip() or f"column_{position}"
        # Punctuation tells repeated names apart for DuckDB, while name_key still sees them as the same.
        while name.lower() in names:
            name += "'"
        names[name.lower()] = name
    return list(names.values())


@contextmanager
def file_faults(name: str) -> Iterator[None]:
    """Say what is wrong with a file in our own words: the readers' messages quote its rows."""
    try:
        yield
    except UnicodeError:
        raise EdriskError(
            f"{name} is not text in the expected encoding. "
            'Set encoding (for a study, --encoding) to the right one, such as "gb18030", "cp1252" or "utf-16".'
        ) from None
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        # These arise before any row is read.
        raise EdriskError(f"The select for {name} is wrong: {str(error).splitlines()[0]}") from None
    except PermissionError:
        raise EdriskError(f"{name} cannot be opened. Give this user permission to read it.") from None
    except (duckdb.Error, *SHEET_FAULTS, csv.Error, EOFError, zlib.error, OSError) as error:
        message = str(error)
        line = re.search(r"CSV Error on Line: (\d+)", message)
        if "No space left" in message or "Out of Memory" in message:
            raise EdriskError(f"Disk space or memory ran out while reading {name}. Free some and try again.") from None
        if "Maximum line size" in message:
            raise too_long(name) from None
        if line:
            raise broken_line(name, line[1]) from None
        if "Conversion Error" in message:
            raise EdriskError(f"The select for {name} met a value that it cannot convert. Use TRY_CAST.") from None
        raise EdriskError(
            f"{name} cannot be read ({type(error).__name__}). It is damaged, cut short or not in the format that its "
            "name says. Export it again."
        ) from None

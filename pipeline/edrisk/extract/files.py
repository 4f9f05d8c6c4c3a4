"""Reads one tabular file: CSV, TSV or NDJSON, any of them gzipped, Parquet, Excel, SAS, SPSS or Stata."""

import csv
import glob
import gzip
import io
import re
import shutil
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
from edrisk.extract.exponents import may_hold_exponents, spelled_out
from edrisk.extract.json_lines import json_columns
from edrisk.extract.rows import RowShape
from edrisk.extract.sheets import SHEET_FAULTS, Sheet
from edrisk.extract.statistical import STATISTICAL, read_data_set
from edrisk.extract.transcripts import is_clients_line
from edrisk.runtime.engine import connect, literal

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".ndjson", ".jsonl", ".ndjson.gz", ".jsonl.gz")
# A folder often holds one of the others together with its export to one of these, which is then the table.
PREFERRED = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", *EXCEL)
SUFFIXES = (*PREFERRED, *STATISTICAL, *JSON_LINES)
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


def has_own_names(path: Path) -> bool:
    """Whether the format keeps its columns' names apart from its rows, so that no header has to be found."""
    return is_parquet(path) or path.name.lower().endswith((*STATISTICAL, *JSON_LINES))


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
    """SQL to put after FROM. `expected` names mark the header's row.

    Parquet keeps its types, and a statistical package's data set its numbers. The rest is text.
    """
    if not path.exists():
        raise EdriskError(f"{path} does not exist.")
    if is_parquet(path):
        pattern = glob.escape(str(path)) + ("/**/*.parquet" if path.is_dir() else "")
        return f"read_parquet({literal(pattern)}, union_by_name = true, hive_partitioning = {path.is_dir()})"
    if path.suffix.lower() in EXCEL:
        view = f"sheet_{uuid4().hex}"
        connection.register(view, _read_sheet(path, sheet, has_header, expected).to_arrow())
        return view
    if path.suffix.lower() in STATISTICAL:
        copy = _copy_of(scratch, path, encoding, sorted(expected)).with_suffix(".parquet")
        if not copy.exists():
            read_data_set(path, encoding, expected).write_parquet(copy)
        return open_file(connection, copy, scratch)
    if path.name.lower().endswith(JSON_LINES):
        return _open_json_lines(connection, path, scratch, encoding)
    return _open_delimited(connection, path, scratch, encoding, has_header, expected)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The text of a file, which may be gzipped, without its byte order mark."""
    is_packed = path.suffix.lower() == ".gz"
    with gzip.open(path, "rt", encoding=encoding) if is_packed else path.open(encoding=encoding) as text:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text


def _copy_of(scratch: Path, *reading: object) -> Path:
    """Several tables may read one file in the same way, and then share its copy."""
    return scratch / str(uuid5(NAMESPACE_URL, ascii(reading)))


def _open_json_lines(connection: duckdb.DuckDBPyConnection, path: Path, scratch: Path, encoding: str) -> str:
    copy = _copy_of(scratch, path, encoding).with_suffix(".ndjson")
    if not copy.exists():
        with open_text(path, encoding) as text, copy.open("w", encoding="utf-8") as utf8:
            shutil.copyfileobj(text, utf8)
    lines, columns = json_columns(connection, glob.escape(str(copy)), path.name)
    names = _distinct([name for name, _ in columns])
    cells = ", ".join(f"{cell} AS {quote(name)}" for name, (_, cell) in zip(names, columns, strict=True))
    return f"(SELECT {cells} FROM {lines})"


def _open_delimited(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    scratch: Path,
    encoding: str,
    has_header: bool,
    expected: Collection[str],
) -> str:
    """DuckDB knows few encodings, and its strict reader refuses mixed line ends, so it reads a copy."""
    with open_text(path, encoding) as text:
        head = text.read(_HEAD_CHARACTERS)
    # Every other byte of UTF-16 is a NUL.
    if re.search("(?:[^\0]\0{1,3}){4}", head[:100]):
        raise UnicodeError
    head = "\n".join("" if is_clients_line(line) else line for line in head.replace("\0", "").split("\n"))
    heads = {mark: list(islice(csv.reader(io.StringIO(head), delimiter=mark), _HEAD_ROWS)) for mark in ",;\t|"}
    # Some files of tabs quote nothing, and a quote in their text would swallow the rows after it.
    unquoted = [line.split("\t") for line in head.split("\n", _HEAD_ROWS)[:_HEAD_ROWS] if line]
    if '"' not in head.partition("\n")[0] and {len(row) for row in unquoted} == {len(heads["\t"][0] if head else ())}:
        heads["\t"] = unquoted

    def fit(delimiter: str) -> tuple[int, int, int]:
        # The libraries' sniffers are misled by titles, decimal commas and broken rows, so the header decides.
        _, names = _find_header(path, heads[delimiter], expected, has_header)
        rows_as_wide = sum(len(row) == len(names) > 1 for row in heads[delimiter])
        return _matches(names, expected), rows_as_wide, len(names)

    delimiter = max(heads, key=fit)
    header, names = _find_header(path, heads[delimiter], expected, has_header)
    copy = _copy_of(scratch, path, encoding, header, delimiter, bool(expected)).with_suffix(".csv")
    if not copy.exists():
        shape = RowShape(len(names), heads[delimiter][header + 1 :], list(map(name_key, names)) if expected else [])
        header_lines = sum(1 + "".join(row).count("\n") for row in heads[delimiter][: header + 1])
        with open_text(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as utf8:
            RowCopier(path.name, delimiter, shape).copy(text, utf8, header_lines)
    dialect = "quote = '\"', escape = '\"', comment = '', header = false, hive_partitioning = false"
    columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names)
    relation = (
        f"read_csv({literal(glob.escape(str(copy)))}, auto_detect = false, delim = {literal(delimiter)}, {dialect}, "
        f"skip = {header + 1}, columns = {{{columns}}}, "
        f"max_line_size = {MAX_LINE}, buffer_size = {4 * MAX_CELL_BYTES})"
    )
    return spelled_out(connection, relation, list(map(quote, names))) if may_hold_exponents(copy) else relation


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

"""Finds the tables at a location, and reads the first rows of those that name a visit, a patient or a test."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import fastexcel
import polars as pl

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.drafting import names
from edrisk.extract.cells import NULL_IDS_AND_TIMES, as_text
from edrisk.extract.files import EXCEL, SUFFIXES, file_faults
from edrisk.extract.folder import Folder
from edrisk.extract.headers import split_unit
from edrisk.extract.protocol import Store
from edrisk.extract.sections import is_one_file, local_path
from edrisk.extract.times import TimeReader, is_stand_in
from edrisk.schemas.source import Table
from edrisk.settings.connections import resolve
from edrisk.settings.source import TableSource, is_url

MOST_TABLES = 100
_MOST_ROWS, _MOST_CELLS = 50_000, 5_000_000
_SECTION = "sources.main"
_IDS = ("visit_id", "patient_id", "test_id", "bare_id")
_OTHER_ENCODINGS = ("utf-16", "gb18030", "cp1252")
_SCHEMA_TABLES = "SELECT TABLE_SCHEMA AS s, TABLE_NAME AS t FROM INFORMATION_SCHEMA.TABLES"
# By driver: its tables' schemas and names.
_CATALOGUES = {
    "postgresql": f"{_SCHEMA_TABLES} WHERE table_schema NOT IN ('pg_catalog', 'information_schema')",
    "mysql": "SELECT '' AS s, TABLE_NAME AS t FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = DATABASE()",
    "mssql": _SCHEMA_TABLES,
    "oracle": "SELECT owner, object_name FROM all_objects "
    "WHERE object_type IN ('TABLE', 'VIEW') AND oracle_maintained = 'N'",
    "sqlite": "SELECT '' AS s, name FROM sqlite_master WHERE type IN ('table', 'view')",
}
_FIRST_ROWS = {"mssql": "SELECT TOP {2} {0} FROM {1} t", "oracle": "SELECT {0} FROM {1} t WHERE ROWNUM <= {2}"}


@dataclass(frozen=True, eq=False)
class Sample:
    """A table's `title`, the settings that find it, and its first `cells` as text, by header."""

    title: str
    place: dict[str, str]
    cells: dict[str, pl.Series]

    def values(self, header: str) -> pl.Series:
        """The column's filled cells."""
        cells = self.cells[header].drop_nulls()
        return cells.filter(~cells.is_in(NULL_IDS_AND_TIMES))

    @cached_property
    def times(self) -> list[str]:
        """The columns that mostly hold times or dates, and the empty ones whose names say that they do."""
        return [header for header in self.cells if self._is_time(header)]

    def column(self, role: str) -> str | None:
        """The likeliest column for one of `names.COLUMNS`."""
        is_time = role.endswith(("_at", "_date"))
        for header in names.matching(role, self.cells):
            # An id may look like a time, and nobody may have left or died yet.
            if role.endswith("_id") or self.values(header).is_empty() or (header in self.times) == is_time:
                return header
        return None

    def _is_time(self, header: str) -> bool:
        texts = self.values(header).head(5_000).unique(maintain_order=True).head(50).alias("recorded_at")
        if texts.is_empty():
            return names.without_time_words(header) is not None
        if texts.str.contains(r"\d.{4,}\d").sum() * 2 < len(texts) or any(names.matching(r, [header]) for r in _IDS):
            return False
        is_time = pl.select(is_stand_in(pl.lit(texts))).to_series()
        for order in ("dmy", "mdy"):
            reader = TimeReader("UTC", order, table=self.title, section=_SECTION)
            is_time |= reader.read(texts.to_frame()).to_series().is_not_null()
        return is_time.sum() * 2 >= len(texts)


@dataclass(frozen=True)
class Findings:
    """The samples, how many tables the location has, and why some of them could not be read."""

    samples: list[Sample]
    n_tables: int
    faults: list[str]


def look_at(location: str, password: str | None, base: Path) -> Findings:
    """Sample up to MOST_TABLES tables. Raises EdriskError if the location cannot be opened."""
    if is_url(location):
        return _in_database(location, password, base)
    path, is_flat = local_path(location, base), is_one_file(location, base)
    # The readers' copies hold patients' rows, so they stay beside the workspace's own.
    with (
        TemporaryDirectory(dir=base, prefix=".init.") as scratch,
        closing(Folder(path.parent if is_flat else path, Path(scratch), timezone="UTC", section=_SECTION)) as folder,
    ):
        with file_faults(path.name):
            tables = list(_in_file(path) if is_flat else _in_folder(path))
        return _findings(tables, lambda title, place: _of_file(folder, title, place))


def _findings(
    tables: list[tuple[str, dict[str, str]]], read: Callable[[str, dict[str, str]], Sample | None]
) -> Findings:
    likely = "|".join(names.TABLE_WORDS.values())
    samples, faults = [], []
    for title, place in sorted(tables, key=lambda table: not names.mentions(likely, table[0]))[:MOST_TABLES]:
        try:
            if sample := read(title, place):
                samples.append(sample)
        except SourceUnavailable:
            raise
        except EdriskError as fault:
            faults.append(str(fault))
    return Findings(samples, len(tables), faults)


def _title(file: str) -> str | None:
    suffix = max((suffix for suffix in SUFFIXES if file.lower().endswith(suffix)), key=len, default=None)
    return file[: -len(suffix)] if suffix and not file.startswith((".", "~$")) else None


def _in_file(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    sheets: list[str] = []
    if path.suffix.lower() in EXCEL:
        # The fault is told when the file is read.
        with suppress(fastexcel.FastExcelError):
            sheets = fastexcel.read_excel(path).sheet_names
    if len(sheets) > 1:
        yield from ((sheet, {"file": path.name, "sheet": sheet}) for sheet in sheets)
    else:
        yield _title(path.name) or path.name, {"file": path.name}


def _in_folder(root: Path) -> Iterator[tuple[str, dict[str, str]]]:
    for path in sorted(root.iterdir()) if root.is_dir() else [root]:
        if path.suffix.lower() == ".zip":
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                titles = (_title(PurePosixPath(member).name) for member in archive.namelist())
                yield from ((title, {"name": title}) for title in titles if title)
        elif _title(path.name):
            yield from _in_file(path)
        elif path.is_dir() and not path.name.startswith(".") and any(path.rglob("*.parquet")):
            yield path.name, {"file": path.name}


def _of_file(folder: Folder, title: str, place: dict[str, str]) -> Sample | None:
    try:
        return _read(folder, title, place)
    except EdriskError as fault:
        if "encoding" not in str(fault):
            raise
    readings = []
    for encoding in _OTHER_ENCODINGS:
        with suppress(EdriskError):
            readings.append(_read(folder, title, place | {"encoding": encoding}))

    def sense(sample: Sample) -> int:
        roles = sum(bool(names.matching(role, sample.cells)) for role in names.COLUMNS)
        return roles + sum(bool(split_unit(header)[1]) for header in sample.cells)

    return max(filter(None, readings), key=sense, default=None)


def _in_database(location: str, password: str | None, base: Path) -> Findings:
    from edrisk.extract.databases.urls import open_database, parse_url

    url, driver = parse_url(resolve(location), None, base=base, section=_SECTION)
    address = url.set(password=password).render_as_string(hide_password=False) if password else resolve(location)
    with closing(open_database(address, None, base=base, schemas=(), timezone="UTC", section=_SECTION)) as server:
        listed = sorted(
            row for rows in server.read(_CATALOGUES[driver], [], "the tables' names") for row in rows.rows()
        )
        tables = [(name, {"name": f"{schema}.{name}" if schema else name}) for schema, name in listed]
        return _findings(tables, lambda title, place: _read(server, title, place, driver))


def _read(store: Store, title: str, place: dict[str, str], driver: str = "") -> Sample | None:
    """None unless a header names an id. In a file without a header, the names would be a patient's row."""
    relation = store.relation(Table(title, ("visit_id",)), TableSource.model_validate(place))
    columns = store.describe(relation, title)
    parted = [rest for column in columns if (rest := names.below_heading(column.name))]
    if parted and place.get("file", "").lower().endswith(EXCEL):
        # Asked for "WBC", the reader leaves out a merged heading such as "Blood count" above it.
        relation = store.relation(Table(title, tuple(parted)), TableSource.model_validate(place))
        columns = store.describe(relation, title)
    if not any(names.matching(role, [column.name for column in columns]) for role in _IDS):
        return None
    selected = ", ".join(f"{store.selected(column)} AS {store.quote(f'c{n}')}" for n, column in enumerate(columns))
    query = _FIRST_ROWS.get(driver, "SELECT {0} FROM {1} t LIMIT {2}")
    batches = list(
        store.read(query.format(selected, relation, min(_MOST_ROWS, _MOST_CELLS // len(columns))), [], title)
    )
    cells = {}
    for n, column in enumerate(columns):
        with suppress(EdriskError):
            parts = [as_text(batch.to_series(n), title) for batch in batches]
            cells[column.name] = pl.concat([pl.Series(dtype=pl.String), *parts])
    return Sample(title, place, cells)

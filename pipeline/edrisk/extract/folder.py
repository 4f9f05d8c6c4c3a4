"""A folder or zip archive of files, queried through DuckDB as if it were a server."""

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import duckdb
import polars as pl
from typing_extensions import override

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.files import PREFERRED, SUFFIXES, file_faults, is_parquet, name_key, open_file, quote
from edrisk.extract.protocol import Column, Kind, MissingTable, Store, subquery
from edrisk.runtime.engine import connect, literal
from edrisk.runtime.threads import begun
from edrisk.schemas.source import Table
from edrisk.settings.source import TableSource

_BATCH_ROWS = 250_000
_KINDS: dict[str, Kind] = {
    "timestamp with time zone": "instant",
    "date": "date",
    "varchar": "text",
    "decimal": "decimal",
    "float": "float",
    "double": "float",
}


def _stem(path: Path) -> str | None:
    """The table that a file holds. Hidden files and Excel's lock files hold none."""
    name = path.name.lower()
    suffix = next((suffix for suffix in SUFFIXES if name.endswith(suffix)), None)
    if name.startswith((".", "~$")):
        return None
    if suffix:
        return name_key(name.removesuffix(suffix))
    return name_key(name) if path.is_dir() and any(path.rglob("*.parquet")) else None


def _catalogs_beside(member: str, members: Sequence[str]) -> list[str]:
    """SAS keeps a data set's value labels in a file of their own."""
    folder = PurePosixPath(member).parent
    catalogs = [other for other in members if other.lower().endswith(".sas7bcat")]
    return [other for other in catalogs if PurePosixPath(other).parent == folder]


class Folder(Store):
    """Files as tables, each named after its file. Copies go in `scratch`, which the caller removes."""

    sorts_text_by_bytes = True
    max_keys = 1_000_000

    def __init__(self, root: Path, scratch: Path, *, timezone: str, section: str) -> None:
        if not root.exists():
            raise EdriskError(f"{root} does not exist. Correct location under [{section}].")
        if not root.is_dir() and root.suffix.lower() != ".zip":
            raise EdriskError(f"{root} is a file. Set location under [{section}] to the folder that holds the tables.")
        self._root, self._scratch, self._section = root, scratch, section
        self._connection = connect(scratch / f"{uuid4().hex}.duckdb")
        self._settings = f"SET TimeZone = {literal(timezone)}; SET enable_progress_bar = false"
        self._connection.execute(f"{self._settings}; SET GLOBAL parquet_metadata_cache = true")
        self._searchers = ThreadPoolExecutor(2)
        self._has_selects = False
        self._files: dict[str, list[Path]] = {}
        self._unpacked: dict[Path, Path] = {}
        self._as_opened: dict[Path, tuple[int, ...] | None] = {}

    @override
    def close(self) -> None:
        self._searchers.shutdown(cancel_futures=True)
        self._connection.close()

    @override
    def relation(self, table: Table, settings: TableSource) -> str:
        if settings.select:
            self._has_selects = True
            return self._over_files(table.name, settings.select, settings)
        path = self._root / settings.file if settings.file else self._find(settings.name or table.name, table.name)
        relation = self._open(path, settings, [*table.columns, *settings.columns.values()])
        self._files[table.name] = [path]
        return relation

    def _over_files(self, table: str, select: str, settings: TableSource) -> str:
        """A select in which each file is a table, named without its suffix."""
        with file_faults(table):
            statements = self._connection.extract_statements(select)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EdriskError(f"select under [{self._section}.tables.{table}] must be one SELECT.")
            [(tree,)] = self._connection.execute("SELECT json_serialize_sql(?)", [select]).fetchall()
            names = self._connection.execute(
                "SELECT DISTINCT value ->> '$' FROM json_tree(?) WHERE key = 'table_name' "
                "EXCEPT SELECT value ->> '$' FROM json_tree(?) WHERE key = 'key' AND path LIKE '%cte_map%'",
                [tree, tree],
            ).fetchall()
        files = {name.lower(): self._find(name, table, is_deep=True) for (name,) in names if name}
        self._files[table] = list(files.values())
        views = [
            f"{quote(name)} AS NOT MATERIALIZED (FROM {self._open(path, settings)})" for name, path in files.items()
        ]
        return f"(WITH {', '.join(views)} FROM {subquery(select)})" if views else subquery(select)

    def _find(self, name: str, table: str, *, is_deep: bool = False) -> Path:
        """Our own tables lie in the folder itself. A select also sees one level down, where publishers put theirs."""
        with file_faults(str(self._root)):
            if self._root.is_dir():
                paths = [*self._root.iterdir(), *(self._root.glob("*/*") if is_deep else ())]
                archives = [path for path in paths if path.suffix.lower() == ".zip"]
            else:
                paths, archives = [], [self._root]
            found = [path for path in paths if _stem(path) == name_key(name)]
            found = [path for path in found if path.parent not in found]
            found = found or [path for archive in archives for path in self._unpack(archive, name)]
        found = [path for path in found if path.is_dir() or path.name.lower().endswith(PREFERRED)] or found
        if len(found) > 1:
            raise EdriskError(
                f"{self._root} has several files for {name}: {', '.join(sorted(path.name for path in found))}. "
                f"Remove all but one, or set file under [{self._section}.tables.{table}]."
            )
        if not found:
            raise MissingTable(
                f"{self._root} has no table {name}. Add {name}.csv, .parquet, .xlsx or another of the formats, "
                f"or set file or select under [{self._section}.tables.{table}]."
            )
        return found[0]

    def _unpack(self, archive: Path, name: str) -> Iterator[Path]:
        try:
            with zipfile.ZipFile(archive) as members:
                for member in members.namelist():
                    target = self._scratch / uuid4().hex / PurePosixPath(member).name
                    if not member.endswith("/") and _stem(target) == name_key(name):
                        if self._unpacked.setdefault(archive / member, target) == target:
                            target.parent.mkdir()
                            for part in (member, *_catalogs_beside(member, members.namelist())):
                                copy = target.with_name(PurePosixPath(part).name)
                                with members.open(part) as packed, copy.open("wb") as unpacked:
                                    shutil.copyfileobj(packed, unpacked)
                        yield self._unpacked[archive / member]
        except (zipfile.BadZipFile, RuntimeError):
            raise EdriskError(f"{archive} is damaged or encrypted. Unpack it into the folder.") from None

    def _open(self, path: Path, settings: TableSource, expected: Sequence[str] = ()) -> str:
        with self._reading(path.name):
            self._as_opened.setdefault(path, _state(path))
            return open_file(
                self._connection,
                path,
                self._scratch,
                encoding=settings.encoding or "utf-8",
                sheet=settings.sheet,
                expected=expected,
            )

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """A file that is exported anew while it is read looks damaged, and the next try may find it whole."""
        try:
            with file_faults(name):
                yield
        except EdriskError:
            if changed := [path.name for path, state in self._as_opened.items() if _state(path) != state]:
                raise SourceUnavailable(f"{changed[0]} was written while it was being read.") from None
            raise

    def _label(self, table: str) -> str:
        return f"{table} ({', '.join(sorted(path.name for path in self._files[table]))})"

    @override
    def describe(self, relation: str, table: str) -> list[Column]:
        with self._reading(self._label(table)):
            rows = self._connection.sql(f"FROM {relation}")
            return [
                Column(name, _kind(type_.id), type_.id) for name, type_ in zip(rows.columns, rows.types, strict=True)
            ]

    @override
    def searchable(self, relation: str, columns: Sequence[Column], table: str) -> str:
        if all(map(is_parquet, self._files[table])):
            return relation
        # Text has no index, so it is parsed once rather than for each question.
        names = ", ".join(dict.fromkeys(quote(column.name) for column in columns))
        with self._reading(self._label(table)):
            self._connection.execute(f"CREATE TEMP TABLE parsed_{table} AS SELECT {names} FROM {relation}")
        return f"parsed_{table}"

    @override
    def selected(self, column: Column) -> str:
        return (
            f"CAST({quote(column.name)} AS VARCHAR)" if column.type_name in ("uuid", "hugeint") else quote(column.name)
        )

    @override
    def among(self, cell: str, column: Column, keys: Sequence[object]) -> tuple[str, Sequence[object]]:
        # One list is bound and matched several times faster than a parameter for each key.
        if self._has_selects or not keys or (column.type_name != "varchar" and column.kind != "integer"):
            return f"{cell} IN ?", [list(keys)]
        # The range spares DuckDB holding every key against every block of a long history. A select may sort otherwise.
        ordered: list[Any] = list(keys)
        return f"{cell} BETWEEN ? AND ? AND {cell} IN ?", [min(ordered), max(ordered), ordered]

    @override
    def trimmed(self, column: Column) -> str:
        return f"trim({quote(column.name)}, ' \t\r\n\u00a0\u3000')"

    @override
    def read(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        return self._batches(self._connection, sql, parameters, table)

    @override
    def search(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        # A night's rows lie in one block of a Parquet file, and DuckDB reads a block on one core.
        def batches() -> Iterator[pl.DataFrame]:
            with self._connection.cursor() as own:
                own.execute(self._settings)
                yield from self._batches(own, sql, parameters, table)

        return begun(batches(), self._searchers)

    def _batches(
        self, connection: duckdb.DuckDBPyConnection, sql: str, parameters: Sequence[object], table: str
    ) -> Iterator[pl.DataFrame]:
        with self._reading(self._label(table)):
            for batch in connection.sql(sql, params=parameters or None).to_arrow_reader(_BATCH_ROWS):
                yield pl.DataFrame(batch)


def _state(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _kind(type_id: str) -> Kind:
    if type_id in _KINDS:
        return _KINDS[type_id]
    return "time" if type_id.startswith("timestamp") else "integer" if type_id.endswith(("int", "integer")) else "other"

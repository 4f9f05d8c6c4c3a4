"""DuckDB connections, set up the same way everywhere."""

from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from tempfile import gettempdir
from typing import Any

import duckdb
import polars as pl

from edrisk.runtime import limits


def connect(
    path: Path | None = None, *, read_only: bool = False, spill: Path | None = None
) -> duckdb.DuckDBPyConnection:
    """A connection to the file, or to memory without one. It works in UTC, within [resources]. The caller closes it.

    `spill` is the folder for what outgrows the memory limit, where there is no file to put it beside.
    """
    # Hospital networks are closed, so DuckDB must never try to download an extension.
    config: dict[str, Any] = {"autoinstall_known_extensions": False, **limits.for_duckdb()}
    if path is None:
        # It would spill patients' rows into the current folder. DuckDB creates this one on need, and removes it.
        config["temp_directory"] = str(spill or Path(gettempdir(), f"edrisk-{token_hex(8)}"))
    return _set_up(duckdb.connect(path or ":memory:", read_only=read_only, config=config))


def connect_again(db: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Another connection to the same database, with temporary tables and variables of its own. The caller closes it."""
    return _set_up(db.cursor())


def _set_up(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    """Quote text for the places where SQL takes no parameter, such as a view's definition."""
    return "'" + str(text).replace("'", "''") + "'"


def set_variables(db: duckdb.DuckDBPyConnection, **variables: object) -> None:
    """Set what the SQL files read with getvariable. Times in the tables are in UTC and carry no zone."""
    for name, value in variables.items():
        plain = value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value
        db.execute(f"SET VARIABLE {name} = ?", [plain])


def lookups(db: duckdb.DuckDBPyConnection, **frames: pl.DataFrame) -> None:
    """Copy frames into temporary tables of the same names."""
    for name, frame in frames.items():
        # DuckDB finds it by its name. Registering it would cost two more statements.
        incoming = frame.to_arrow()  # noqa: F841
        db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM incoming")


def scalar(db: duckdb.DuckDBPyConnection, query: str, *parameters: object) -> Any:
    """The first cell of the query's first row, which must exist."""
    return db.execute(query, parameters).fetchall()[0][0]


def column(relation: duckdb.DuckDBPyRelation) -> pl.Series:
    """The relation's first column."""
    return relation.pl().to_series()

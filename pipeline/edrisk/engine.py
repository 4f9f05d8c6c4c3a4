"""DuckDB connections, set up the same way everywhere."""

from pathlib import Path

import duckdb


def connect(path: Path | None = None, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    # Hospital networks are closed, so DuckDB must never try to download an extension.
    connection = duckdb.connect(path or ":memory:", read_only=read_only, config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    """Quote text for the places where SQL takes no parameter, such as a view's definition."""
    return "'" + str(text).replace("'", "''") + "'"

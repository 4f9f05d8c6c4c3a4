"""Runs an analyst's query where it can read the published tables and change nothing."""

import glob
import json
from typing import Any

import duckdb
import polars as pl

from edrisk.analysts.catalog import create_views
from edrisk.core.errors import EdriskError
from edrisk.runtime import engine
from edrisk.schemas.views import VIEWS
from edrisk.workspace.folder import Workspace

_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
# Some of the others write files, such as enable_logging, or run SQL that is hidden in a string.
_TABLE_FUNCTIONS = ("generate_series", "histogram", "json_each", "range", "read_parquet", "unnest")
_DAMAGED = ("No magic bytes found at end of file", "too small to be a Parquet file")
_ONE_SELECT = "edrisk sql runs one SELECT statement, and never changes the workspace."


def query(workspace: Workspace, text: str) -> pl.DataFrame:
    """The result of one SELECT over the views, in the workspace's time zone. Any other statement raises EdriskError."""
    timezone = workspace.settings().timezone
    with engine.connect() as db:
        create_views(db, workspace)
        db.execute("SET TimeZone = ?", [timezone])
        readable = (workspace.risk_scores, workspace.upgrade_in_progress, workspace.runs, workspace.monitoring)
        folders = list(
            map(str, (*readable, workspace.tick_scores, workspace.ticks, workspace.events, workspace.alerts))
        )
        # DuckDB checks a view's pattern as it is written, and then each file that it matches.
        db.execute("SET allowed_directories = ?", [[*folders, *map(glob.escape, folders)]])
        db.execute("SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true")
        try:
            _refuse_writing(db, text)
            return _as_frame(db.from_arrow(db.sql(text).to_arrow_table()))
        except duckdb.CatalogException as error:
            raise EdriskError(f"The query failed. {error}\nThe views are {', '.join(VIEWS)}.") from None
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            if any(words in str(error) for words in _DAMAGED):
                raise EdriskError(
                    f"A stored file is damaged. Restore it from a backup, or run its night again. {error}"
                ) from None
            # Its message quotes the value, which may be an id.
            raise EdriskError(
                f"The query failed on a value ({type(error).__name__}). Ids are text, so quote them, as in "
                "visit_id = '123'. Check each cast and date; try_cast gives null in place of an error."
            ) from None
        except duckdb.Error as error:
            raise EdriskError(f"The query failed. {error}") from None
        except pl.exceptions.ComputeError:
            raise EdriskError("A column has a type that cannot be shown, such as UNION. Cast it to VARCHAR.") from None


def _refuse_writing(db: duckdb.DuckDBPyConnection, text: str) -> None:
    """DuckDB may write wherever it may read, and a SELECT can hold a COPY. So the whole statement is looked at."""

    def look_at(node: dict[str, Any]) -> dict[str, Any]:
        kind = node.get("type")
        if isinstance(kind, str) and kind.endswith("_NODE") and kind not in _READING_NODES:
            raise EdriskError(_ONE_SELECT)
        if kind == "TABLE_FUNCTION" and node["function"].get("function_name") not in _TABLE_FUNCTIONS:
            raise EdriskError(f"{_ONE_SELECT} The table functions that it allows are {', '.join(_TABLE_FUNCTIONS)}.")
        return node

    try:
        parsed = json.loads(engine.scalar(db, "SELECT json_serialize_sql(?)", text), object_hook=look_at)
    except RecursionError:
        raise EdriskError("The query is nested too deeply. Break it up with WITH.") from None
    if parsed.get("error_type") == "parser":
        raise EdriskError(f"The query is not valid SQL: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise EdriskError(_ONE_SELECT + (" A PIVOT needs its values: ON x IN (…)." if "pivot" in text.lower() else ""))


def _as_frame(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars has no type for a span of months and days, so an interval becomes text."""
    columns = []
    for position, (name, kind) in enumerate(zip(result.columns, result.types, strict=True), 1):
        column = duckdb.SQLExpression(f"#{position}::VARCHAR" if "INTERVAL" in str(kind) else f"#{position}")
        columns.append(column.alias(name))
    return result.select(*columns).pl()

"""Reads NDJSON, in which each line is a row's object, as a table of text."""

import re

import duckdb

from edrisk.core.errors import EdriskError
from edrisk.extract.delimited import MAX_LINE
from edrisk.runtime.engine import literal

MOST_KEYS = 5_000
_DEEPEST = 4


def json_columns(connection: duckdb.DuckDBPyConnection, pattern: str, name: str) -> tuple[str, list[tuple[str, str]]]:
    """SQL for the lines of a UTF-8 file, and the name and SQL of each column, in the order of their first use.

    A key of an inner object is named like "vitals.pulse", and a list becomes its entries with semicolons between.
    DuckDB's own detection is not used: it misses late keys, and takes text for numbers and times.
    """
    lines = f"read_ndjson_objects({literal(pattern)}, maximum_object_size = {MAX_LINE}, hive_partitioning = false)"
    try:
        [(n_lines, n_objects)] = connection.sql(
            f"SELECT count(*), count(*) FILTER (ltrim(json) LIKE '{{%') FROM {lines}"
        ).fetchall()
    except duckdb.InvalidInputException as error:
        line = re.search(r" in line (\d+)", str(error))
        where = f", near line {line[1]}" if line else ""
        raise EdriskError(
            f"{name} has a line that is not whole JSON, or is longer than 10 MB{where}. "
            "Export it again, with one object on each line."
        ) from None
    if n_objects < n_lines:
        raise EdriskError(f"{name} has lines that are not JSON objects. Export it again, with one object on each line.")
    if not (columns := _columns(connection, lines, name, ())):
        raise EdriskError(f"{name} is empty. Give a table without rows as a CSV file with its header.")
    return lines, columns


def _pointer(keys: tuple[str, ...]) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def _columns(
    connection: duckdb.DuckDBPyConnection, lines: str, name: str, above: tuple[str, ...]
) -> list[tuple[str, str]]:
    inner = f"json_extract(json, {_pointer(above)})" if above else "json"
    # Most lines are alike, so the keys are taken from their few distinct shapes.
    parts = f"SELECT {inner} AS part, row_number() OVER () AS line FROM {lines}"
    shapes = f"SELECT json_structure(part) AS shape, min(line) AS line FROM ({parts}) GROUP BY 1"
    keys = connection.sql(
        "SELECT key, bool_or(type = 'OBJECT'), bool_or(type = 'ARRAY'), "
        "bool_or(type <> 'OBJECT' AND value <> '\"NULL\"') "
        f"FROM ({shapes}), json_each(shape) WHERE shape LIKE '{{%' "
        f"GROUP BY key ORDER BY min((line, id)) LIMIT {MOST_KEYS + 1}"
    ).fetchall()
    columns = []
    for key, has_objects, has_lists, has_values in keys:
        path = (*above, key)
        is_opened = has_objects and len(path) < _DEEPEST
        if is_opened:
            columns += _columns(connection, lines, name, path)
        if has_values or not is_opened:
            cell = f"json_extract_string(json, {_pointer(path)})"
            if has_lists:
                entries = f"json_extract(json, {_pointer(path)}) ->> '$[*]'"
                is_list = f"json_type(json, {_pointer(path)}) = 'ARRAY'"
                cell = f"CASE WHEN {is_list} THEN array_to_string({entries}, '; ') ELSE {cell} END"
            columns.append((".".join(path), cell))
        if len(columns) > MOST_KEYS:
            raise EdriskError(f"{name} has more than {MOST_KEYS:,} different keys. Give every line the same ones.")
    return columns

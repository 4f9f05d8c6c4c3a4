"""Databases whose drivers hand over rows of Python values."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import polars as pl
import pyarrow as pa
from typing_extensions import override

from edrisk.extract.databases.server import BATCH_ROWS, Batches, Server
from edrisk.extract.protocol import Column


def _spelled(value: object) -> str | None:
    if isinstance(value, float | Decimal):
        digits = f"{Decimal(str(value)):f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return None if value is None else str(value)


def to_series(name: str, values: Sequence[Any]) -> pl.Series:
    """The values as a column: of their own type if they share a plain one, or else as text with no digit lost."""
    types = set(map(type, values)) - {type(None)}
    if types == {datetime} and next(filter(None, values)).tzinfo:
        # Converted here, because importing pandera can set PYARROW_IGNORE_TIMEZONE, and Arrow then drops offsets.
        in_utc = [value and value.astimezone(UTC) for value in values]
        return pl.Series(name, pa.array(in_utc, pa.timestamp("us", "UTC")))
    if len(types) == 1 and types <= {str, int, float, bool, bytes, date, datetime}:
        return pl.Series(name, pa.array(values))
    return pl.Series(name, list(map(_spelled, values)), pl.String)


class RowServer(Server):
    """A server read through DB-API cursors. A subclass sets `_connection` in `_begin`."""

    _connection: Any
    _cursor: Any

    @abstractmethod
    def _column(self, name: str, type_code: Any) -> Column:
        """The column for a name and type code of a cursor's description."""

    @override
    def _disconnect(self) -> None:
        self._connection.close()

    def _rows_a_fetch(self, description: Any) -> int:
        return BATCH_ROWS

    def _execute(self, cursor: Any, sql: str, parameters: Sequence[object]) -> None:
        cursor.execute(sql, parameters)

    def _run(self, sql: str) -> None:
        with closing(self._connection.cursor()) as cursor:
            cursor.execute(sql)

    @override
    def _columns(self, relation: str) -> list[Column]:
        with closing(self._connection.cursor()) as cursor:
            self._cursor = cursor
            cursor.execute(f"SELECT * FROM {relation} t WHERE 1 = 0")
            return [self._column(entry[0], entry[1]) for entry in cursor.description]

    @override
    def _batches(self, sql: str, parameters: Sequence[object]) -> Batches:
        self._cursor = cursor = self._connection.cursor()
        self._execute(cursor, sql, parameters)
        names, size = [entry[0] for entry in cursor.description], self._rows_a_fetch(cursor.description)
        fetched = chain.from_iterable(iter(lambda: cursor.fetchmany(size), []))
        while rows := list(islice(fetched, BATCH_ROWS)):
            yield pl.DataFrame(map(to_series, names, zip(*rows, strict=True)))
        cursor.close()

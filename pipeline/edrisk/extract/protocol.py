"""What extraction asks of a folder or a database: to name its tables, describe them and stream a query's rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.files import quote
from edrisk.schemas.source import Table
from edrisk.settings.source import TableSource

# A "time" is a wall-clock time and an "instant" knows its zone. A "decimal" may travel as text.
Kind = Literal["time", "instant", "date", "integer", "decimal", "float", "text", "other"]

# The type name of text that the server compares without its trailing spaces.
PADDED = "character"


@dataclass(frozen=True)
class Column:
    """A column as the source names it. `type_name` is the store's own name for its type, where that matters."""

    name: str
    kind: Kind
    type_name: str = ""


class Store(ABC):
    """One consistent reading of a location. `table` arguments say, for messages, which of ours is being read."""

    max_keys = 30_000
    sorts_text_by_bytes = False

    @abstractmethod
    def relation(self, table: Table, settings: TableSource) -> str:
        """SQL to put after FROM. Raises MissingTable."""

    @abstractmethod
    def describe(self, relation: str, table: str) -> list[Column]:
        """The relation's columns, in order."""

    @abstractmethod
    def read(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        """The query's rows, a batch at a time. Finish one query before starting the next."""

    @abstractmethod
    def close(self) -> None:
        """Release the connection. Nothing can be read afterwards."""

    def searchable(self, relation: str, columns: Sequence[Column], table: str) -> str:
        """The same rows, in a form that is cheap to query several times."""
        return relation

    def search(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        """As `read`, of a relation that was `searchable` as it stood. The query may begin at once, beside others."""
        return self.read(sql, parameters, table)

    def quote(self, name: str) -> str:
        """The name as a quoted identifier in this store's SQL."""
        return quote(name)

    def selected(self, column: Column) -> str:
        """SQL that selects the column so that its values arrive with no digit or zone lost."""
        return self.quote(column.name)

    def placeholder(self, position: int, column: Column) -> str:
        """The mark in SQL for a parameter that is compared with `column`. Positions count from 1."""
        return "?"

    def among(self, cell: str, column: Column, keys: Sequence[object]) -> tuple[str, Sequence[object]]:
        """A condition that `cell` is one of the keys, and its parameters."""
        return f"{cell} IN ({', '.join(self.placeholder(n + 1, column) for n in range(len(keys)))})", keys

    def trimmed(self, column: Column) -> str:
        """SQL for the column's text without the spaces around it."""
        return f"LTRIM(RTRIM({self.quote(column.name)}))"


def within_64_bits(keys: Sequence[object]) -> list[object]:
    """Those of the keys that are integers and fit a signed 64-bit column."""
    return [key for key in keys if isinstance(key, int) and -(2**63) <= key < 2**63]


def subquery(select: str) -> str:
    """A site's own SELECT, in brackets and without its semicolon, to put after FROM."""
    # The line break ends a closing comment.
    return f"({select.strip().removesuffix(';')}\n)"


class MissingTable(EdriskError):
    """The location has no such table, which is no fault if the table is optional."""

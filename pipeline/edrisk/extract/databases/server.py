"""What all databases share: finding tables, and faults that are told without a password or a row in them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal
from urllib.parse import quote

import polars as pl
from sqlalchemy import URL
from typing_extensions import override

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.protocol import Column, MissingTable, Store, subquery
from edrisk.schemas.source import Table
from edrisk.settings.source import TableSource

Fault = Literal["passing", "login", "missing", "other"]
BATCH_ROWS = 50_000


class Server(Store):
    """A database, connected when it is made.

    A subclass lists its driver's exceptions in `errors`. They leave as SourceUnavailable if another try may succeed, as
    MissingTable, or as EdriskError, and never with a password or a row in the message.
    """

    errors: tuple[type[Exception], ...]

    def __init__(self, url: URL, *, schemas: Sequence[str], timezone: str, section: str) -> None:
        self._url, self._schemas, self._timezone, self._section = url, schemas, timezone, section
        self._has_read = False
        with self._faults("Connecting"):
            self._begin()

    @abstractmethod
    def _begin(self) -> None:
        """Connect, and start a read-only transaction that sees one state of the database."""

    @abstractmethod
    def _columns(self, relation: str) -> list[Column]:
        """The relation's columns, found without reading a row."""

    @abstractmethod
    def _batches(self, sql: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        """The query's rows, a batch at a time."""

    @abstractmethod
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        """The kind of fault, and the server's code for it."""

    @override
    def relation(self, table: Table, settings: TableSource) -> str:
        place = f"[{self._section}.tables.{table.name}]"
        if settings.file:
            raise EdriskError(f"file under {place} needs a folder as its location. For a database, set name.")
        if settings.select:
            return subquery(settings.select)
        name = settings.name or table.name
        parts = name.split(".") if "." in name else [*self._default_schema(), name]
        for spell in (str, str.lower, str.upper):
            relation = ".".join(self.quote(spell(part)) for part in parts)
            try:
                self.describe(relation, table.name)
            except MissingTable:
                continue
            return relation
        raise MissingTable(
            f"The database has no table {name} that this login may read. Grant it, or set name or select under {place}."
        )

    def _default_schema(self) -> Sequence[str]:
        return self._schemas[:1]

    @override
    def describe(self, relation: str, table: str) -> list[Column]:
        with self._faults(f"Opening {table}"):
            return self._columns(relation)

    @override
    def read(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        self._has_read = True
        with self._faults(f"Reading {table}"):
            yield from self._batches(sql, parameters)

    @contextmanager
    def _faults(self, doing: str) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            fault, code = self._classify(error)
            # Once rows flow, a server's message may quote them.
            detail = f"code {code}" if self._has_read or fault == "login" else without_password(error, self._url)
            what = f"{doing} failed for [{self._section}] at {self._url.host or self._url.database} ({detail})."
            if fault == "passing":
                raise SourceUnavailable(f"{what} Check that the server is up and can be reached.") from None
            if fault == "login":
                raise EdriskError(f"{what} The login was refused: check the user and password_env.") from None
            raise (MissingTable if fault == "missing" else EdriskError)(
                f"{what} Check location, schemas and the table's select, by running it in a database client."
            ) from None


def without_password(error: BaseException, url: URL) -> str:
    """The first line of a driver's message, with the URL's password blanked."""
    message = str(error)
    if password := url.password:
        message = message.replace(quote(password, safe=""), "***").replace(password, "***")
    return message.strip().partition("\n")[0][:300]

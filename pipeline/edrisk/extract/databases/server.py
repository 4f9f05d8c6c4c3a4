"""What all databases share: finding tables, and faults that are told without a password or a row in them."""

import re
import weakref
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import polars as pl
from sqlalchemy import URL
from typing_extensions import override

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.databases import tls
from edrisk.extract.databases.waiting import NoAnswer, Timeouts, result_within, start
from edrisk.extract.protocol import Column, MissingTable, Store, subquery
from edrisk.schemas.source import Table
from edrisk.settings.base import format_duration
from edrisk.settings.source import TableSource

T = TypeVar("T")
Fault = Literal["passing", "locked", "reloaded", "cancelled", "no snapshot", "login", "missing", "other"]
Batches = Generator[pl.DataFrame, None, None]
BATCH_ROWS = 50_000
# For each address that a driver tries, and for the whole login.
CONNECT_SECONDS, _LONGEST_LOGIN = 30, timedelta(minutes=5)
_CLOSING_SECONDS = 2
_CHECK_THE_SELECT = "Check location, schemas and the table's select, by running it in a database client."
_REMEDIES: dict[Fault, tuple[type[EdriskError], str]] = {
    "passing": (SourceUnavailable, "Check that the server is up and can be reached."),
    "locked": (
        SourceUnavailable,
        "Another session, such as a load, held a lock for longer than lock_timeout ({lock}). Run later, or raise it.",
    ),
    "reloaded": (SourceUnavailable, "A table was reloaded or altered while it was being read. Run after the load."),
    "cancelled": (
        EdriskError,
        "The server's own time limit, or an administrator, cancelled the query. Add the indexes that "
        "docs/reference/databases.md lists, or have this login's limit raised.",
    ),
    "no snapshot": (
        EdriskError,
        "The query reaches a database or linked server without snapshot isolation. Add ?snapshot=false to location.",
    ),
    "login": (EdriskError, "The login was refused: check the user and password_env."),
    "missing": (MissingTable, _CHECK_THE_SELECT),
    "other": (EdriskError, _CHECK_THE_SELECT),
}


class Server(Store):
    """A database, connected when it is made.

    A subclass lists its driver's exceptions in `errors`. They leave as SourceUnavailable if another try may succeed, as
    MissingTable, or as EdriskError, and never with a password or a row in the message. Its methods that reach the
    server run one at a time, each on a new thread, so that none is waited for beyond the timeouts.
    """

    # The one that installs its driver.
    extra: str
    errors: tuple[type[Exception], ...]

    def __init__(self, url: URL, *, schemas: Sequence[str], timezone: str, section: str, timeouts: Timeouts) -> None:
        self._url, self._schemas, self._timezone, self._section = url, schemas, timezone, section
        self._timeouts, self._has_read, self._is_connected = timeouts, False, False
        self._unanswered: Future[Any] | None = None
        self._readings: weakref.WeakSet[Batches] = weakref.WeakSet()
        self._call("Connecting", self._begin)
        self._is_connected = True

    @abstractmethod
    def _begin(self) -> None:
        """Connect, and start a read-only transaction that sees one state of the database."""

    @abstractmethod
    def _columns(self, relation: str) -> list[Column]:
        """The relation's columns, found without reading a row."""

    @abstractmethod
    def _batches(self, sql: str, parameters: Sequence[object]) -> Batches:
        """The query's rows, a batch at a time."""

    @abstractmethod
    def _cancel(self) -> None:
        """Ask the server to stop the query that another thread waits for."""

    @abstractmethod
    def _disconnect(self) -> None:
        """Release the connection, which no thread uses any more."""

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
        return self._call(f"Opening {table}", lambda: self._columns(relation))

    @override
    def read(self, sql: str, parameters: Sequence[object], table: str) -> Iterator[pl.DataFrame]:
        self._has_read = True
        self._readings.add(batches := self._batches(sql, parameters))
        while (batch := self._call(f"Reading {table}", lambda: next(batches, None))) is not None:
            yield batch

    @override
    def close(self) -> None:
        def end() -> None:
            if self._unanswered:
                wait([start(self._cancel), self._unanswered])
            for batches in list(self._readings):
                batches.close()
            self._disconnect()

        if self._is_connected:
            self._is_connected = False
            # Its faults are dropped: a connection that was lost has nothing left to close.
            wait([start(end)], _CLOSING_SECONDS)

    def _call(self, doing: str, work: Callable[[], T]) -> T:
        """Do something that reaches the server, within the time limit."""

        def translated() -> T:
            with self._faults(doing):
                return work()

        limit = self._timeouts.query if self._is_connected else min(self._timeouts.query, _LONGEST_LOGIN)
        try:
            if self._unanswered:
                raise NoAnswer
            self._unanswered = outcome = start(translated)
            try:
                return result_within(limit.total_seconds(), outcome)
            finally:
                self._unanswered = None if outcome.done() else outcome
        except NoAnswer:
            remedy = "Check the server and the indexes that docs/reference/databases.md lists, or raise query_timeout."
            what = self._failure(doing, f"no answer within {format_duration(limit)}")
            raise SourceUnavailable(f"{what} {remedy if self._is_connected else _REMEDIES['passing'][1]}") from None

    @contextmanager
    def _faults(self, doing: str) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            fault, code = self._classify(error)
            # Once rows flow, a server's message may quote them.
            detail = f"code {code}" if self._has_read or fault == "login" else without_password(error, self._url)
            kind, remedy = _REMEDIES[fault]
            if not self._is_connected and (advice := tls.advice(self.extra, detail)):
                # A handshake can be cut short, but a certificate stays as it is.
                kind, remedy = EdriskError if "certificate" in detail.lower() else kind, advice
            lock = format_duration(self._timeouts.lock)
            raise kind(f"{self._failure(doing, detail)} {remedy.format(lock=lock)}") from None

    def _failure(self, doing: str, detail: str) -> str:
        return f"{doing} failed for [{self._section}] at {self._url.host or self._url.database} ({detail})."


def without_password(error: BaseException, url: URL) -> str:
    """A driver's message on one line, with the URL's secrets blanked. Oracle gives the cause on the second."""
    message = str(error)
    in_options = [str(value) for name, value in url.query.items() if re.search("(?i)password|pwd|secret", name)]
    for secret in filter(None, [url.password, *in_options]):
        message = message.replace(quote(secret, safe=""), "***").replace(secret, "***")
    return " ".join(re.sub(r"(?m)^(Help:|LINE \d+:| *\^$).*", "", message).split())[:400]

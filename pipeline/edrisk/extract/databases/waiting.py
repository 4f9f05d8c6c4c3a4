"""Time limits that hold for every driver, also where a server accepts a connection and then freezes."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from threading import Thread
from typing import NamedTuple, TypeVar

from edrisk.settings.source import LOCK_TIMEOUT, QUERY_TIMEOUT

T = TypeVar("T")


class Timeouts(NamedTuple):
    """How long a source may take to send a query's next rows, and to grant a lock."""

    query: timedelta = QUERY_TIMEOUT
    lock: timedelta = LOCK_TIMEOUT


class NoAnswer(Exception):
    """A driver's call has not returned in time. It may still be under way, so its connection must not be used."""


def start(call: Callable[[], T]) -> Future[T]:
    """Begin the call on a thread of its own. An executor's thread would keep the process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome


def result_within(seconds: float, outcome: Future[T]) -> T:
    """What the call returns or raises. Raises NoAnswer if it takes longer."""
    if not wait([outcome], seconds).done:
        raise NoAnswer
    return outcome.result()

"""Sends a webhook its queue, one message at a time and in order."""

import hashlib
import heapq
import json
import math
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from edrisk.delivery import outbox, stops
from edrisk.delivery.outbox import Cursor
from edrisk.delivery.receiver import Receiver, Refused
from edrisk.runtime import clock
from edrisk.settings.destinations import Destination
from edrisk.workspace import alerts
from edrisk.workspace.deliveries import Status
from edrisk.workspace.folder import Workspace

_SECONDS_A_PART = 5


class Message(NamedTuple):
    """A message, and what the site's `outbox.Position` becomes once it is taken."""

    site: str
    as_of: datetime
    position: dict[str, int]
    content: dict[str, Any]


class Webhook:
    """A webhook under [deliver], which `outbox.enrol` has given a queue."""

    def __init__(self, workspace: Workspace, name: str, destination: Destination) -> None:
        self._workspace, self._name, self._destination = workspace, name, destination
        self._refused: str | None = None

    def check(self) -> str:
        """Connect and post nothing, since a receiver may page on any message."""
        with Receiver(self._destination, self._workspace.root).connected():
            fields = ", ".join(["id", "type", *self._destination.fields])
            return f"It accepts connections, and the secret is set. Nothing was sent. An alert will carry {fields}."

    def advance(self) -> bool:
        """Post messages for a few seconds. The cursor passes each one after the receiver has taken it."""
        receiver, cursor = Receiver(self._destination, self._workspace.root), self._cursor()
        deadline = time.monotonic() + _SECONDS_A_PART
        for message in self._queue(cursor):
            if time.monotonic() > deadline:
                return True
            try:
                receiver.post(message.content["id"], json.dumps(message.content, default=datetime.isoformat).encode())
            except Refused:
                self._refused = message.content["id"]
                raise
            self._pass(cursor, message)
        return False

    def waiting(self) -> Status:
        """The length of the queue, and the message at its head if the receiver has refused that."""
        return Status(n_messages=sum(1 for _ in self._queue(self._cursor())), blocked_by=self._refused)

    def skip(self, message_id: str) -> None:
        """Pass this message, if it is the next of its site, and keep on record that it was given up."""
        cursor = self._cursor()
        for site in self._sites(cursor):
            if (message := next(self._of_site(cursor, site), None)) and message.content["id"] == message_id:
                cursor.skipped[message_id] = clock.now()
                self._pass(cursor, message)

    def _cursor(self) -> Cursor:
        return outbox.read_cursor(self._workspace, self._name)

    def _pass(self, cursor: Cursor, message: Message) -> None:
        cursor.sites[message.site] = cursor.of(message.site).model_copy(update=message.position)
        outbox.write_cursor(self._workspace, self._name, cursor)

    def _sites(self, cursor: Cursor) -> list[str]:
        return sorted({*cursor.sites, *self._workspace.settings().sources})

    def _queue(self, cursor: Cursor) -> Iterator[Message]:
        """Each site's messages keep their order, and the sites take turns by as-of."""
        return heapq.merge(*(self._of_site(cursor, site) for site in self._sites(cursor)), key=lambda each: each.as_of)

    def _of_site(self, cursor: Cursor, site: str) -> Iterator[Message]:
        sent = cursor.of(site)
        # In this order, a notice is never read without the stop before it.
        notices = alerts.notices(self._workspace, site, sent.notice)
        changes = [stop for stop in stops.read(self._workspace, self._name, site) if stop.number > sent.stop]
        for notice in notices.iter_rows(named=True):
            while changes and changes[0].after_notice < notice["sequence"]:
                yield _of_stop(site, changes.pop(0))
            content = {"id": notice["notice_id"], "type": f"alert.{notice['kind']}"}
            content |= {name: _in_json(notice[name]) for name in self._destination.fields if name not in content}
            yield Message(site, notice["as_of"], {"notice": notice["sequence"]}, content)
        yield from (_of_stop(site, stop) for stop in changes)


def _in_json(cell: object) -> object:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _of_stop(site: str, stop: stops.Stop) -> Message:
    identifier = hashlib.sha256(f"{stop.kind} {stop.run_id}".encode()).hexdigest()[:24]
    content = {"id": identifier, "type": f"site.{stop.kind}", "site": site, "as_of": stop.as_of}
    return Message(site, stop.as_of, {"stop": stop.number}, content | {"reason": stop.message})

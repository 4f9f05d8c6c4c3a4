"""Brings the destinations up to date, each in a thread and under a lock of its own."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from threading import Event, Thread

from filelock import Timeout

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.delivery import outbox
from edrisk.delivery.protocol import CURSOR, Recipient, Unreachable
from edrisk.runtime import clock
from edrisk.settings.destinations import Destination
from edrisk.workspace import alerts, locks
from edrisk.workspace.deliveries import Status, read_status, write_status
from edrisk.workspace.folder import Workspace, keep_files_private

_FIRST_PAUSE_SECONDS = 0.5


def recipient(workspace: Workspace, name: str, destination: Destination) -> Recipient:
    """The webhook or the database. Each is imported on use, since they need different libraries."""
    if destination.is_webhook:
        from edrisk.delivery.webhook import Webhook

        return Webhook(workspace, name, destination)
    from edrisk.delivery.database import Database

    return Database(workspace, name, destination)


def chosen(workspace: Workspace, names: Sequence[str] = ()) -> dict[str, Destination]:
    """The named destinations, or without names all of them. Raises EdriskError for a name that the settings lack."""
    destinations = workspace.settings().deliver
    if unknown := [name for name in names if name not in destinations]:
        raise EdriskError(f"edrisk.toml has no [deliver.{unknown[0]}].")
    return {name: destinations[name] for name in names or destinations}


def deliver(
    workspace: Workspace, names: Sequence[str] = (), time_limit: timedelta | None = None, *, verify: bool = False
) -> dict[str, Status]:
    """Deliver all that waits, and return each destination's status. A destination's fault is never raised.

    After `time_limit`, a destination that is still catching up ends the part that it has begun. With `verify`, a
    database's whole history is compared.
    """
    keep_files_private()
    destinations, settings = chosen(workspace, names), workspace.settings()
    outbox.enrol(workspace, settings)
    outbox.note_stalls(workspace, settings)
    unraised: list[EdriskError] = []
    for site in settings.sources if destinations else ():
        # A run may have been killed between publishing and raising its alerts.
        with redaction.collected(unraised):
            alerts.update(workspace, site)
    lack = f"New alerts could not be stored, so they were not delivered. {unraised[0]}" if unraised else None
    statuses: dict[str, Status] = {}
    out_of_time = Event()

    def attend(name: str, destination: Destination) -> None:
        failures: list[EdriskError] = []
        statuses[name] = Status(behind_since=clock.now(), reason="The delivery was interrupted.")
        with redaction.collected(failures):
            statuses[name] = _deliver_to(workspace, name, destination, out_of_time, verify, lack)
        for failure in failures:
            statuses[name].reason = str(failure)

    threads = [Thread(target=attend, args=pair) for pair in destinations.items()]
    deadline = time_limit and time.monotonic() + time_limit.total_seconds()
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(deadline - time.monotonic() if deadline else None)
    finally:
        out_of_time.set()
    for thread in threads:
        thread.join()
    return dict(sorted(statuses.items()))


def _deliver_to(
    workspace: Workspace, name: str, destination: Destination, out_of_time: Event, verify: bool, lack: str | None
) -> Status:
    """With `lack`, the destination gets what there is, and is behind for that reason."""
    began = clock.now()
    try:
        with locks.lock(workspace, f"deliver.{name}").acquire(timeout=destination.timeout_seconds):
            target, earlier = recipient(workspace, name, destination), read_status(workspace, name)
            if verify and not destination.is_webhook:
                (workspace.delivery / name / CURSOR).unlink(missing_ok=True)
            failures: list[EdriskError] = []
            with redaction.collected(failures):
                while _advance(target, destination):
                    if out_of_time.is_set():
                        raise EdriskError("It is catching up. The next run goes on, or `edrisk deliver` finishes it.")
            status = Status()
            if failures or lack:
                # What kept it from being delivered may keep it from being counted.
                with redaction.collected([]):
                    status = target.waiting()
                status.behind_since = (earlier and earlier.behind_since) or began
                status.reason = lack or str(failures[0])
            if status != earlier:
                write_status(workspace, name, status)
            return status
    except Timeout:
        return Status(behind_since=began, reason="Another delivery to it is still at work.")


def note_behind(workspace: Workspace, name: str, reason: str) -> None:
    """Store a fault that the delivery itself could not, unless the destination is known to be behind."""
    with suppress(OSError):
        if not ((status := read_status(workspace, name)) and status.behind_since):
            write_status(workspace, name, Status(behind_since=clock.now(), reason=reason))


def skip(workspace: Workspace, name: str, destination: Destination, message_id: str) -> None:
    """Give up the message that blocks a webhook's queue. Raises EdriskError if it is another one."""
    from edrisk.delivery.webhook import Webhook

    with locks.lock(workspace, f"deliver.{name}"):
        status = read_status(workspace, name)
        if not (destination.is_webhook and status and status.blocked_by == message_id):
            raise EdriskError(
                f"Message {message_id} does not block [deliver.{name}]. The front page names one that does."
            )
        Webhook(workspace, name, destination).skip(message_id)


def _advance(target: Recipient, destination: Destination) -> bool:
    """A fault is tried again at once only if it came quickly, so that a silent server costs one timeout."""
    deadline = time.monotonic() + destination.timeout_seconds
    for attempt in range(destination.retries):
        try:
            return target.advance()
        except Unreachable:
            pause = _FIRST_PAUSE_SECONDS * 2**attempt
            if time.monotonic() + pause > deadline:
                raise
            time.sleep(pause)
    return target.advance()

"""Each webhook's queue: the sites' notices and stops that come after its cursor. Nothing here touches the network."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from edrisk.core import damage
from edrisk.core.errors import DamagedFile, EdriskError
from edrisk.core.storage import read_as, remove, write_json
from edrisk.delivery import stops
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.workspace import locks, published, records
from edrisk.workspace.folder import Workspace, is_tick
from edrisk.workspace.ticks import health

log = logging.getLogger("edrisk")
_CURSOR = "sent.json"
_STALLED = (
    "Watching has stalled, so the risks are going stale and no alert comes. "
    "The source may hang, or the watcher may have been killed."
)


class Position(BaseModel):
    """The last notice's `sequence` and the last stop's `number` that the receiver has taken of a site."""

    notice: int = 0
    stop: int = 0


class Cursor(BaseModel):
    """How far a webhook has got, and when each message that was given up was."""

    sites: dict[str, Position] = Field(default_factory=dict)
    skipped: dict[str, datetime] = Field(default_factory=dict)

    def of(self, site: str) -> Position:
        """A site that is newer than the webhook starts at its beginning."""
        return self.sites.setdefault(site, Position())


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.delivery / name / _CURSOR


def _enrolled(workspace: Workspace) -> list[str]:
    return sorted(path.parent.name for path in workspace.delivery.glob(f"*/{_CURSOR}"))


def read_cursor(workspace: Workspace, name: str) -> Cursor:
    """Raises DamagedFile, since any guess would lose alerts or repeat the history."""
    path = _path(workspace, name)
    try:
        return read_as(path, Cursor)
    except DamagedFile:
        raise DamagedFile.at(path, remedy="Restore it, or delete it to give up the messages that wait.") from None


def write_cursor(workspace: Workspace, name: str, cursor: Cursor) -> None:
    """Store what the receiver has taken."""
    write_json(_path(workspace, name), cursor.model_dump(mode="json"))


def enrol(workspace: Workspace, settings: Settings) -> None:
    """Begin an empty queue for each new webhook, and drop the queue of one that has left the settings."""
    if _webhooks(settings) == set(_enrolled(workspace)):
        return
    with locks.lock(workspace, "outbox"):
        # The caller's settings may be older than a queue, so only the file itself can drop one.
        try:
            settings = Workspace(workspace.root).settings()
        except EdriskError:
            return
        wanted, enrolled = _webhooks(settings), set(_enrolled(workspace))
        for name in enrolled - wanted:
            log.warning("The webhook %s has left edrisk.toml. Any messages that waited for it are dropped.", name)
            remove(workspace.delivery / name)
        for name in wanted - enrolled:
            ends = {site: Position(notice=stops.last_notice(workspace, site)) for site in settings.sources}
            write_cursor(workspace, name, Cursor(sites=ends))


def _webhooks(settings: Settings) -> set[str]:
    return {name for name, destination in settings.deliver.items() if destination.is_webhook}


def note_end(workspace: Workspace, run_id: str) -> None:
    """Queue a recorded run's stop or recovery for each webhook, if it is live and that is news."""
    if not _enrolled(workspace) or (record := records.read_record(workspace, run_id)).kind != "live":
        return
    (site,) = record.sites
    # As in site_status, a run for an earlier as-of says nothing about the current risks.
    if record.status != "done" and next(published.tables(workspace, site, record.as_of, clock.now()), None):
        return
    outcome = stops.outcome_of(workspace, record)
    # Staff would take a night's recovery to mean that alerts come again.
    if not (outcome.cause or is_tick(run_id)) and _stalled(workspace, site):
        outcome = outcome._replace(cause=_STALLED, message=_STALLED)
    _queue(workspace, outcome)


def note_end_of_watching(workspace: Workspace, site: str, last_as_of: datetime) -> None:
    """Queue a stop for each webhook, whose receiver could not otherwise tell this from a quiet department."""
    message = "Watching was ended, so no alert will come until it is started again."
    _queue(workspace, _silence(site, last_as_of, message, message))


def note_killed_watcher(workspace: Workspace, site: str) -> None:
    """As `note_end_of_watching`, for a process that has outlived the site's watcher. The health check fails too."""
    if (word := health.read(workspace, site)) and not word.has_ended:
        message = "The watcher was killed, so no alert will come until it is started again."
        _queue(workspace, _silence(site, word.as_of, _STALLED, message))
        health.write(workspace, site, word.model_copy(update={"status": "failed", "message": message}))


def note_stalls(workspace: Workspace, settings: Settings) -> None:
    """Queue a stop for each site whose ticks have ceased without a word, unless it is known to have stopped."""
    for site in settings.sources if _enrolled(workspace) else ():
        # A full disk must not hold up the alerts that wait.
        with suppress(OSError):
            if word := _stalled(workspace, site):
                _queue(workspace, _silence(site, word.as_of, _STALLED, _STALLED)._replace(is_inferred=True))


def _stalled(workspace: Workspace, site: str) -> health.Health | None:
    word = health.read(workspace, site)
    return word if word and word.is_stalled(clock.now()) else None


def _silence(site: str, last_as_of: datetime, cause: str, message: str) -> stops.Outcome:
    return stops.Outcome(site, f"{site} {clock.now()}", last_as_of, True, cause, message)


def _queue(workspace: Workspace, outcome: stops.Outcome) -> None:
    with locks.lock(workspace, "outbox"):
        for name in _enrolled(workspace):
            with damage.tolerated():
                sent = read_cursor(workspace, name).of(outcome.site)
                stops.add(workspace, name, outcome, sent.notice, sent.stop)

"""What the rest of edrisk asks of the alerts. Each function holds the site's lock, and mends a damaged store."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TypeVar

import polars as pl

from edrisk.core import redaction
from edrisk.core.errors import DamagedFile
from edrisk.core.interrupts import reraise_interrupt
from edrisk.schemas.alerts import SHOWN
from edrisk.workspace import locks
from edrisk.workspace.alerts import files
from edrisk.workspace.alerts.folding import Cursor, Folding
from edrisk.workspace.alerts.patients import Announcement
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
T = TypeVar("T")


def update(workspace: Workspace, site: str) -> None:
    """Fold in everything that was published since the last update. A site's first update only takes in its history."""
    with _opened(workspace, site) as store:
        _mending(store, store.advance)


@contextmanager
def publishing(workspace: Workspace, site: str, as_of: datetime, run_id: str, patients: pl.DataFrame) -> Iterator[None]:
    """Publish a run's table inside this block, and it is folded in, with its `Patients`, when the block ends.

    A fault of the alerts is only a warning: it must not cost the run its risks, and the next update catches up.
    """
    with _opened(workspace, site) as store:
        with _only_warning():
            # A run that was killed before its update may be about to be replaced.
            _mending(store, lambda: store.is_up_to_date() or store.advance())  # type: ignore[func-returns-value]
        with _only_warning():
            store.patients.announce(Announcement(run_id=run_id, as_of=as_of), patients, store.cursor.run_id)
        yield
        with _only_warning():
            _mending(store, store.advance)


def have_reached(workspace: Workspace, site: str, as_of: datetime) -> bool:
    """Whether the table that is published for this as-of has raised its alerts."""
    with _opened(workspace, site) as store, suppress(DamagedFile, OSError):
        reached = files.read_header(store.state, Cursor).as_of
        return reached is not None and reached >= as_of
    return False


def notices(workspace: Workspace, site: str, after: int = 0) -> pl.DataFrame:
    """The `Notices` whose `sequence` is above `after`, in order, and the site's `show_columns`."""
    with _opened(workspace, site) as store:
        return _as_shown(_mending(store, lambda: store.ledger.outbox.after(after)), store)


def changed(workspace: Workspace, site: str, after: int = 0) -> pl.DataFrame:
    """The rows of the view `alerts` whose `revision` is above `after`, in its order."""
    with _opened(workspace, site) as store:
        return _as_shown(_mending(store, lambda: store.ledger.alerts.after(after)), store)


def episodes(workspace: Workspace, site: str, first: datetime, last: datetime) -> pl.DataFrame:
    """The `Alerts` that opened from `first` to `last`, inclusive."""
    with _opened(workspace, site) as store:
        months = store.ledger.alerts
        found = _mending(store, lambda: months.read(months.paths(first, last)))
    return found.filter(pl.col("opened_at").is_between(first, last)).select(months.schema.names())


def remove_before(workspace: Workspace, site: str, cutoff: datetime) -> int:
    """Delete the notices and ended alerts from before the cutoff, except those of visits that are still listed."""
    with _opened(workspace, site) as store:
        return _mending(store, lambda: store.remove_before(cutoff)) if store.state.exists() else 0


@contextmanager
def _opened(workspace: Workspace, site: str) -> Iterator[Folding]:
    with locks.lock(workspace, f"alerts.{site}"):
        yield Folding(workspace, site)


def _mending(store: Folding, work: Callable[[], T]) -> T:
    try:
        return work()
    except DamagedFile as error:
        if store.state.exists() or store.ledger.alerts.paths():
            log.warning("%s cannot be used. The alerts are rebuilt from the published risks.", error.path)
    store.rebuild()
    return work()


def _as_shown(rows: pl.DataFrame, store: Folding) -> pl.DataFrame:
    """The columns that the sites name today, whichever they named when a row was stored."""
    missing = pl.lit(None, pl.String)
    shown = {name: rows.get_column(SHOWN + name, default=missing) for name in store.settings.shown_columns}
    return rows.select(~pl.selectors.starts_with(SHOWN)).with_columns(**shown)


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)
        if redaction.is_debugging():
            raise
        log.warning("The alerts could not be brought up to date; the next run does that. %s", redaction.describe(error))

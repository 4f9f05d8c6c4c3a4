"""Keeps a database's four tables equal to the views of the same names.

The cursor lies in the workspace, with a few of the rows that were written last. If the database no longer has those, it
was restored, emptied or exchanged, and its whole history is compared again, a day at a time.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import polars as pl
from pydantic import BaseModel, Field

from edrisk.core import damage
from edrisk.core.storage import read_as, write_json
from edrisk.delivery import engines, tables
from edrisk.delivery.present import Present, read_present
from edrisk.delivery.protocol import CURSOR
from edrisk.delivery.writer import ABSENT, StoredRun, Writer
from edrisk.settings.destinations import Destination
from edrisk.workspace import published_days
from edrisk.workspace.deliveries import Status
from edrisk.workspace.folder import Workspace
from edrisk.workspace.published_days import SiteDay

# A catch-up commits after about this many rows or days, so that it outlives a kill and the current risks keep coming.
_ROWS_A_TRANSACTION, _DAYS_A_TRANSACTION = 50_000, 400
_N_WITNESSES, _MOST_RESTARTS = 3, 3


class _Site(BaseModel):
    """What the database has confirmed of one site: each day's fingerprint, and the alerts up to `revision`."""

    days: dict[str, str] = Field(default_factory=dict)
    last_runs: list[tuple[datetime, StoredRun]] = Field(default_factory=list)
    revision: int = 0
    last_alert: str = ""

    def witness(self, runs: dict[datetime, pl.DataFrame], written: list[datetime]) -> None:
        """Keep the runs that were written last or, until there is one, any that the database was found to have."""
        latest = written if self.last_runs else written or [as_of for as_of in sorted(runs) if len(runs[as_of])]
        earlier = [(as_of, run) for as_of, run in self.last_runs if as_of not in latest]
        self.last_runs = [*earlier, *((as_of, StoredRun.of(runs[as_of])) for as_of in latest)][-_N_WITNESSES:]


class _Cursor(BaseModel):
    # Stands for the place and the tables' columns.
    target: str = ""
    sites: dict[str, _Site] = Field(default_factory=dict)

    def site(self, name: str) -> _Site:
        return self.sites.setdefault(name, _Site())

    def lacks(self, fingerprints: dict[SiteDay, str]) -> list[SiteDay]:
        """The days that wait, newest first."""
        days = sorted(fingerprints, reverse=True)
        return [(day, site) for day, site in days if self.site(site).days.get(str(day)) != fingerprints[day, site]]


class Database:
    """A database under [deliver]. Only rows of this workspace's sites are touched, so workspaces can share tables."""

    def __init__(self, workspace: Workspace, name: str, destination: Destination) -> None:
        self._workspace, self._name, self._destination = workspace, name, destination
        self._path = workspace.delivery / name / CURSOR
        self._n_restarts = 0

    def check(self) -> str:
        """Create what is missing, and try each right on no row."""
        with self._opened() as (writer, _), writer.connection.begin():
            writer.try_rights()
        writer.require_every_column()
        return "Its four tables are there, and this login may write them. No row was written."

    def advance(self) -> bool:
        """Write the present state and the newest days that wait, in one transaction."""
        cursor, fingerprints = self._read_cursor(), published_days.fingerprints(self._workspace)
        with self._opened() as (writer, present):
            with writer.connection.begin():
                cursor = self._confirmed(cursor, writer)
            # The cursor must forget what the database has lost before anything is mended.
            self._save(cursor)
            waiting = cursor.lacks(fingerprints)
            days = dict(self._read_days(waiting))
            alerts = {site: present.alerts(site, cursor.site(site).revision) for site in present.sites}
            # What was read while a run published is part old and part new.
            if self._n_restarts < _MOST_RESTARTS and fingerprints != published_days.fingerprints(self._workspace):
                self._n_restarts += 1
                return True
            self._n_restarts = 0
            with writer.connection.begin():
                for site in present.sites:
                    _write_present(writer, present, site, alerts[site], cursor.site(site))
                for (day, site), runs in days.items():
                    reached = present.reached(site)
                    shown = {as_of: rows for as_of, rows in runs.items() if reached and as_of <= reached}
                    cursor.site(site).witness(shown, writer.merge_runs(site, shown))
                    if len(shown) == len(runs):
                        cursor.site(site).days[str(day)] = fingerprints[day, site]
        self._save(cursor)
        if len(days) < len(waiting) and len(cursor.lacks(fingerprints)) < len(waiting):
            return True
        writer.require_every_column()
        return False

    def waiting(self) -> Status:
        """The days whose risks have changed since the database last confirmed them."""
        lacking = self._read_cursor().lacks(published_days.fingerprints(self._workspace))
        return Status(n_days=len({day for day, _ in lacking}))

    @contextmanager
    def _opened(self) -> Iterator[tuple[Writer, Present]]:
        with engines.connected(self._name, self._destination, self._workspace.root) as connection:
            present = read_present(self._workspace)
            prepared = tables.prepare(connection, present.shapes, self._destination.schema_name)
            yield Writer(connection, *prepared), present

    def _read_cursor(self) -> _Cursor:
        with damage.tolerated():
            return read_as(self._path, _Cursor) if self._path.exists() else _Cursor()
        return _Cursor()

    def _save(self, cursor: _Cursor) -> None:
        if cursor != self._read_cursor():
            write_json(self._path, cursor.model_dump(mode="json"))

    def _confirmed(self, cursor: _Cursor, writer: Writer) -> _Cursor:
        """The cursor, without what the database turns out not to have."""
        columns = [table.c.keys() for table in writer.tables.values()]
        target = hashlib.sha256(repr((self._destination.location, columns)).encode()).hexdigest()
        if target != cursor.target:
            return _Cursor(target=target)
        for name, site in cursor.sites.items():
            if any(writer.runs(name, as_of, as_of).get(as_of, ABSENT) != run for as_of, run in site.last_runs):
                site.days, site.last_runs = {}, []
            if site.revision and writer.revisions(name, [site.last_alert]) != {site.last_alert: site.revision}:
                site.revision = 0
        return cursor

    def _read_days(self, waiting: Sequence[SiteDay]) -> Iterator[tuple[SiteDay, dict[datetime, pl.DataFrame]]]:
        """Each site's newest day, since its current risks are in it, and as many others as a transaction takes."""
        n_rows, sites = 0, set()
        for number, (day, site) in enumerate(waiting):
            if site not in sites or (n_rows < _ROWS_A_TRANSACTION and number < _DAYS_A_TRANSACTION):
                runs = published_days.tables(self._workspace, day, site)
                n_rows += sum(map(len, runs.values()))
                sites.add(site)
                yield (day, site), runs


def _write_present(writer: Writer, present: Present, site: str, alerts: pl.DataFrame, confirmed: _Site) -> None:
    # First, since its key makes a second writer wait or fail before it can double anything.
    writer.replace("site_status", site, present.site_status.filter(site=site))
    writer.replace("current_risks", site, present.current_risks.filter(site=site))
    if len(alerts):
        writer.merge_alerts(site, alerts)
        confirmed.revision, confirmed.last_alert = alerts["revision", "alert_id"].row(-1)

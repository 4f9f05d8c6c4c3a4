"""Folds published tables into a site's alerts.

The state holds the cursor, and the rows that still matter of every visit that had an episode lately. It is written
last, so an update that is killed is simply done again.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain

import polars as pl

from edrisk.core.errors import DamagedFile
from edrisk.runtime import clock
from edrisk.safety.episodes import GONE, IS_HIGH, mark
from edrisk.settings.config import LONGEST_WINDOW, Settings
from edrisk.workspace import published
from edrisk.workspace.alerts import files, rows
from edrisk.workspace.alerts.ledger import Ledger
from edrisk.workspace.alerts.patients import Announcement, PatientFile
from edrisk.workspace.folder import Workspace

_ROWS_AT_ONCE = 200_000
_AS_OF, _VISIT = pl.col("as_of"), pl.col("visit_id")


class Cursor(files.Header):
    """How far the alerts have come: the newest table, the newest live one, and the last announcement."""

    as_of: datetime | None = None
    run_id: str | None = None
    live_as_of: datetime | None = None
    announced: str | None = None
    counter: int = 0
    is_rebuilding: bool = False


class Folding:
    """One site's store, for as long as its lock is held. Any method may raise DamagedFile."""

    def __init__(self, workspace: Workspace, site: str) -> None:
        self.workspace, self.site, self.folder = workspace, site, workspace.alerts / site
        self.state = self.folder / "state.parquet"
        self.cursor, self.followed = Cursor(), rows.SCHEMA.to_frame()

    @cached_property
    def patients(self) -> PatientFile:
        """The newest patient columns, and the announcement."""
        return PatientFile(self.folder / "patients.json")

    @cached_property
    def settings(self) -> Settings:
        """Those of edrisk.toml now."""
        return self.workspace.settings()

    @cached_property
    def ledger(self) -> Ledger:
        """The episodes and the outbox."""
        is_listed = self.site in self.settings.sources
        return Ledger(
            self.folder, self.site, self.settings.timezone_of(self.site) if is_listed else self.settings.timezone
        )

    def is_up_to_date(self) -> bool:
        """Whether the last run that announced itself has been folded in."""
        self.cursor, announced = files.read_header(self.state, Cursor), self.patients.announcement
        return bool(announced and announced.attempt == self.cursor.announced)

    def advance(self) -> None:
        """Fold in what was published since the cursor, and the announced run wherever it lies."""
        self.cursor, self.followed = files.read_header(self.state, Cursor), files.read(self.state, rows.SCHEMA)
        before, announced = self.cursor.model_copy(), self.patients.announcement
        if before.is_rebuilding:
            raise DamagedFile.at(self.state, "was being rebuilt")
        self.ledger.counter = before.counter
        tables = self._tables(before.as_of, _horizon(announced))
        if before.as_of:
            first = next(tables, None)
            if not first:
                raise DamagedFile.at(self.state, "follows a run that is no longer published")
            if (first[0], _run_id(first[1])) != (before.as_of, before.run_id):
                tables = chain([first], tables)
            if announced and announced.attempt != before.announced and announced.as_of < before.as_of:
                self._fill(announced)
        for batch in _batches(tables):
            self._fold(batch, pl.lit(True), pl.lit(True))
        self.cursor.announced = announced.attempt if announced else None
        if self.cursor != before:
            self._save()

    def rebuild(self) -> None:
        """Fold in the whole history. What is stored and readable keeps its ids and patient columns.

        Live runs since the outbox began count as having notified. Earlier ones, such as those of release 0.1.0, do not.
        Only the runs that had not been folded in give notices.
        """
        self.cursor, self.followed, before = Cursor(), rows.SCHEMA.to_frame(), None
        with suppress(DamagedFile):
            before = files.read_header(self.state, Cursor)
            files.write(self.state, self.followed, before.model_copy(update={"is_rebuilding": True}))
        self.ledger.alerts.empty_the_damaged()
        lost_months, announced = self.ledger.outbox.empty_the_damaged(), self.patients.announcement
        is_told = (
            pl.lit(False) if before is None else (pl.lit(before.as_of, rows.SCHEMA["as_of"]) < _AS_OF).fill_null(True)
        )
        # Without a cursor, the outbox shows whether the announced run has given its notices.
        if announced and (
            announced.attempt != before.announced if before else files.month_of(announced.as_of) not in lost_months
        ):
            is_told |= pl.col("run_id") == announced.run_id
        beginning = self.ledger.outbox.beginning()
        may_notify = is_told | (beginning <= _AS_OF if beginning else False)
        for batch in _batches(self._tables(None, _horizon(announced))):
            self._fold(batch, may_notify, is_told)
        self.ledger.end_all_but(self.followed["visit_id"], self.cursor.as_of)
        self.cursor.announced = announced.attempt if announced else None
        self._save()

    def remove_before(self, cutoff: datetime) -> int:
        """Returns how many alerts and notices were deleted."""
        self.cursor, followed = files.read_header(self.state, Cursor), files.read(self.state, rows.SCHEMA)
        self.ledger.counter, self.followed = self.cursor.counter, _without_gone(followed, cutoff)
        if len(self.followed) < len(followed):
            self._save()
        # A later run would bring back the alert of a visit that is still followed.
        is_ended = (pl.col("ended_at") < cutoff).fill_null(False) & ~_VISIT.is_in(self.followed["visit_id"].implode())
        return self.ledger.alerts.remove(is_ended, cutoff) + self.ledger.outbox.remove(cutoff > _AS_OF, cutoff)

    def _tables(self, first: datetime | None, last: datetime | None) -> Iterator[rows.Table]:
        return published.tables(self.workspace, self.site, first and first - timedelta.resolution, last)

    def _rows(self, tables: list[rows.Table], followed: pl.DataFrame, may_notify: pl.Expr) -> pl.DataFrame:
        return rows.of_tables(self.workspace, tables, followed, self.settings.alerts.settle, may_notify)

    def _fold(self, tables: list[rows.Table], may_notify: pl.Expr, is_told: pl.Expr) -> None:
        """A rerun's rows come after those that it replaced, so an alert that was raised stays."""
        new = self._rows(tables, self.followed, may_notify)
        is_touched = _VISIT.is_in(new["visit_id"].implode())
        earlier = self.followed.filter(is_touched).with_columns(is_new=False)
        marked = mark(pl.concat([earlier, new.with_columns(is_new=True)]), pl.col("settle"))
        self.cursor.as_of, self.cursor.run_id = tables[-1][0], _run_id(tables[-1][1])
        self.cursor.live_as_of = max((at for at, table in tables if _is_live(table)), default=self.cursor.live_as_of)
        self.ledger.enter(marked, pl.col("is_new") & is_told, self.patients.of_run(self.cursor.run_id))
        followed = pl.concat([self.followed.filter(~is_touched), _needed(marked)])
        self.followed = _without_gone(followed, self.cursor.as_of - LONGEST_WINDOW)

    def _fill(self, announced: Announcement) -> None:
        """Judge anew the visits of a table that lies before the cursor, except where an alert was notified."""
        at = announced.as_of
        table = next((table for _, table in self._tables(at, at) if _run_id(table) == announced.run_id), None)
        if table is None:
            return
        # A backfill that has run ahead does not silence a live run.
        is_newest = _is_live(table) and at >= (self.cursor.live_as_of or at)
        self.cursor.live_as_of = at if is_newest else self.cursor.live_as_of
        stored = self.ledger.around(at, at)
        has_not_ended = (pl.col("ended_at") >= at).fill_null(True)
        spanning = stored.filter(pl.col("opened_at") <= at, has_not_ended | (pl.col("ended_by") == "departed"))
        visits = pl.concat([table.filter(IS_HIGH)["visit_id"], spanning.filter(has_not_ended)["visit_id"]])
        visits = visits.filter(~visits.is_in(spanning.drop_nulls("notified_at")["visit_id"].implode()))
        if visits.is_empty():
            return
        is_concerned = _VISIT.is_in(visits.implode())
        stored = stored.filter(is_concerned)
        tables, last = [], max([at, *stored["last_seen_at"]])
        for as_of, whole in self._tables(min([at, *stored["opened_at"]]), self.cursor.as_of):
            tables.append((as_of, whole))
            if as_of > last and whole.filter(is_concerned).is_empty():
                break
        is_told = pl.col("as_of").eq(at) & is_newest
        marked = mark(self._rows(tables, self.followed.clear(), is_told).filter(is_concerned), pl.col("settle"))
        entered = self.ledger.enter(marked, is_told, self.patients.of_run(announced.run_id), spares_notified=True)
        # Later runs go on from these rows, where no notified episode comes after them.
        notified = stored.drop_nulls("notified_at").group_by("visit_id").agg(floor=pl.max("opened_at"))
        starts = (
            entered.join(notified, on="visit_id", how="left")
            .filter((pl.col("opened_at") > pl.col("floor")).fill_null(True))
            .group_by("visit_id")
            .agg(start=pl.min("opened_at"))
        )
        start = _VISIT.replace_strict(starts["visit_id"], starts["start"], default=None)
        is_replaced = (start.cast(rows.SCHEMA["as_of"]) <= _AS_OF).fill_null(False)
        self.followed = pl.concat([self.followed.filter(~is_replaced), _needed(marked).filter(is_replaced)])

    def _save(self) -> None:
        self.cursor.counter = self.ledger.counter
        files.write(self.state, self.followed, self.cursor)


def _horizon(announced: Announcement | None) -> datetime | None:
    """A table with a mistyped as-of in the future must not silence today's runs."""
    now = clock.now()
    return now if announced and announced.as_of <= now else None


def _without_gone(followed: pl.DataFrame, before: datetime) -> pl.DataFrame:
    return followed.filter(~((pl.col("status").last() == GONE) & (_AS_OF.last() < before)).over("visit_id"))


def _needed(marked: pl.DataFrame) -> pl.DataFrame:
    return marked.filter("is_needed").select(rows.SCHEMA.names())


def _run_id(table: pl.DataFrame) -> str | None:
    return table["run_id"][0] if len(table) else None


def _is_live(table: pl.DataFrame) -> bool:
    return table["run_kind"].first() == "live"


def _batches(tables: Iterable[rows.Table]) -> Iterator[list[rows.Table]]:
    batch, n_rows = [], 0
    for table in tables:
        batch.append(table)
        n_rows += len(table[1]) + 100
        if n_rows >= _ROWS_AT_ONCE:
            yield batch
            batch, n_rows = [], 0
    if batch:
        yield batch

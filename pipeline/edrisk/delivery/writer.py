"""The statements that a delivery runs. Each compares first, so a repeat writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from edrisk.core.errors import EdriskError
from edrisk.delivery.tables import storable

# Oracle takes no longer list after IN.
_ROWS_A_STATEMENT = 1_000


class StoredRun(NamedTuple):
    """What `edrisk_risk_scores` holds of one as-of. A run's rows never change, so this stands for them."""

    run_id: str | None
    n_rows: int

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "StoredRun":
        """What it holds once these rows are written."""
        return cls(rows["run_id"][0], len(rows)) if len(rows) else ABSENT


ABSENT = StoredRun(None, 0)


@dataclass(frozen=True)
class Writer:
    """A connection, its tables by their views' names, and the statements that would add the columns that they lack."""

    connection: sa.Connection
    tables: dict[str, sa.Table]
    additions: list[str]

    def require_every_column(self) -> None:
        """Raise EdriskError if a column could not be added."""
        if self.additions:
            raise EdriskError(
                "New columns could not be added, and are left out. Have the tables' owner run: "
                + "; ".join(self.additions)
            )

    def try_rights(self) -> None:
        """Read, delete and insert no rows."""
        for table in self.tables.values():
            self.connection.execute(table.delete().where(sa.false()))
            self.connection.execute(table.insert().from_select(table.c.keys(), table.select().where(sa.false())))

    def replace(self, view: str, site: str, rows: pl.DataFrame) -> None:
        """Make these the site's only rows in a small table."""
        table = self.tables[view]
        wanted = storable(rows, table, self.connection.dialect).rows()
        if set(map(tuple, self.connection.execute(table.select().where(table.c.site == site)))) != set(wanted):
            self.connection.execute(table.delete().where(table.c.site == site))
            self._insert(table, rows)

    def revisions(self, site: str, alert_ids: Sequence[str]) -> dict[str, int]:
        """The revision of each of these alerts that the database has."""
        column = self.tables["alerts"].c
        query = sa.select(column.alert_id, column.revision).where(column.site == site, column.alert_id.in_(alert_ids))
        return {alert_id: revision for alert_id, revision in self.connection.execute(query)}  # noqa: C416

    def merge_alerts(self, site: str, alerts: pl.DataFrame) -> None:
        """Add these alerts, each in place of any other row of its id."""
        table = self.tables["alerts"]
        for batch in alerts.iter_slices(_ROWS_A_STATEMENT):
            of_site = table.c.site == site
            found = self.connection.execute(
                table.select().where(of_site, table.c.alert_id.in_(batch["alert_id"].to_list()))
            )
            stored = set(map(tuple, found))
            news = batch.filter([row not in stored for row in storable(batch, table, self.connection.dialect).rows()])
            if len(news):
                self.connection.execute(table.delete().where(of_site, table.c.alert_id.in_(news["alert_id"].to_list())))
                self._insert(table, news)

    def runs(self, site: str, first: datetime, last: datetime) -> dict[datetime, StoredRun]:
        """What the database has of each as-of from `first` to `last`."""
        column = self.tables["risk_scores"].c
        query = sa.select(column.as_of, sa.func.min(column.run_id), sa.func.count())
        query = query.where(column.site == site, column.as_of.between(first, last)).group_by(column.as_of)
        return {as_of: StoredRun(run_id, n_rows) for as_of, run_id, n_rows in self.connection.execute(query)}

    def merge_runs(self, site: str, runs: dict[datetime, pl.DataFrame]) -> list[datetime]:
        """Make these the rows of their as-ofs, and return the as-ofs that this changed."""
        table, stored = self.tables["risk_scores"], self.runs(site, min(runs), max(runs)) if runs else {}
        changed = [as_of for as_of in sorted(runs) if stored.get(as_of, ABSENT) != StoredRun.of(runs[as_of])]
        for as_of in (as_of for as_of in changed if as_of in stored):
            self.connection.execute(table.delete().where(table.c.site == site, table.c.as_of == as_of))
        if changed:
            self._insert(table, pl.concat(runs[as_of] for as_of in changed))
        return changed

    def _insert(self, table: sa.Table, rows: pl.DataFrame) -> None:
        for batch in storable(rows, table, self.connection.dialect).iter_slices(_ROWS_A_STATEMENT):
            self.connection.execute(table.insert(), batch.to_dicts())

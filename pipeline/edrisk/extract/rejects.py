"""Lists the times that cannot be read, and refuses a column that cannot be trusted at all."""

from collections import Counter, defaultdict

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.feed import Feed, unread
from edrisk.extract.times import is_stand_in
from edrisk.schemas.source import Table

_KEYS = {"lab_master": "test_id", "lab_result": "test_id", "emg_order": "order_id"}
_KNOWN_AT = ("resulted_at", "recorded_at", "observed_at", "ordered_at", "diagnosed_at", "triaged_at")
_MIDNIGHTS_BEYOND_CHANCE = 30
# The tables whose rows are nothing without a time: that time, and their columns under the names of `untimed`.
_UNTIMED = {
    "lab_result": ("resulted_at", {"parent_id": "test_id", "item": "item", "value": "value", "unit": "unit"}),
    "emg_observation": ("observed_at", {"parent_id": "visit_id", "item": "item", "value": "value", "unit": "unit"}),
    "emg_order": ("ordered_at", {"parent_id": "visit_id", "item": "is_event", "value": "clinical_record"}),
}


def _is_stand_in(name: str) -> pl.Expr:
    return is_stand_in(pl.col(unread(name)))


def _is_garbled(name: str) -> pl.Expr:
    return pl.col(unread(name)).is_not_null() & ~_is_stand_in(name)


class Sieve:
    """Sorts a feed's rows for one table by whether their times could be read. `split` every batch, then `check`."""

    def __init__(self, feed: Feed, table: Table) -> None:
        self._feed, self._table = feed, table
        self._read: Counter[str] = Counter()
        self._unread: Counter[str] = Counter()
        self._midnights: defaultdict[str, set[object]] = defaultdict(set)
        self._dated = {name for name in table.times if name in _KNOWN_AT}

    def split(self, rows: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
        """The rows for the table itself, for `rejects` and for `untimed`, each under its table's name.

        A time that cannot be read is missing. A row that is then known at no time goes to `untimed`.
        """
        rows = self._feed.rows_for(self._table, rows)
        self._tally(self._feed.as_written(rows))
        table, parts = self._table.name, []
        if not any(rows[unread(name)].count() for name in self._table.times):
            return [(table, rows.select(self._table.columns))]
        if table in _UNTIMED:
            stamp, columns = _UNTIMED[table]
            is_lost, culprit = pl.col(unread(stamp)).is_not_null(), pl.lit(stamp)
            if "recorded_at" in rows:
                # The earlier time alone would make the row known too soon.
                culprit = pl.when(_is_garbled("recorded_at")).then(pl.lit("recorded_at")).otherwise(culprit)
                is_lost = (is_lost & pl.col("recorded_at").is_null()) | _is_garbled("recorded_at")
            lost, rows = rows.filter(is_lost), rows.filter(~is_lost)
            cells = {
                name: columns.get(name, pl.lit(None, pl.String)) for name in ("parent_id", "item", "value", "unit")
            }
            parts.append(("untimed", lost.select(source_table=pl.lit(table), **cells, taken_at=stamp)))
            for name in self._table.times:
                parts.append(("rejects", self._entries(lost.filter(culprit == name), name, pl.lit("unreadable time"))))
        for name in self._table.times:
            garbled = "unreadable date" if name == "birth_date" else "unreadable time"
            garbled = "unreadable, recorded_at used" if table in _UNTIMED else garbled
            reason = pl.when(_is_stand_in(name)).then(pl.lit("placeholder time")).otherwise(pl.lit(garbled))
            parts.append(("rejects", self._entries(rows.drop_nulls(unread(name)), name, reason)))
        return [(table, rows.select(self._table.columns)), *parts]

    def _entries(self, rows: pl.DataFrame, name: str, reason: pl.Expr) -> pl.DataFrame:
        return rows.select(
            source_table=pl.lit(self._table.name),
            row_key=_KEYS.get(self._table.name, "visit_id"),
            column_name=pl.lit(name),
            reason=reason,
            value=pl.col(unread(name)).str.head(200),
        )

    def _tally(self, rows: pl.DataFrame) -> None:
        for name in self._table.times:
            self._read[name] += rows[name].count()
            if rows[unread(name)].count():
                self._unread[name] += rows.select(_is_garbled(name).sum()).item()
        for name in list(self._dated):
            written = rows[name].drop_nulls() - self._feed.delay
            local = written.dt.replace_time_zone("UTC").dt.convert_time_zone(self._feed.timezone)
            if (local.dt.time().to_physical() == 0).all():
                self._midnights[name].update(local.to_physical().unique())
            else:
                self._dated.remove(name)

    def check(self, tolerated: int) -> None:
        """Raises EdriskError if a column's times are mostly unreadable, or are always midnight where the hour matters.

        Up to `tolerated` unreadable values say nothing about a column, however few rows it has.
        """
        for name in self._table.times:
            where, bad = self._feed.where(name), self._unread[name]
            if bad > max(self._read[name], tolerated):
                example = "2021-03-04" if name == "birth_date" else "2021-03-04 15:30, with the time of day"
                raise EdriskError(
                    f"{where}: {bad} of {bad + self._read[name]} values cannot be read. Write them like {example}, "
                    "check date_order, or convert them in the table's select."
                )
            if name in self._dated and len(self._midnights[name]) >= _MIDNIGHTS_BEYOND_CHANCE:
                raise EdriskError(
                    f"{where} is always midnight, so its rows would seem known before they happened. Supply the time "
                    f"of day, or {self._feed.date_remedy}, which counts it from the day's end."
                )

"""Sets aside the rows whose times cannot be read, and refuses a column that cannot be trusted at all."""

from collections import Counter, defaultdict

import polars as pl

from edrisk.errors import EdriskError
from edrisk.extract.feed import Feed, unread

_KEYS = {"lab_master": "test_id", "lab_result": "test_id", "emg_order": "order_id"}
_KNOWN_AT = ("resulted_at", "recorded_at", "observed_at", "ordered_at", "diagnosed_at", "triaged_at")
_MIDNIGHTS_BEYOND_CHANCE = 30


class Sieve:
    """Sees every staged row of one table, a batch at a time."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._table = feed, feed.table
        is_visit = self._table.name == "emg_visit"
        self._vital = [name for name in feed.times if not is_visit or name in self._table.required]
        self._read: Counter[str] = Counter()
        self._unread: Counter[str] = Counter()
        self._midnights: defaultdict[str, set[object]] = defaultdict(set)
        self._dated = {name for name in feed.times if name in _KNOWN_AT}

    def split(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        """The rows that stay, and the entries for `rejects`. A row that is set aside gets one entry."""
        self._tally(rows)
        entries = []
        for name in sorted(self._feed.times, key=lambda name: name not in self._vital):
            if rows[unread(name)].null_count() == rows.height:
                continue
            value = pl.col(unread(name))
            entries.append(
                rows.filter(value.is_not_null()).select(
                    source_table=pl.lit(self._table.name),
                    row_key=_KEYS.get(self._table.name, "visit_id"),
                    column_name=pl.lit(name),
                    reason=pl.lit("unreadable date" if name == "birth_date" else "unreadable time"),
                    value=value.str.head(200),
                )
            )
            if name in self._vital:
                rows = rows.filter(value.is_null())
        return rows.select(self._table.columns), entries

    def _tally(self, rows: pl.DataFrame) -> None:
        for name in self._feed.times:
            self._read[name] += rows[name].count()
            self._unread[name] += rows[unread(name)].count()
        for name in list(self._dated):
            local = rows[name].drop_nulls().dt.replace_time_zone("UTC").dt.convert_time_zone(self._feed.timezone)
            if (local.dt.time().to_physical() == 0).all():
                self._midnights[name].update(local.to_physical().unique())
            else:
                self._dated.remove(name)

    def check(self, tolerated: int) -> None:
        """Up to `tolerated` unreadable values say nothing about a column, however few rows it has."""
        for name in self._feed.times:
            where, bad = f"{self._table.name}.{name}", self._unread[name]
            if bad > max(self._read[name], tolerated):
                example = "2021-03-04" if name == "birth_date" else "2021-03-04 15:30, with the time of day"
                raise EdriskError(
                    f"{where}: {bad} of {bad + self._read[name]} values cannot be read. Write them like {example}, "
                    "check date_order, or convert them in the table's select."
                )
            if name in self._dated and len(self._midnights[name]) >= _MIDNIGHTS_BEYOND_CHANCE:
                raise EdriskError(
                    f"{where} is always midnight, so its rows would seem known before they happened. Supply the time "
                    "of day, or cast the column to DATE in the table's select, which counts it from the day's end."
                )

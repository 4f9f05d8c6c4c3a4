"""One source table under our column names: fetches its rows, whole or by time or id, and types them."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from itertools import chain

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import as_id, as_text, without_trailing_zeros
from edrisk.extract.columns import SEARCH_DATE, match_columns, named
from edrisk.extract.origin import Origin
from edrisk.extract.protocol import PADDED, Column
from edrisk.schemas.source import TIMED_BY, Table, is_feed_fault, sql_type
from edrisk.schemas.tables import STAGED_TYPES
from edrisk.settings.source import TableSource

# No zone is further from UTC, so bounds this wide hold however the server understands a time.
_ANY_OFFSET = timedelta(hours=15)
_WHOLE = r"-?(0|[1-9][0-9]{0,37})"
_NUMBER_PATTERNS = {"integer": _WHOLE, **dict.fromkeys(("decimal", "float"), rf"{_WHOLE}(\.[0-9]{{1,18}})?")}
_AFTER_PLACEHOLDERS = datetime(1970, 1, 3)
_STAMPS = {
    "lab_master": "collected_at",
    "lab_result": "resulted_at",
    "emg_order": "ordered_at",
    "emg_observation": "observed_at",
}
_MOST_HOURS = 24 * 366
_CONTENT = ("item", "value", "clinical_record", "is_event")


def unread(column: str) -> str:
    """The name of the column that keeps what a time's cell held, where that could not be read."""
    return f"unread_{column}"


def utc(moment: datetime) -> datetime:
    """The moment in UTC without a zone, as staged times are."""
    return moment.astimezone(UTC).replace(tzinfo=None)


def _number(text: str) -> int | Decimal:
    return Decimal(text) if "." in text else int(text)


def staged_schema(table: Table) -> dict[str, pl.DataType]:
    """The table's columns, and `unread(name)` for each time."""
    types = {name: STAGED_TYPES[sql_type(name)] for name in table.columns}
    return types | {unread(name): pl.String() for name in table.times}


class Feed:
    """One section's rows, fetched in batches that all have `schema`. They are staged in the tables `targets`.

    `supplied` names the columns that the source has; the others are null. `stamp` is the time by which a night finds
    its recent rows. Making a feed raises EdriskError if a required column is missing.
    """

    # How much later than its column says a result is known.
    delay = timedelta(0)
    date_remedy = "cast the column to DATE in the table's select"

    def __init__(self, table: Table, origin: Origin, settings: TableSource, shown: Sequence[str] = ()) -> None:
        self.table, self.timezone, self.section = table, origin.timezone, origin.section
        self._origin, self._store = origin, origin.store
        self.layout, self.stamp = settings.layout or table.name, _STAMPS.get(table.name, "")
        self.targets: tuple[Table, ...] = (table,)
        renames = {ours: theirs for ours, theirs in settings.columns.items() if ours not in shown}
        self._columns = match_columns(table, origin, renames)
        self._columns |= {
            name: own[0] for name in shown if len(own := named(name, origin.columns, settings.columns)) == 1
        }
        origin.use(self._columns.values())
        self._shown = [name for name in shown if name in self._columns]
        self.unmatched_shown = [name for name in shown if name not in self._columns]
        self.supplied = [name for name in table.columns if name in self._columns]
        self._selected, self._times = self.supplied, table.times
        self.schema = self._types = staged_schema(table)
        self.known_at = settings.known_at
        if self.known_at:
            self.supplied = [*self.supplied, TIMED_BY[self.layout]]
        self._visit_times: pl.DataFrame | None = None

    def take_times_from(self, visits: pl.DataFrame) -> None:
        """With `known_at`, call this before fetching. Where a visit's rows disagree, its latest time counts."""
        time = pl.col("arrived_at" if self.known_at == "arrival" else "departed_at")
        self._visit_times = visits.group_by("visit_id").agg(time.max().alias(TIMED_BY[self.layout]))

    def _also_select(self, columns: dict[str, Column]) -> None:
        """`_typed` then gives these columns too, as text."""
        self._origin.use(columns.values())
        self._columns |= columns
        self._selected = [*self._selected, *columns]
        self._types = self._types | dict.fromkeys(columns, pl.String())

    def where(self, name: str) -> str:
        """What a message calls one of the feed's columns."""
        return f"{self.table.name}.{name}"

    def rows_for(self, target: Table, rows: pl.DataFrame) -> pl.DataFrame:
        """What a batch holds for one of the `targets`."""
        return rows

    def as_written(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The times of a batch, once for each row of the source."""
        return rows

    def prepare_for_searches(self) -> None:
        """Call this once before fetching several times, so that a text file is parsed only once."""
        self._origin.prepare_for_searches()

    def everything(self) -> Iterator[pl.DataFrame]:
        """Every row that is not wholly empty. Raises EdriskError if many of those beside the visits name none."""
        total = nameless = 0
        for rows in self._fetch("1 = 1", []):
            if self._is_beside_visits and "visit_id" in rows:
                total, nameless = total + len(rows), nameless + rows["visit_id"].null_count()
            yield rows
        if nameless and (nameless >= total / 2 or is_feed_fault(nameless, nameless / total)):
            raise EdriskError(
                f"{self.table.name}: {nameless:,} of {total:,} values stand on rows without a visit id. Write the id "
                "on every row. If the file was saved from a sheet with merged cells, read the workbook instead."
            )

    @property
    def _is_beside_visits(self) -> bool:
        return self._origin.holds_visits and self.table.name != "emg_visit"

    def recent(self, start: datetime, end: datetime) -> Iterator[pl.DataFrame]:
        """At least the rows whose `stamp` is within these bounds, unless that is their visit's time."""
        return iter(()) if self.known_at else self.between(self.stamp, start - self.delay, end)

    def between(
        self, name: str, start: datetime, end: datetime, *, end_of: str | None = None
    ) -> Iterator[pl.DataFrame]:
        """At least the rows whose time is within these bounds. `end_of` names another column for the upper bound."""
        conditions: list[str] = []
        parameters: list[object] = []
        bounds = [(name, ">=", start - _ANY_OFFSET), (end_of or name, "<", end + _ANY_OFFSET + timedelta(days=1))]
        for ours, sign, bound in bounds:
            column = self._columns[ours if ours == "arrived_at" or SEARCH_DATE not in self._columns else SEARCH_DATE]
            if column.kind not in ("time", "instant", "date", "text"):
                continue
            cell, day = self._store.quote(column.name), datetime.combine(utc(bound), time())
            if column.kind in ("time", "instant") and column is self._columns.get(ours):
                # Its rows have their hours, so the bound need not be a whole day's.
                parameters.append(utc(bound).replace(microsecond=0) - timedelta(days=sign == "<"))
            else:
                parameters.append(day.date().isoformat() if column.kind == "text" else day)
            condition = f"{cell} {sign} {self._store.placeholder(len(parameters), column)}"
            if column.kind == "text" and sign == ">=" and self._store.sorts_text_by_bytes:
                # In byte order, only earlier dates that start with their year lie between '2000-' and the bound.
                condition += f" OR {cell} < '2000-'"
            elif column.kind == "text":
                # Other spellings do not sort by time, so they are all fetched.
                condition += f" OR {cell} NOT LIKE '____-__-__%' OR {cell} NOT LIKE '2%'"
            conditions.append(f"({condition})")
        return self._fetch(" AND ".join(conditions) or "1 = 1", parameters)

    def undated(self, name: str) -> Iterator[pl.DataFrame]:
        """At least the rows whose time is null or a placeholder. `between` already gives all text that is no time."""
        column = self._columns[name]
        cell = self._store.quote(column.name)
        if column.kind not in ("time", "instant", "date"):
            return self._fetch(f"{cell} IS NULL", [])
        return self._fetch(f"{cell} IS NULL OR {cell} < {self._store.placeholder(1, column)}", [_AFTER_PLACEHOLDERS])

    def having(self, name: str, ids: pl.Series) -> Iterator[pl.DataFrame]:
        """Exactly the rows that have one of these ids, each once."""
        column, ids = self._columns[name], ids.drop_nulls().unique().sort()
        if column.kind in _NUMBER_PATTERNS:
            # An id such as "007" or "A1" equals no number, and would make the server convert the whole column.
            ids = ids.filter(ids.str.contains(f"^(?:{_NUMBER_PATTERNS[column.kind]})$"))
        elif column.type_name == "uuid":
            ids = ids.filter(ids.str.contains(r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"))
        # Trimming in the server costs it its index, so it is left out where the ids seen so far needed none.
        origin = self._origin
        is_untidy = column.kind == "text" and (origin.is_read_whole or not origin.has_tidy_ids.get(column.name))
        cell = self._store.trimmed(column) if is_untidy else self._store.quote(column.name)
        step = self._store.max_keys // (2 if is_untidy else 1)

        def fetch(chunk: pl.Series) -> Iterator[pl.DataFrame]:
            keys: list[object] = list(map(_number, chunk) if column.kind in _NUMBER_PATTERNS else chunk)
            if is_untidy:
                keys += [f"{key}.0" for key in chunk if re.fullmatch(r"\d+", key)]
            batches = self._fetch(*self._store.among(cell, column, keys))
            return (rows.filter(pl.col(name).is_in(chunk.implode())) for rows in batches)

        return chain(*(fetch(ids.slice(offset, step)) for offset in range(0, len(ids), step)))

    def shown(self, ids: pl.Series) -> Iterator[pl.DataFrame]:
        """These visits' `visit_id` and shown columns, as text. No other fetch has those columns."""
        narrow = copy(self)
        narrow._selected, narrow._times = ["visit_id", *self._shown], ()
        narrow._types = dict.fromkeys(narrow._selected, pl.String())
        return narrow.having("visit_id", ids) if self._shown else iter(())

    def _read(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        return self._origin.read({name: self._columns[name] for name in self._selected}, condition, parameters)

    def _fetch(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        return map(self._typed, self._read(condition, parameters))

    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = pl.DataFrame(self._tidy(column) for column in batch)
        # A visit with nothing to show for this table still has a row beside its own columns.
        telling = (self._is_beside_visits and [name for name in _CONTENT if name in cells]) or cells.columns
        if all(cells[name].has_nulls() for name in telling):
            cells = cells.filter(pl.any_horizontal(pl.col(telling).is_not_null()))
        written = cells.select(name for name in self._times if name in self._columns)
        times = self._origin.time_reader.read(written)
        rows = cells.with_columns(times).with_columns(
            pl.when(times[column.name].is_null()).then(column).cast(pl.String).alias(unread(column.name))
            for column in written
        )
        if self._visit_times is not None:
            rows = self._with_visit_times(rows, self._visit_times)
        present = set(rows.columns)
        return rows.select(
            pl.col(name) if name in present else pl.lit(None, type_).alias(name) for name, type_ in self._types.items()
        )

    def _with_visit_times(self, rows: pl.DataFrame, times: pl.DataFrame) -> pl.DataFrame:
        name = TIMED_BY[self.layout]
        rows = rows.drop(name, unread(name), strict=False).join(times, on="visit_id", how="left", maintain_order="left")
        if "hours_after" not in rows:
            return rows
        hours = pl.col("hours_after").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        is_read = hours.is_between(0, _MOST_HOURS).fill_null(False)
        seconds = (pl.when(is_read).then(hours) * 3600).round().cast(pl.Int64)
        return rows.with_columns(
            pl.col(name) + pl.duration(seconds=seconds), pl.when(~is_read).then("hours_after").alias(unread(name))
        )

    def _tidy(self, cells: pl.Series) -> pl.Series:
        name, where = cells.name, self.where(cells.name)
        column = self._columns[name]
        if name in self._times and cells.dtype in (pl.Datetime, pl.Date):
            return cells
        if column.kind == "decimal" and cells.dtype == pl.String:
            cells = without_trailing_zeros(cells)
        elif column.kind == "float" and cells.dtype == pl.String:
            cells = cells.cast(pl.Float64)
        if not name.endswith("_id"):
            return as_text(cells, where)
        ids = as_id(cells, where)
        if ids.count():
            compared = cells.cast(pl.String).str.strip_chars_end(" " if column.type_name == PADDED else "")
            is_tidy = cells.dtype.is_numeric() or (ids == compared).all()
            verdicts = self._origin.has_tidy_ids
            verdicts[column.name] = verdicts.get(column.name, True) and is_tidy
        return ids

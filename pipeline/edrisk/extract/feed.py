"""One source table under our column names: fetches its rows, whole or by time or id, and types them."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import as_id, as_text, without_trailing_zeros
from edrisk.extract.files import name_key
from edrisk.extract.protocol import PADDED, Column, Store
from edrisk.extract.times import TimeReader
from edrisk.schemas.source import Table, sql_type
from edrisk.schemas.tables import STAGED_TYPES
from edrisk.settings.source import TableSource

# No zone is further from UTC, so bounds this wide hold however the server understands a time.
_ANY_OFFSET = timedelta(hours=15)
_WHOLE = r"-?(0|[1-9][0-9]{0,37})"
_NUMBER_PATTERNS = {"integer": _WHOLE, **dict.fromkeys(("decimal", "float"), rf"{_WHOLE}(\.[0-9]{{1,18}})?")}
_AFTER_PLACEHOLDERS = datetime(1970, 1, 3)
SEARCH_DATE = "search_date"


def unread(column: str) -> str:
    """The name of the column that keeps what a time's cell held, where that could not be read."""
    return f"unread_{column}"


def utc(moment: datetime) -> datetime:
    """The moment in UTC without a zone, as staged times are."""
    return moment.astimezone(UTC).replace(tzinfo=None)


def _number(text: str) -> int | Decimal:
    return Decimal(text) if "." in text else int(text)


def _named(ours: str, found: Sequence[Column], renames: dict[str, str]) -> list[Column]:
    theirs = renames.get(ours, ours)
    matches = [column for column in found if name_key(column.name) == name_key(theirs)]
    return [column for column in matches if ours in renames and column.name == theirs] or matches


def _match_columns(table: Table, found: Sequence[Column], renames: dict[str, str], section: str) -> dict[str, Column]:
    remedy = f"under [{section}.tables.{table.name}]"
    columns = {}
    for ours in (*table.columns, SEARCH_DATE):
        matches = _named(ours, found, renames)
        if len(matches) > 1:
            theirs = renames.get(ours, ours)
            raise EdriskError(f"{table.name} has several columns named {theirs}. Remove or rename all but one.")
        if matches:
            columns[ours] = matches[0]
    missing = [f"{theirs} (for {ours})" for ours, theirs in renames.items() if ours not in columns]
    missing += [ours for ours in table.required if ours not in columns and ours not in renames]
    if table.name == "emg_visit" and not {"age", "birth_date"} & {*columns, *renames}:
        missing.append("age or birth_date")
    if missing:
        # The names that were found are not listed: in a file without a header they are a patient's row.
        raise EdriskError(
            f"{table.name} has no column {', '.join(missing)}. Add what is missing, or give the site's own names "
            f'{remedy}: columns = {{ our_name = "your name" }}.'
        )
    if "diagnosis" in columns and "diagnosed_at" not in columns:
        departure = columns["departed_at"].name
        raise EdriskError(
            "emg_visit has diagnosis but no column diagnosed_at, so it is not known when a diagnosis may be used. "
            f'If diagnoses are written at departure, say so {remedy}: columns = {{ diagnosed_at = "{departure}" }}.'
        )
    return columns


class Feed:
    """One source table, fetched in batches that all have `schema`: our columns, and `unread(name)` for each time.

    `supplied` names the columns that the source has; the others are null. Making a feed raises MissingTable if the
    table is not there, and EdriskError if a required column is not.
    """

    def __init__(
        self,
        table: Table,
        store: Store,
        settings: TableSource,
        *,
        timezone: str,
        section: str,
        shown: Sequence[str] = (),
    ) -> None:
        self.table, self.timezone, self.section, self._store = table, timezone, section, store
        self._relation = store.relation(table, settings)
        found = store.describe(self._relation, table.name)
        renames = {ours: theirs for ours, theirs in settings.columns.items() if ours not in shown}
        self._columns = _match_columns(table, found, renames, section)
        self._columns |= {name: own[0] for name in shown if len(own := _named(name, found, settings.columns)) == 1}
        self._shown = [name for name in shown if name in self._columns]
        self.unmatched_shown = [name for name in shown if name not in self._columns]
        self.supplied = [name for name in table.columns if name in self._columns]
        self.times = [name for name in table.columns if sql_type(name) != "VARCHAR"]
        self.schema = {name: STAGED_TYPES[sql_type(name)] for name in table.columns}
        self.schema |= {unread(name): pl.String() for name in self.times}
        self._time_reader = TimeReader(timezone, settings.date_order, table=table.name, section=section)
        self._has_tidy_ids: dict[str, bool] = {}
        self._is_read_whole = False

    def prepare_for_searches(self) -> None:
        """Call this once before fetching several times, so that a text file is parsed only once."""
        relation = self._store.searchable(self._relation, list(self._columns.values()), self.table.name)
        self._relation, self._is_read_whole = relation, relation != self._relation

    def everything(self) -> Iterator[pl.DataFrame]:
        """Every row that is not wholly empty."""
        return self._fetch("1 = 1", [])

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
        is_untidy = column.kind == "text" and (self._is_read_whole or not self._has_tidy_ids.get(name))
        cell = self._store.trimmed(column) if is_untidy else self._store.quote(column.name)
        step = self._store.max_keys // (2 if is_untidy else 1)
        for offset in range(0, len(ids), step):
            chunk = ids.slice(offset, step)
            keys: list[object] = list(map(_number, chunk) if column.kind in _NUMBER_PATTERNS else chunk)
            if is_untidy:
                keys += [f"{key}.0" for key in chunk if re.fullmatch(r"\d+", key)]
            for rows in self._fetch(*self._store.among(cell, column, keys)):
                yield rows.filter(pl.col(name).is_in(chunk.implode()))

    def shown(self, ids: pl.Series) -> Iterator[pl.DataFrame]:
        """These visits' `visit_id` and shown columns, as text. No other fetch has those columns."""
        narrow = copy(self)
        narrow.supplied, narrow.times = ["visit_id", *self._shown], []
        narrow.schema = dict.fromkeys(narrow.supplied, pl.String())
        return narrow.having("visit_id", ids) if self._shown else iter(())

    def _fetch(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        store = self._store
        cells = ", ".join(f"{store.selected(self._columns[name])} AS {store.quote(name)}" for name in self.supplied)
        for batch in store.read(
            f"SELECT {cells} FROM {self._relation} t WHERE {condition}", parameters, self.table.name
        ):
            yield self._typed(batch)

    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = pl.DataFrame(self._tidy(column) for column in batch)
        if all(column.has_nulls() for column in cells):
            cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
        written = cells.select(name for name in self.times if name in self._columns)
        times = self._time_reader.read(written)
        rows = cells.with_columns(times).with_columns(
            pl.when(times[column.name].is_null()).then(column).cast(pl.String).alias(unread(column.name))
            for column in written
        )
        return rows.select(
            pl.col(name) if name in rows else pl.lit(None, type_).alias(name) for name, type_ in self.schema.items()
        )

    def _tidy(self, cells: pl.Series) -> pl.Series:
        name, where = cells.name, f"{self.table.name}.{cells.name}"
        column = self._columns[name]
        if name in self.times and cells.dtype in (pl.Datetime, pl.Date):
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
            self._has_tidy_ids[name] = self._has_tidy_ids.get(name, True) and is_tidy
        return ids

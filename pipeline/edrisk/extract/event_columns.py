"""Events that are columns, such as a time of death or an outcome with its time, read as rows of emg_order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta

import polars as pl
from typing_extensions import override

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.extract.cells import NULL_IDS_AND_TIMES
from edrisk.extract.feed import staged_schema, unread
from edrisk.extract.origin import Origin
from edrisk.extract.repeated_rows import RepeatedRows
from edrisk.extract.times import is_stand_in
from edrisk.schemas.source import TABLES, UNLISTED_OUTCOME, Table, is_feed_fault
from edrisk.settings.source import TableSource

_ORDERS = TABLES["emg_order"]
# The text rules tell a death from a rescue, and `is_event` makes each count whatever they say.
_RECORDS = {"death": "Patient died", "rescue": "Event"}
_TIMES = ("event_at", "outcome_at")
MIDNIGHT = r"[ T]0?0:00(?::00(?:\.0+)?)?$"
_LONGEST_WORD = 30
_TO_THE_LAST_SECOND = timedelta(days=1, seconds=-1)


def outcome_key(words: pl.Expr) -> pl.Expr:
    """What is left of an outcome without its case, spaces and full stop, a code's ".0" or a date's midnight."""
    tidy = words.str.normalize("NFKC").str.replace(MIDNIGHT, "").str.to_lowercase().str.replace_all(r"\s", "")
    return tidy.str.replace(r"^(\d+)[.,]0+$", "$1").str.replace(r"(\pL)[.。]$", "$1")


def outcome_keys(words: Iterable[str]) -> list[str]:
    """The `outcome_key` of each word."""
    return pl.select(outcome_key(pl.lit(pl.Series(list(words), dtype=pl.String)))).to_series().to_list()


class EventColumns(RepeatedRows):
    """A row per event, with no time if it has none, and one per outcome that the settings do not list.

    A filled `event_at` is an event whatever the outcome says. An outcome among `event_values` is one at `outcome_at`.
    """

    date_remedy = "set dates_only = true in its section"

    def __init__(self, table: Table, origin: Origin, settings: TableSource) -> None:
        # Beside other sections, a column that happens to be called recorded_at or outcome may be theirs.
        stated = tuple(name for name in table.optional if name in settings.columns)
        super().__init__(replace(table, optional=stated), origin, settings)
        assert settings.event
        self._record, self._has_dates_only = _RECORDS[settings.event], settings.dates_only
        self._is_death = settings.event == "death"
        self._event_values, self._other_values = (
            outcome_keys(settings.event_values),
            outcome_keys(settings.other_values),
        )
        self._types = staged_schema(table)
        self._place = f"[{origin.section}.tables.{table.name}]"
        self.targets, self.stamp, self.schema = (_ORDERS,), "ordered_at", staged_schema(_ORDERS)
        self.supplied = [name for name in _ORDERS.columns if name != "recorded_at" or name in stated]

    @override
    def where(self, name: str) -> str:
        times = " or ".join(column for column in _TIMES if column in self._columns) or "known_at"
        return super().where(times if name == "ordered_at" else name)

    @override
    def everything(self) -> Iterator[pl.DataFrame]:
        """Also raises EdriskError if so many outcomes are in doubt that a model would learn the wrong rate."""
        for cells in super()._fetch("1 = 1", []):
            rows = self._judged(cells)
            self._refuse_doubts(rows)
            yield self._as_orders(rows)

    @override
    def recent(self, start: datetime, end: datetime) -> Iterator[pl.DataFrame]:
        # A midnight in the source may stand for the end of its day.
        start -= _TO_THE_LAST_SECOND
        found = [rows for name in _TIMES if name in self._columns for rows in self.between(name, start, end)]
        if found:
            yield pl.concat(found).unique(maintain_order=True)

    @override
    def _fetch(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        return (self._as_orders(self._judged(cells)) for cells in super()._fetch(condition, parameters))

    @override
    def _tidy(self, cells: pl.Series) -> pl.Series:
        cells = super()._tidy(cells)
        # Registers fill an unknown time of death with midnight.
        may_be_dates = self._has_dates_only or (cells.name == "event_at" and self._is_death)
        if not (may_be_dates and cells.name in _TIMES) or cells.dtype == pl.Date:
            return cells
        if cells.dtype == pl.String:
            return cells.str.replace(MIDNIGHT, "")
        if self._has_dates_only:
            return cells.dt.date()
        return cells.zip_with(cells.dt.time() != time(), cells + _TO_THE_LAST_SECOND)

    def _judged(self, cells: pl.DataFrame) -> pl.DataFrame:
        word, garbled = outcome_key(pl.col("outcome")).fill_null(""), pl.col(unread("event_at"))
        is_empty = pl.col("outcome").is_in(NULL_IDS_AND_TIMES).fill_null(True)
        is_other = word.is_in(self._other_values) | (is_empty & ("" in self._other_values))
        means_none = outcome_key(garbled).is_in(self._other_values) | (is_stand_in(garbled) & is_other & ~is_empty)
        rows = cells.with_columns(
            # The year 9999 means "not yet", and must not put a death beyond every horizon.
            *(pl.when(pl.col(name).dt.year() < 3000).then(name) for name in _TIMES),
            pl.when(~means_none).then(garbled),
            is_named=word.is_in(self._event_values),
            is_other=is_other,
            is_empty=is_empty,
        )
        rows = rows.with_columns(is_timed=pl.col("event_at").is_not_null() | garbled.is_not_null())
        is_event = pl.col("is_timed") | pl.col("is_named")
        # A patient who is still there has neither an outcome nor its time.
        is_lacking = pl.col("is_empty").all().over("visit_id") & pl.col("outcome_at").is_not_null()
        # A date alone counts from the day's end, but the outcome of that day says when it was over.
        is_sooner = (pl.col("event_at") - pl.col("outcome_at")).is_between(timedelta(0), _TO_THE_LAST_SECOND)
        outcome_at = pl.when(pl.col("is_named") | ~is_event).then("outcome_at")
        local = pl.col("event_at").dt.replace_time_zone("UTC").dt.convert_time_zone(self._origin.timezone)
        is_a_date = local.dt.truncate("1s").dt.time() == time(23, 59, 59)
        return rows.with_columns(
            is_event=is_event,
            is_unlisted=~is_event & ~pl.col("is_other") & (~pl.col("is_empty") | is_lacking),
            ordered_at=pl.coalesce(pl.when(is_a_date, is_sooner).then(outcome_at), "event_at", outcome_at),
        )

    def _as_orders(self, rows: pl.DataFrame) -> pl.DataFrame:
        is_event, has_time = pl.col("is_event"), pl.col("ordered_at").is_not_null()
        rows = rows.filter(is_event | pl.col("is_unlisted"))
        rows = rows.filter(has_time | ~(is_event & has_time).any().over("visit_id") | pl.col("visit_id").is_null())
        return rows.with_columns(
            pl.when(is_event & ~has_time).then(pl.coalesce(map(unread, _TIMES))).alias(unread("ordered_at")),
            order_id=pl.concat_str("visit_id", pl.lit(self.table.name), separator=" | ", ignore_nulls=True),
            clinical_record=pl.when(is_event).then(pl.lit(self._record)).otherwise("outcome"),
            order_type=pl.when(is_event).then(pl.lit("record")).otherwise(pl.lit(UNLISTED_OUTCOME)),
            is_event=is_event.cast(pl.String),
        ).select(*self.schema)

    def _refuse_doubts(self, rows: pl.DataFrame) -> None:
        """A visit in doubt is not trained on. If many are, the others no longer show how often events happen."""
        name = self.table.name
        visits = rows.group_by("visit_id").agg(
            pl.col("is_event", "is_unlisted", "is_other").any(),
            is_dated=(pl.col("is_event") & pl.col("ordered_at").is_not_null()).any(),
            is_contradicted=(pl.col("is_other") & ~pl.col("is_empty") & pl.col("is_timed")).any(),
        )
        events, unlisted, others, dated, contradicted = visits.drop("visit_id").sum().row(0)
        if contradicted > others / 2 and is_feed_fault(contradicted, contradicted / others):
            raise EdriskError(
                f"{name}: {contradicted:,} visits have an event_at although their outcome is no event. If that column "
                f"is the time of every outcome, name it as outcome_at under {self._place}."
            )
        if unlisted and is_feed_fault(unlisted, unlisted / (unlisted + events)):
            counts = rows.filter("is_unlisted").group_by(pl.col("outcome").fill_null("")).agg(pl.n_unique("visit_id"))
            is_shown = (pl.col("visit_id") >= FEWEST_SHOWN) & (pl.col("outcome").str.len_chars() <= _LONGEST_WORD)
            words = ", ".join(f'"{word}"' for word in counts.filter(is_shown)["outcome"].sort().head(20))
            raise EdriskError(
                f"{name}: {unlisted:,} visits have an outcome that is not listed{words and f', such as {words}'}. "
                f"Add each to event_values or to other_values under {self._place}."
            )
        if events > dated and is_feed_fault(events - dated, 1 - dated / events):
            raise EdriskError(
                f"{name}: {events - dated:,} of {events:,} events have no time that can be read. Under {self._place}, "
                "name the time of the outcome as outcome_at, or as known_at. If a word or a date such as "
                '"1900-01-01" stands in event_at for no event, add it to other_values.'
            )

"""Times as people and databases write them, turned into instants."""

from datetime import timedelta

import polars as pl

from edrisk.errors import EdriskError
from edrisk.settings.source import DateOrder

_CLOCK = (
    r"(?P<half>上午|下午)? ?(?P<hour>\d{1,2})[:.时](?P<minute>\d\d)分?"
    r"(?:[:.]?(?P<second>\d\d)秒?(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<meridiem>[ap])?(?:\.?m\.?)?"
)
_OFFSET = r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<offset_hour>\d\d?):?(?P<offset_minute>\d\d)?)?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 年]{1,2}(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., 月]{1,2}(?P<c>\d{1,4})"
)
_TIME = rf"^{_DATE}(?:日|\.)?(?:(?:日|t|:|,? (?:at )?){_CLOCK}{_OFFSET})?$"
# Spellings without separators (HL7, ISO basic, SAS) get them first.
_COMPACT = (
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5"),
    (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^(\d\d?)([a-z]{3})(\d{4})", "$1-$2-$3"),
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_DAY = timedelta(days=1)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _month_name(part: str) -> pl.Expr:
    return pl.col(part).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)


_IS_YEAR_FIRST = (pl.col("a").str.len_chars() == 4) & _number("a").is_not_null()
_NEEDS_ORDER = ~_IS_YEAR_FIRST & _number("a").is_not_null() & _number("b").is_not_null()
_HAS_SHORT_YEAR = ~_IS_YEAR_FIRST & (pl.col("c").str.len_chars() == 2)


def _day(order: DateOrder) -> pl.Expr:
    a, b, c = _number("a"), _number("b"), _number("c")
    is_year_first = _IS_YEAR_FIRST | (_NEEDS_ORDER & _HAS_SHORT_YEAR & (order == "ymd"))
    is_month_first = ~is_year_first & (a.is_null() | (_NEEDS_ORDER & (order == "mdy")))
    year = pl.when(is_year_first).then(a).otherwise(c)
    year = pl.when(_HAS_SHORT_YEAR).then(year + pl.when(year < 69).then(2000).otherwise(1900)).otherwise(year)
    month = pl.when(is_month_first).then(pl.coalesce(a, _month_name("a"))).otherwise(pl.coalesce(b, _month_name("b")))
    day = pl.when(is_year_first).then(c).when(is_month_first).then(b).otherwise(a)
    is_readable = (year >= 1000) & (is_year_first | ~_NEEDS_ORDER | (order != "ymd"))
    return pl.when(is_readable).then(pl.format("{}-{}-{}", year, month, day)).str.to_date("%Y-%m-%d", strict=False)


def _clock() -> pl.Expr:
    """The time since midnight, or null if no clock shows it."""
    hour, minute, second = _number("hour"), _number("minute"), _number("second").fill_null(0)
    half = pl.coalesce("meridiem", "half")
    hour = pl.when(half.is_in(["p", "下午"]) & (hour < 12)).then(hour + 12).otherwise(hour)
    hour = pl.when(half.is_in(["a", "上午"]) & (hour == 12)).then(0).otherwise(hour)
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    span = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micros)
    return pl.when((minute < 60) & (second < 60) & (span <= _DAY)).then(span)


def _offset() -> pl.Expr:
    minutes = _number("offset_hour") * 60 + _number("offset_minute").fill_null(0)
    signed = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
    return pl.duration(minutes=pl.coalesce(signed, pl.when(pl.col("utc").is_not_null()).then(0)))


class TimeReader:
    """Reads one table's time columns. Where no order of day and month is set, a date such as 25/04/2021 shows it."""

    def __init__(self, timezone: str, date_order: DateOrder | None, *, table: str, section: str) -> None:
        self._zone, self._order = timezone, date_order
        self._table, self._section = table, section
        self._shown: set[DateOrder] = set()

    def read(self, columns: pl.DataFrame) -> pl.DataFrame:
        """UTC times without a zone, and birth_date as a date. What cannot be read is null."""
        parts = {column.name: self._split(column) for column in columns if column.dtype == pl.String}
        return pl.DataFrame(
            self._from_text(column, *parts[column.name]) if column.name in parts else self._from_typed(column)
            for column in columns
        )

    def _split(self, text: pl.Series) -> tuple[pl.Series, pl.DataFrame | None]:
        """The times in the commonest spelling, which parses far faster, and the parts of the others."""
        plain = text.str.replace("T", " ", literal=True).str.to_datetime(
            "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
        )
        plain = plain.set((plain.dt.year() < 1000) | (text.str.find("-", literal=True) != 4), None)
        others = text.filter(plain.is_null()).drop_nulls().unique()
        if others.is_empty():
            return plain, None
        tidy = others.str.head(80).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
        for pattern, spelling in _COMPACT:
            tidy = tidy.str.replace(pattern, spelling)
        parts = tidy.str.extract_groups(_TIME).struct.unnest().with_columns(text=others)
        if not self._order:
            days = parts.filter(_NEEDS_ORDER & ~_HAS_SHORT_YEAR).select(dmy=_day("dmy"), mdy=_day("mdy"))
            if (days["dmy"].is_not_null() & days["mdy"].is_null()).any():
                self._shown.add("dmy")
            if (days["mdy"].is_not_null() & days["dmy"].is_null()).any():
                self._shown.add("mdy")
        return plain, parts

    def _settle_order(self, column: str, parts: pl.DataFrame) -> DateOrder:
        if self._order:
            return self._order
        unsure = parts.filter(_NEEDS_ORDER)
        is_shown = len(self._shown) == 1
        has_two_readings = _HAS_SHORT_YEAR | ((_day("dmy") != _day("mdy")) & (not is_shown))
        if len(self._shown) > 1 or unsure.select(has_two_readings.any()).item():
            raise EdriskError(
                f"{self._table}.{column} has dates like 03/04/2021, and the order of day and month is not clear. "
                f'Set date_order to "dmy", "mdy" or "ymd" under [{self._section}].'
            )
        return next(iter(self._shown), "dmy")

    def _from_text(self, text: pl.Series, plain: pl.Series, parts: pl.DataFrame | None) -> pl.Series:
        times = self._from_typed(plain)
        if parts is None:
            return times
        day = _day(self._settle_order(text.name, parts))
        if text.name == "birth_date":
            # A year of two digits could be a child's or a centenarian's.
            others = parts.select(pl.when(~_HAS_SHORT_YEAR).then(day)).to_series()
        else:
            parts = parts.select("text", "hour", day=day, clock=_clock(), offset=_offset())
            wall = pl.col("day").cast(pl.Datetime("us")) + pl.col("clock")
            others = parts.select(
                pl.when(pl.col("hour").is_null())
                .then(self._whole_day(pl.col("day"), text.name))
                .when(pl.col("offset").is_null())
                .then(self._local(wall, text.name))
                .when(pl.col("offset").abs() <= timedelta(hours=14))
                .then(wall - pl.col("offset"))
            ).to_series()
        return times.fill_null(text.replace_strict(parts["text"], others, default=None, return_dtype=times.dtype))

    def _from_typed(self, values: pl.Series) -> pl.Series:
        name, value = values.name, pl.first()
        has_zone = getattr(values.dtype, "time_zone", None) is not None
        if name == "birth_date":
            time = (value.dt.convert_time_zone(self._zone) if has_zone else value).dt.date()
        elif values.dtype == pl.Date:
            time = self._whole_day(value, name)
        elif has_zone:
            time = value.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
        else:
            time = self._local(value.dt.cast_time_unit("us"), name)
        return values.to_frame().select(time.alias(name)).to_series()

    def _whole_day(self, day: pl.Expr, column: str) -> pl.Expr:
        """A date without a time counts from the day's end, so that nothing is known before it happened."""
        if column == "arrived_at":
            # Every landmark is measured from the arrival, so no guess is safe.
            return pl.lit(None, pl.Datetime("us"))
        midnight = day.cast(pl.Datetime("us"))
        return self._local(midnight if column == "collected_at" else midnight + (_DAY - timedelta(seconds=1)), column)

    def _local(self, wall: pl.Expr, column: str) -> pl.Expr:
        if self._zone == "UTC":
            return wall
        is_early = column == "arrived_at"

        def in_utc(times: pl.Series) -> pl.Series:
            zoned = times.dt.replace_time_zone(
                self._zone, ambiguous="earliest" if is_early else "latest", non_existent="null"
            )
            return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

        def convert(times: pl.Series) -> pl.Series:
            instants = in_utc(times)
            if instants.null_count() == times.null_count():
                return instants
            # A time that the clocks skipped borrows the offset of the day before or after.
            step = _DAY if is_early else -_DAY
            return instants.fill_null(in_utc(times + step) - step)

        return wall.map_batches(convert, return_dtype=pl.Datetime("us"), is_elementwise=True)

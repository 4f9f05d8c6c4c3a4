"""Times as people and databases write them, turned into instants."""

from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

import polars as pl

from edrisk.core.errors import EdriskError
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
_TIME = rf"^{_DATE}(?:日|\.)?(?:(?:日|t|:|,? (?:at )?){_CLOCK}{_OFFSET})?$".replace(r"\d", "[0-9]")
# Spellings without separators (HL7, ISO basic, SAS) get them first.
_COMPACT = (
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5"),
    (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^(\d\d?)([a-z]{3})(\d{4})", "$1-$2-$3"),
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_DAY = timedelta(days=1)
_LONGEST_TEXT = 80
# For an unknown time, systems write their zero: 0001, 1753, 1840 (Epic), 1899 and 1900 (Excel, SQL Server), and these
# of old Macs, SAS and Unix. A whole day is taken, in any zone, since a time of day may have been added to it.
_EPOCHS = (datetime(1904, 1, 1), datetime(1960, 1, 1), datetime(1970, 1, 1))
_ANY_OFFSET = timedelta(hours=15)
# The same, and 9999-12-31, as they read when they are written with two digits for the year.
_SHORT_STAND_INS = [date(year, 1, 1) for year in (2000, 2001, 2004, 2053, 2060)]
_SHORT_STAND_INS += [date(1999, 12, 30), date(1999, 12, 31), date(2040, 12, 31)]
_LAST_UNKNOWN_BIRTH = date(1900, 1, 1)
# From here on, a time means "not yet". That cannot be said of what a row itself shows to have happened.
_NOT_YET = datetime(3000, 1, 1)
_HAS_HAPPENED = ("arrived_at", "collected_at", "observed_at")
# Any zone and any horizon can be added to these without leaving the years that Python has.
_BOUNDS = (datetime(1000, 1, 1), datetime(9999, 7, 1))
# So many dates, or such a share of them, can be slips of the hand. More are the way the column is written.
_FEW_SLIPS, _SLIP_SHARE = 9, 0.05


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _month_name(part: str) -> pl.Expr:
    return pl.col(part).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)


_IS_YEAR_FIRST = (pl.col("a").str.len_chars() == 4) & _number("a").is_not_null()
_NEEDS_ORDER = ~_IS_YEAR_FIRST & _number("a").is_not_null() & _number("b").is_not_null()
_HAS_SHORT_YEAR = ~_IS_YEAR_FIRST & (pl.col("c").str.len_chars() == 2)


def _day(order: DateOrder) -> pl.Expr:
    a, b, c = _number("a"), _number("b"), _number("c")
    is_year_first = _IS_YEAR_FIRST | (
        _NEEDS_ORDER & _HAS_SHORT_YEAR & (pl.col("a").str.len_chars() < 3) & (order == "ymd")
    )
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
    contradicts = (half.is_in(["a", "上午"]) & (_number("hour") > 12)) | (
        half.is_in(["p", "下午"]) & _number("hour").is_in([0, 24])
    )
    return pl.when((minute < 60) & (second < 60) & (span <= _DAY) & ~contradicts.fill_null(False)).then(span)


def _offset() -> pl.Expr:
    minutes = _number("offset_hour") * 60 + _number("offset_minute").fill_null(0)
    signed = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
    return pl.duration(minutes=pl.coalesce(signed, pl.when(pl.col("utc").is_not_null()).then(0)))


def _within_bounds(values: pl.Series) -> pl.Series:
    """A database's infinity, and the years 1 and 9999, overflow when their unit or zone is changed."""
    if getattr(values.dtype, "time_unit", None) == "ns":
        values = values.dt.cast_time_unit("us")
    (low, high), numbers = _bounds_as(values.dtype), values.to_physical()
    is_within = numbers.count() == 0 or (low <= numbers.min() and numbers.max() <= high)
    return values if is_within else numbers.clip(low, high).cast(values.dtype)


@cache
def _bounds_as(dtype: pl.DataType) -> list[Any]:
    return pl.Series(_BOUNDS).cast(dtype).to_physical().to_list()


def _real(times: pl.Series) -> pl.Series:
    """Null for the stand-ins for an unknown time."""
    return _within_bounds(times.to_frame().select(_if_real(times.name)).to_series())


@cache
def _if_real(name: str) -> pl.Expr:
    time = pl.first()
    if name == "birth_date":
        is_real = (time > _LAST_UNKNOWN_BIRTH) & (time < _NOT_YET.date())
    else:
        is_zero = pl.any_horizontal(time.is_between(day - _ANY_OFFSET, day + _DAY + _ANY_OFFSET) for day in _EPOCHS)
        is_real = (time > _EPOCHS[0]) & ~is_zero & ((time < _NOT_YET) | (name not in _HAS_HAPPENED))
    return pl.when(is_real).then(time)


def is_stand_in(text: pl.Expr) -> pl.Expr:
    """Whether a cell that gave no time holds a system's zero, which says "unknown" and is no fault of the column."""
    years = "0001|1753|1840|1841|1899|1900|1903|1904|1959|1960|1969|1970"
    short = r"^(?:0?1\D0?1\D(?:0[014]|53|60)|(?:12\D3[01]|3[01]\D12)\D(?:99|40))\b"
    return text.str.contains(rf"(?:^|\D)(?:{years})|{short}").fill_null(False)


def _are_slips(odd: int, others: int) -> bool:
    return odd < others and odd <= max(_FEW_SLIPS, _SLIP_SHARE * others)


class TimeReader:
    """Reads one table's time columns. Where no order of day and month is set, a date such as 25/04/2021 shows it."""

    def __init__(self, timezone: str, date_order: DateOrder | None, *, table: str, section: str) -> None:
        self._zone, self._order = timezone, date_order
        self._table, self._section = table, section
        # The most that one batch has had, since a night fetches the same rows more than once.
        self._shown: Counter[str] = Counter()
        self._clear: defaultdict[str, int] = defaultdict(int)
        self._used: DateOrder | None = None

    def read(self, columns: pl.DataFrame) -> pl.DataFrame:
        """UTC times without a zone, and birth_date as a date. What cannot be read, or stands for unknown, is null."""
        parts = {column.name: self._split(column) for column in columns if column.dtype == pl.String}
        return pl.DataFrame(
            _real(self._from_text(column, *parts[column.name]) if column.name in parts else self._from_typed(column))
            for column in columns
        )

    def _split(self, text: pl.Series) -> tuple[pl.Series, pl.DataFrame | None]:
        """The times in the commonest spellings, which parse far faster, and the parts of the others."""
        spaced = text.str.replace("T", " ", literal=True)
        plain = spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        if plain.null_count() > text.null_count():
            to_the_minute = spaced.set(spaced.str.len_bytes() != len("2021-03-04 15:30"), None)
            plain = plain.fill_null(to_the_minute.str.to_datetime("%Y-%m-%d %H:%M", time_unit="us", strict=False))
        plain = plain.set((plain.dt.year() < 1000) | (text.str.find("-", literal=True) != 4), None)
        others = text.filter(plain.is_null()).drop_nulls().unique()
        if others.is_empty():
            return plain, None
        tidy = (
            others.set(others.str.len_chars() > _LONGEST_TEXT, None)
            .str.normalize("NFKC")
            .str.to_lowercase()
            .str.replace_all(r"\s+", " ")
        )
        for pattern, spelling in _COMPACT:
            tidy = tidy.str.replace(pattern, spelling)
        parts = tidy.str.extract_groups(_TIME).struct.unnest().with_columns(text=others)
        if not self._order:
            days = parts.filter(_NEEDS_ORDER & ~_HAS_SHORT_YEAR).select(dmy=_day("dmy"), mdy=_day("mdy"))
            dmy, mdy = days["dmy"], days["mdy"]
            shown = {"dmy": dmy.is_not_null() & mdy.is_null(), "mdy": mdy.is_not_null() & dmy.is_null()}
            self._shown |= Counter({name: int(rows.sum()) for name, rows in (shown | {"either": dmy != mdy}).items()})
        return plain, parts

    def _shown_order(self) -> DateOrder | None:
        """A few dates in the other order are slips. Nor may one slip settle the order of hundreds of dates."""
        order: DateOrder = "dmy" if self._shown["dmy"] >= self._shown["mdy"] else "mdy"
        most, fewest = self._shown[order], min(self._shown["dmy"], self._shown["mdy"])
        is_clear = most > 0 and 3 * fewest <= most and _are_slips(fewest, most) and 100 * most > self._shown["either"]
        # Rows that were read in one order cannot be taken back.
        return order if is_clear and self._used in (None, order) else None

    def _settled_day(self, text: pl.Series, parts: pl.DataFrame) -> pl.Expr:
        """Null for a date with two readings, as long as such dates are slips among others that have one."""
        if self._order:
            return _day(self._order)
        order = self._shown_order()
        self._used = order or self._used
        differs = pl.lit(False) if order else _day("dmy").ne_missing(_day("mdy"))
        is_unclear = (_NEEDS_ORDER & (_HAS_SHORT_YEAR | differs)).fill_null(False)
        unclear = parts.filter(is_unclear)["text"]
        clear = max(self._clear[text.name], text.count() - int(text.is_in(unclear.implode()).sum()))
        self._clear[text.name] = clear
        if len(unclear) and not _are_slips(len(unclear), clear):
            raise EdriskError(
                f"{self._table}.{text.name} has dates like 03/04/2021, and the order of day and month is not clear. "
                f'Set date_order to "dmy", "mdy" or "ymd" under [{self._section}].'
            )
        return pl.when(~is_unclear).then(_day(order or "dmy"))

    def _from_text(self, text: pl.Series, plain: pl.Series, parts: pl.DataFrame | None) -> pl.Series:
        times = self._from_typed(plain)
        self._clear[text.name] = max(self._clear[text.name], plain.count())
        if parts is None:
            return times
        day = self._settled_day(text, parts)
        if text.name == "birth_date":
            # A year of two digits could be a child's or a centenarian's.
            others = parts.select(pl.when(~_HAS_SHORT_YEAR).then(day)).to_series()
        else:
            parts = parts.with_columns(day=day, clock=_clock(), offset=_offset())
            is_midnight = (pl.col("clock") == timedelta(0)).fill_null(True)
            is_stand_in = _HAS_SHORT_YEAR & is_midnight & pl.col("day").is_in(_SHORT_STAND_INS)
            is_real = ~is_stand_in & (_number("offset_minute").fill_null(0) < 60)
            parts = parts.with_columns(day=pl.when(is_real).then("day"))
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
        values, name, value = _within_bounds(values), values.name, pl.first()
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

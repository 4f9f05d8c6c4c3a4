import re
from datetime import date, datetime, timedelta
from random import Random

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract.times import TimeReader


def read(values, column="resulted_at", zone="Europe/Copenhagen", order=None):
    reader = TimeReader(zone, order, table="lab_result", section="sources.main")
    return reader.read(pl.DataFrame({column: values}))[column].to_list()


def test_spellings_of_one_moment_may_be_mixed():
    spellings = [
        *("2021-03-14 15:30:00", "2021-03-14T15:30", "2021/3/14 15:30:00.000", "2021-03-14 15:30:00,0000000"),
        *("2021-03-14T14:30:00Z", "2021-03-14 14:30 UTC", "2021-03-14 20:00:00+05:30", "2021-03-14 09:30:00 -0500"),
        *("2021-03-14 15:30:00+01", "14.03.2021 15.30", "14/03/2021  3:30 PM", "March 14, 2021 at 3:30 p.m."),
        *("14-MAR-21 03.30.00.000000 PM", "Sun, 14 Mar 2021 14:30:00 GMT", "14MAR2021:15:30:00", "20210314153000"),
        *("20210314T143000Z", "202103141530", "2021年3月14日 15时30分", "2021/3/14 下午3:30", "２０２１-03-14 15:30"),
    ]
    assert dict(zip(spellings, read(spellings), strict=True)) == dict.fromkeys(spellings, datetime(2021, 3, 14, 14, 30))


@pytest.mark.parametrize(
    "text",
    ["soon", "2021-02-30 10:00:00", "2021-03-14 25:00", "2021-03-14 10:61", "44269.5", "2021-03-14 10:00 CST", "15:30"],
)
def test_nonsense_is_null(text):
    assert read([text]) == [None]


def test_midnight_and_noon():
    times = read(["2021-03-14 12:05 AM", "2021-03-14 12:05 PM", "2021-03-14 24:00"], zone="UTC")
    assert times == [datetime(2021, 3, 14, 0, 5), datetime(2021, 3, 14, 12, 5), datetime(2021, 3, 15)]


@pytest.mark.parametrize("spell", [str, datetime.isoformat, lambda time: time])
@pytest.mark.parametrize(("column", "hour"), [("arrived_at", 0), ("departed_at", 1), ("resulted_at", 1)])
def test_only_an_arrival_takes_the_earlier_instant_when_clocks_change(spell, column, hour):
    repeated, skipped = datetime(2021, 10, 31, 2, 30), datetime(2021, 3, 28, 2, 30)
    assert read([spell(repeated), spell(skipped)], column) == [repeated.replace(hour=hour), skipped.replace(hour=hour)]


@pytest.mark.parametrize("day", ["2021-03-14", "14 March 2021", date(2021, 3, 14)])
def test_a_date_alone_is_known_at_the_end_of_its_day(day):
    assert read([day]) == [datetime(2021, 3, 14, 22, 59, 59)]
    assert read([day], "arrived_at") == [None]
    assert read([day], "birth_date") == [date(2021, 3, 14)]


@pytest.mark.parametrize(
    "values",
    [["03/04/2021 10:00"], ["25/04/2021 10:00", "04/25/2021 10:00"], ["25/04/21 10:00"], ["21-04-25 10:00:00"]],
)
def test_an_unclear_order_names_the_setting(values):
    with pytest.raises(EdriskError, match=r"lab_result\.resulted_at.*date_order.*sources\.main"):
        read(values)


@pytest.mark.parametrize(("order", "expected"), [("dmy", (2021, 4, 3)), ("mdy", (2021, 3, 4)), ("ymd", (2003, 4, 21))])
def test_the_setting_settles_the_order(order, expected):
    assert read(["03/04/21 10:00"], zone="UTC", order=order) == [datetime(*expected, 10)]


def test_another_date_shows_the_order():
    assert read(["03/04/2021 10:00", "25/04/2021 10:00"])[0] == datetime(2021, 4, 3, 8)
    assert read(["03/04/2021 10:00", "04/25/2021 10:00"])[0] == datetime(2021, 3, 4, 9)


def test_a_birth_year_needs_its_century():
    assert read(["03/04/21", "03/04/1921"], "birth_date", order="dmy") == [None, date(1921, 4, 3)]


STAND_INS = [(1, 1, 1), (1753, 1, 1), (1840, 12, 31), (1899, 12, 30), (1899, 12, 31), (1900, 1, 1), (1904, 1, 1)]
STAND_INS += [(1960, 1, 1), (1970, 1, 1)]
ZONES = ["UTC", "Europe/Copenhagen", "America/Los_Angeles", "Pacific/Auckland"]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("column", ["arrived_at", "collected_at", "departed_at"])
def test_a_stand_in_for_an_unknown_time_is_null(zone, column):
    times = [datetime(*day) for day in STAND_INS]
    typed = pl.Series(times)
    spellings = [str, datetime.isoformat, "{}Z".format, lambda time: str(time.date()), "{:%d %b %Y %H:%M}".format]
    texts = [spell(time) for time in times for spell in spellings] + ["1969-12-31 16:00-08:00", "1899-12-30 10:15:00"]
    texts += ["30-DEC-99 00:00", "01-JAN-60 00:00"]
    in_units = [typed.dt.cast_time_unit("ms"), typed[1:].dt.cast_time_unit("ns")]
    for values in (typed, typed.dt.date(), typed.dt.replace_time_zone("UTC"), *in_units, texts):
        assert set(read(values, column, zone)) == {None}
    assert read(["1968-05-04 10:00Z"], column, zone) == [datetime(1968, 5, 4, 10)]


@pytest.mark.parametrize("spell", [str, lambda day: day])
def test_people_were_born_in_1960_and_1970_but_not_on_a_systems_first_day(spell):
    days = [date(*day) for day in STAND_INS]
    assert read(list(map(spell, days)), "birth_date") == [None] * 6 + days[6:]


@pytest.mark.parametrize("zone", ZONES)
def test_the_far_future_is_not_yet_for_a_departure_and_unknown_for_an_arrival(zone):
    last = datetime(9999, 12, 31, 23, 59, 59)
    infinities = [pl.Series([2**63 - 1]).cast(pl.Datetime(unit, "UTC")) for unit in ("ms", "us")]
    texts = [str(last), "9999-12-31", "31/12/9999 24:00", "9999-12-31T23:59:59-12:00"]
    for values in ([last], [last.date()], texts, pl.Series([2**31 - 1]).cast(pl.Date), *infinities):
        assert {time.year for time in read(values, "departed_at", zone)} == {9999}
        assert set(read(values, "arrived_at", zone)) == {None}


@pytest.mark.parametrize(
    ("usual", "slip"),
    [
        ("%Y-%m-%d %H:%M:%S", "03/04/2021 10:00"),
        ("%Y-%m-%dT%H:%M", "03/04/21 10:00"),
        ("%d/%m/%Y %H:%M", "04/25/2021 10:00"),
        ("%m/%d/%Y %H:%M", "25/04/2021 10:00"),
    ],
)
def test_one_date_in_another_order_is_that_rows_fault(usual, slip):
    times = [datetime(2021, 3, 1) + timedelta(hours=7 * n) for n in range(300)]
    reader = TimeReader("UTC", None, table="lab_result", section="sources.main")
    batch = pl.DataFrame({"resulted_at": [slip, *(time.strftime(usual) for time in times)]})
    assert reader.read(batch)["resulted_at"].to_list() == [None, *times]
    # A night fetches the row again by its id.
    assert reader.read(batch[:1]).item() is None


def test_one_slip_does_not_settle_the_order_of_hundreds():
    times = [f"{datetime(2021, 3, 4) + timedelta(minutes=n):%d/%m/%Y %H:%M}" for n in range(300)]
    with pytest.raises(EdriskError, match="date_order"):
        read([*times, "04/25/2021 10:00"])


@pytest.mark.parametrize("text", ["2021-03-14 13:00 am", "2021-03-14 10:00+01:75", "2021-03-14 10:00:٣٠"])
def test_a_time_that_contradicts_itself_is_null(text):
    assert read([text]) == [None]


@pytest.mark.parametrize("order", ["dmy", "mdy", "ymd"])
def test_mangled_text_never_gives_a_time_that_it_does_not_hold(order):
    random = Random(order)
    formats = [
        "%Y-%m-%d %H:%M:%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%Y%m%d%H%M%S",
        "%d %b %Y %H.%M",
        "%y-%m-%d %H:%M",
    ]
    texts = []
    for _ in range(20_000):
        time = datetime(2021, 1, 1) + timedelta(seconds=random.randrange(10**8))
        text = time.strftime(random.choice(formats))
        for _ in range(random.randrange(4)):
            at, junk = (
                random.randrange(len(text) + 1),
                random.choice([*"0123456789 /.:,Tap年\0٣", "", "9" * 30, " " * 90]),
            )
            text = text[:at] + junk + text[at + random.randrange(2) :]
        texts.append(text)
    for column in ("birth_date", "departed_at"):
        read(texts, column, "America/Los_Angeles", order)
    found = [pair for pair in zip(texts, read(texts, "arrived_at", "UTC", order), strict=True) if pair[1]]
    assert len(found) > 3_000
    # A dash after the clock begins an offset, which moves the time.
    for text, time in (pair for pair in found if not re.search(r"\d[:.]\d\d.*-\d+$", pair[0])):
        digits = re.sub(r"\D", "", text)
        wall = time - timedelta(days=1) if time.hour == time.minute == 0 and f"{time.day}" not in digits else time
        parts = [f"{wall.year % 100}", f"{wall.day}", f"{time.minute}", f"{time.second or ''}"]
        assert all(part in digits for part in parts), (text, time)
        assert str(wall.month) in digits or f"{wall:%b}" in text, (text, time)
        assert any(str(hour) in digits for hour in (time.hour, time.hour % 12 or 12, time.hour or 24)), (text, time)

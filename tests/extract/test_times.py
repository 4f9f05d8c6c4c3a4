from datetime import date, datetime

import polars as pl
import pytest

from edrisk.errors import EdriskError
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

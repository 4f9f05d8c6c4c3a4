import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.values.people import read_age, read_sex, read_triage


def test_sex():
    table = read_sex(pl.Series(["M", "male", "男", " f ", "FEMALE", "女性", "Unknown", "Other", None, "banana"]), {})
    assert table["sex"].to_list() == ["M"] * 3 + ["F"] * 3 + [None] * 4
    assert table["reason"].to_list() == [None] * 9 + ["unreadable sex"]


def test_sex_codes_come_before_the_usual_words():
    codes = {"1": "M", "2": "F", "9": "unknown", "H": "M", "M": "F"}
    table = read_sex(pl.Series(["1", "2.0", "9", "h", "m", "3"]), codes)
    assert table["sex"].to_list() == ["M", "F", None, "M", "F", None]
    assert table["reason"].to_list() == [None] * 5 + ["unreadable sex"]


def test_numeric_sex_needs_a_mapping():
    with pytest.raises(EdriskError, match="sex_codes"):
        read_sex(pl.Series([1, 2]), {})


def test_a_stray_code_among_words_is_its_rows_fault():
    table = read_sex(pl.Series(["M", "F", "9"]), {})
    assert table.select("sex", "reason").rows() == [("M", None), ("F", None), (None, "unreadable sex")]
    with pytest.raises(EdriskError, match="sex_codes"):
        read_sex(pl.Series(["1", "2", "M"]), {})


def test_ages():
    expected = {
        "54": 54, "54,0": 54, "0": 0, "４５岁": 45, "045Y": 45, "67 years old": 67, ">89": 90, "> 89 years": 90,
        "≥90": 90, "<1": 0.5, "3 months": 0.25, "18m": 1.5, "2y 6m": 2.5, "1岁3个月": 1.25, "10 days": 10 / 365.25,
        "90+": 90,
    }  # fmt: skip
    table = read_age(pl.Series(list(expected)))
    assert table["age"].to_list() == pytest.approx(list(expected.values()))
    assert table["reason"].is_null().all()


def test_ages_that_are_not_used():
    expected = dict.fromkeys(["-1", "300", "999"], "impossible age") | dict.fromkeys([None, "", "unknown"])
    expected |= dict.fromkeys(["adult", "45M", "40-50", ">", "old", "<x"], "unreadable age")
    table = read_age(pl.Series(list(expected)))
    assert table["age"].is_null().all()
    assert table["reason"].to_list() == list(expected.values())


def test_triage():
    twos = ["2", "2.0", "02", "ESI 2", "ESI-2", "Level II", "II", "Ⅱ级", "二级", "2级", "Orange", "P2", "2 - Emergent"]
    table = read_triage(pl.Series([*twos, "red", "yellow", "IV", "Non-urgent", None, "0", "6", "2.5", "2-3", "12"]))
    assert table["triage_level"].dtype == pl.Int8
    assert table["triage_level"].to_list() == [2] * len(twos) + [1, 3, 4, 5] + [None] * 6
    assert table["reason"].to_list() == [None] * (len(twos) + 5) + ["unreadable triage level"] * 5


def test_no_rows():
    nothing = pl.Series([], dtype=pl.String)
    assert read_sex(nothing, {}).shape == read_age(nothing).shape == read_triage(nothing).shape == (0, 3)

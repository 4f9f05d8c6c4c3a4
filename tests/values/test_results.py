import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.values.results import ValueRules, decimal_mark

VALUES = ValueRules.load(RULES)


def read(texts, decimal=None):
    return VALUES.read(pl.Series(texts, dtype=pl.String), decimal, "lab_result.value")


def filled(texts, decimal=None):
    """Each text's columns that are not null."""
    return {row.pop("text"): {k: v for k, v in row.items() if v is not None} for row in read(texts, decimal).to_dicts()}


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_numbers_that_no_setting_changes(decimal):
    expected = {
        "7": 7, " 7.25 ": 7.25, "-3": -3, "−3.5": -3.5, "+2": 2, ".5": 0.5, "5.": 5, "007": 7, "0": 0, "1e-3": 0.001,
        "5,4": 5.4, "0,012": 0.012, "0.012": 0.012, "1234,567": 1234.567, "１２．５": 12.5, "1,234.5": 1234.5,
        "1.234,5": 1234.5, "1,200,000": 1_200_000, "1.200.000": 1_200_000, "12 500": 12_500, "1'200.5": 1200.5,
        "7.2 H": 7.2, "7.2H": 7.2, "3.1 L": 3.1, "2.1 (LL)": 2.1, "6.8 H*": 6.8, "*6.8": 6.8, "6.8↑": 6.8, "↓2,9": 2.9,
        "=4": 4, "15分": 15, "80/P": 80,
    }  # fmt: skip
    assert filled(list(expected), decimal) == {text: {"number": number} for text, number in expected.items()}


def test_a_bounded_value_keeps_its_bound():
    expected = {
        "<0.01": (0.01, "<"), "< 0,01": (0.01, "<"), ">1000": (1000, ">"), "≥60": (60, ">"), "＜５": (5, "<"),
        "<=2": (2, "<"), "less than 3": (3, "<"), "大于500": (500, ">"), "<-30": (-30, "<"), ">15 H": (15, ">"),
    }  # fmt: skip
    assert filled(list(expected)) == {text: {"number": n, "bound": b} for text, (n, b) in expected.items()}


def test_a_unit_after_the_number():
    expected = {
        "38.5 °C": (38.5, "°C"), "38.5℃": (38.5, "°C"), "101.3F": (101.3, "°F"), "98%": (98, "%"),
        "4.1 mmol/L": (4.1, "mmol/L"), "6.1 mmol/L H": (6.1, "mmol/L"), "6.1 H mmol/L": (6.1, "mmol/L"),
        "6.1mmol/L↑": (6.1, "mmol/L"), "5 10⁹/L": (5, "10^9/L"), "5.4×10^9/L": (5.4, "10^9/L"), "2 L/min": (2, "L/min"),
        "88次/分": (88, "/min"), "40 copies/mL": (40, "copies/ml"),
    }  # fmt: skip
    assert filled(list(expected)) == {text: {"number": n, "unit": u} for text, (n, u) in expected.items()}


def test_two_numbers():
    assert filled(["120/80", "120 / 80 mm Hg"]) == {
        "120/80": {"number": 120, "second_number": 80},
        "120 / 80 mm Hg": {"number": 120, "second_number": 80, "unit": "mmHg"},
    }


def test_categories():
    expected = {
        "NEG": "negative", "Negative.": "negative", "阴性": "negative", "阴性（－）": "negative", "-": "negative",
        "Not detected": "negative", "POS": "positive", "阳性": "positive", "Y": "yes", "否": "no", "TR": "trace",
        "±": "trace", "+": "1+", "1+": "1+", "++": "2+", "＋＋": "2+", "2+": "2+", "Alert": "alert", "V": "v",
        "Sinus  Rhythm": "sinus rhythm", "0-2": "0-2", "1:160": "1:160", "1st degree AV block": "1st degree av block",
    }  # fmt: skip
    assert filled(list(expected)) == {text: {"category": category} for text, category in expected.items()}


def test_a_non_result_is_never_a_number_or_a_category():
    texts = [None, "", "  ", "___", "--", "***", "?", "NaN", "N/A", "null", "pending", "Haemolysed", "HEMOLYZED"]
    texts += [
        "6.9 haemolysed",
        "specimen clotted, please resend",
        "QNS",
        "UNABLE TO REPORT",
        "标本溶血",
        "未做",
        "HOLD.",
    ]
    assert filled(texts) == {text: {"reason": "no result"} for text in texts}


def test_unreadable_values():
    texts = ["1.2.3", "12,34,5", "1,2.3", "1e999", "inf", "-Infinity", "9" * 400, "10³", "½", "<", "35/.", "12 1"]
    texts += ["120/8.0.1", "2021-03-04", "Result was telephoned to the ward at noon", "结果已经电话通知病房值班医生"]
    assert filled(texts) == {text: {"reason": "unreadable value"} for text in texts}


@pytest.mark.parametrize(
    ("others", "decimal", "comma", "point"),
    [([], ".", 1200, 1.2), ([], ",", 1.2, 1200), (["5.4", "<0.01"], None, 1200, 1.2),
     (["5,4", "7,2 H"], None, 1.2, 1200), (["5,4", "7,2"], ".", 1200, 1.2)],
)  # fmt: skip
def test_three_digits_after_a_mark_follow_the_setting_then_the_majority(others, decimal, comma, point):
    assert read(["1,200", "1.200", "-1.200", *others], decimal)["number"][:3].to_list() == [comma, point, -point]


@pytest.mark.parametrize("texts", [["1,200", "7"], ["1,200", "5,4", "5.4"], ["1.200", "5,4", "5.4"]])
def test_no_clear_majority_stops(texts):
    with pytest.raises(EdriskError, match=r"lab_result\.value.*decimal = "):
        read(texts)


def test_a_point_is_decimal_where_no_comma_is():
    assert read(["1.020", "7.350", "12"])["number"].to_list() == [1.02, 7.35, 12]


@pytest.mark.parametrize(
    ("texts", "mark"),
    [(["1.5", "2.5", "3.5", "4.5", "5,5"], "."), (["1.5", "2.5", "5,5"], None), (["＜０，５", "1.234,5"], ","),
     (["1,200", "1.200", "7", "NEG", None], None), ([], None)],
)  # fmt: skip
def test_decimal_mark(texts, mark):
    assert decimal_mark(pl.Series(texts, dtype=pl.String)) == mark


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("0123456789.,<>+-/e HL%℃阴性", max_size=9) | st.text(max_size=9), max_size=60))
def test_every_text_gets_exactly_one_answer(texts):
    table = read(texts, ".")
    assert table["text"].to_list() == list(dict.fromkeys(texts))
    for number, category, reason in table.select("number", "category", "reason").iter_rows():
        assert [number, category, reason].count(None) == 2
        assert number is None or math.isfinite(number)


def test_a_site_can_add_a_spelling(edited):
    rules = ValueRules.load(edited("values.toml", '"neg",', '"neg", "Négatif",'))
    assert rules.read(pl.Series(["NÉGATIF"]), None, "value")["category"].to_list() == ["negative"]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [('"pos",', '"pos", "NEG",', "'neg' is listed under both"), ('"haemoly",', '"",', "spoiled.phrases.0"),
     ('["kilopascal"]', '["torr"]', "units: 'torr' has two meanings"), ("kPa = 7.50062", "kPa = 0", "pressure.kPa")],
)  # fmt: skip
def test_a_faulty_edit_is_named(edited, old, new, named):
    with pytest.raises(EdriskError, match=rf"values\.toml.*{named}"):
        ValueRules.load(edited("values.toml", old, new))

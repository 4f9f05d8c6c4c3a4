import polars as pl
import pytest

from edrisk.safety.bands import by_risk
from edrisk.schemas.profile import ItemName
from edrisk.scoring.reasons import _checked, _measured, top_reasons
from edrisk.scoring.scores import is_extrapolated
from edrisk.settings.config import BandCuts


def test_a_band_begins_at_its_cut():
    risks = pl.DataFrame({"risk": [0.01, 0.05, 0.19, 0.2, 0.9, None]})
    bands = risks.select(by_risk(pl.col("risk"), BandCuts(moderate=0.05, high=0.2, very_high=0.5))).to_series()
    assert bands.to_list() == ["low", "moderate", "moderate", "high", "very_high", None]


@pytest.mark.parametrize(
    ("landmarks", "expected"),
    [
        (["2h"], [True, False, False, True, True]),
        (["30m", "6h", "departure"], [False, False, False, False, False]),
        (["departure"], [True, True, True, True, False]),
    ],
)
def test_moments_unlike_any_landmark_are_extrapolated(landmarks, expected):
    rows = pl.DataFrame({"hours_since_arrival": [0.5, 1, 4, 5, 2], "has_departed": [False] * 4 + [True]})
    assert rows.select(is_extrapolated(landmarks)).to_series().to_list() == expected


@pytest.mark.parametrize(
    ("course", "bound", "words"),
    [
        ([2.0, 6.1], None, "Lactate 6.1 mmol/L, rising"),
        ([9.0, 6.1], None, "Lactate 6.1 mmol/L, falling"),
        ([6.0, 6.1], None, "Lactate 6.1 mmol/L"),
        ([2.0, 12.0, 2.1], None, "Lactate 2.1 mmol/L (range 2 to 12)"),
        ([15.0], ">", "Lactate >15 mmol/L"),
        ([35_123.0], None, "Lactate 35123 mmol/L"),
    ],
)
def test_a_value_in_words(course, bound, words):
    value = {"first": course[0], "number": course[-1], "lowest": min(course), "highest": max(course), "bound": bound}
    assert _measured("lactate", ItemName(name="Lactate", unit="mmol/L"), value | {"category": None}) == words


def test_an_earlier_number_does_not_hide_a_result_in_words():
    value = dict.fromkeys(("first", "number", "lowest", "highest"), 5.0) | {"bound": None, "category": "positive"}
    words = _measured("troponin t", ItemName(name="Troponin T", unit="ng/L"), value)
    assert words == "Troponin T 5 ng/L; also reported: positive"


def test_only_what_raised_the_risk_is_a_reason():
    subjects = ["baseline", "age", "item:lactate", "sex", "item:sodium"]
    described = pl.DataFrame(
        {"snapshot": 0, "subject": subjects, "description": subjects, "contribution": [3.0, 0.2, 1, -2, 0.001]}
    )
    assert top_reasons(described).rows() == [(0, "item:lactate", "age", None)]


@pytest.mark.parametrize(
    ("count", "words"), [(1, "Lactate checked once, 0.5 h earlier"), (7, "Lactate checked 7 times, last 0.5 h earlier")]
)
def test_how_often_an_item_was_checked(count, words):
    assert _checked(ItemName(name="Lactate", unit="mmol/L"), {"count": float(count), "hours_since": 0.5}) == words

import polars as pl
import pytest

from edrisk.safety.bands import by_risk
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

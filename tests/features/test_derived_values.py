"""NEWS2 against the Royal College of Physicians' chart."""

import numpy as np
import polars as pl
import pytest

from edrisk.features.derived_values import derived_values, news2_points
from edrisk.features.trends import TrendFeatures
from edrisk.schemas.frames import SnapshotRows, SnapshotValues, polars_schema
from edrisk.snapshots.frames import Snapshots

CHART = {
    "respiratory rate": {
        8: 3, 8.4: 3, 9: 1, 11: 1, 11.5: 0, 12: 0, 20: 0, 20.4: 0, 21: 2, 24: 2, 25: 3, "unmeasurable": 3,
    },
    "oxygen saturation": {91: 3, 91.4: 3, 92: 2, 93: 2, 94: 1, 95: 1, 95.4: 1, 96: 0, "unmeasurable": 3},
    "systolic pressure": {90: 3, 90.007: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 219.4: 0, 220: 3},
    "heart rate": {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3},
    "temperature": {35: 3, 35.04: 3, 35.05: 1, 36: 1, 36.1: 0, 38: 0, 38.04: 0, 38.1: 1, 39: 1, 39.1: 2, "too high": 2},
}  # fmt: skip
WELL = [("heart rate", 70), ("respiratory rate", 16), ("systolic pressure", 120)]


def snapshots_of(*charts):
    """A chart lists (item, number or category), and optionally how many hours ago that was."""
    rows = [{"snapshot": n, "site": "main", "visit_id": f"V{n}", "age": 60.0} for n in range(len(charts))]
    values = [
        {
            "snapshot": n,
            "item": item,
            "category" if isinstance(value, str) else "number": value,
            "hours_since": sum(ago),
        }
        for n, chart in enumerate(charts)
        for item, value, *ago in chart
    ]
    return Snapshots(
        pl.DataFrame(rows, schema=polars_schema(SnapshotRows)),
        pl.DataFrame(values, schema=polars_schema(SnapshotValues)),
        Snapshots.of_rows(pl.DataFrame()).terms,
    )


@pytest.mark.parametrize("item", CHART)
def test_band_edges(item):
    points = news2_points(snapshots_of(*([(item, value)] for value in CHART[item])))
    assert dict(zip(CHART[item], points[item], strict=True)) == CHART[item]


@pytest.mark.parametrize(
    ("chart", "points"),
    [
        ([("consciousness", "alert and oriented")], 0),
        ([("consciousness", "a&ox4")], 0),
        ([("consciousness", "神志清楚")], 0),
        ([("consciousness", "confused")], 3),
        ([("consciousness", "see flowsheet")], np.nan),
        ([("consciousness", "see flowsheet", 1), ("gcs", 9, 2)], 3),
        ([("consciousness", "alert", 1), ("gcs", 9, 2)], 0),
        ([("consciousness", "alert", 2), ("gcs", 14, 1)], 3),
        ([("consciousness", "voice", 1), ("gcs", 15, 1)], 3),
    ],
)
def test_consciousness(chart, points):
    np.testing.assert_equal(news2_points(snapshots_of(chart))["consciousness"], [points])


@pytest.mark.parametrize(
    ("chart", "points"),
    [
        ([("supplemental oxygen", "none (room air)")], 0),
        ([("supplemental oxygen", "r/a")], 0),
        ([("supplemental oxygen", 21)], 0),
        ([("supplemental oxygen", 2)], 2),
        ([("supplemental oxygen", "other")], np.nan),
        ([("oxygen device", "nasal cannula")], 2),
        ([("oxygen flow", 15)], 2),
        ([("oxygen flow", 0)], 0),
        ([("fio2", 0.21)], 0),
        ([("fio2", 0.24)], 2),
        ([("supplemental oxygen", "room air", 2), ("oxygen flow", 15, 1)], 2),
        ([("supplemental oxygen", "room air", 1), ("oxygen flow", 15, 2)], 0),
        ([("oxygen device", "ventilator", 1), ("oxygen flow", 0, 1)], 2),
    ],
)
def test_oxygen(chart, points):
    np.testing.assert_equal(news2_points(snapshots_of(chart))["supplemental oxygen"], [points])


def test_a_stored_models_news2_keeps_its_arithmetic():
    derived = derived_values(
        snapshots_of(
            [*WELL, ("consciousness", "a&ox4"), ("supplemental oxygen", "r/a"), ("temperature", 38.04)],
            [*WELL, ("oxygen flow", 15)],
        )
    )
    assert (list(derived["news2"]), list(derived["news2_points"])) == ([6, 0], [0, 2])


def test_a_new_fit_takes_only_the_charts_news2():
    subjects = TrendFeatures().fit(snapshots_of(*[WELL] * 20)).features_["subject"]
    assert [subject for subject in subjects if "news2" in subject] == ["derived:news2_points"]

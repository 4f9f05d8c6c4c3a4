"""Values that clinicians derive at the bedside from the last vital signs and labs."""

import numpy as np
import polars as pl

from edrisk.snapshots.frames import Snapshots

# Royal College of Physicians, NEWS2 (2017), saturation scale 1: each band's inclusive upper limit, and the points.
_NEWS2_BANDS = {
    "respiratory rate": ([8, 11, 20, 24], [3, 1, 0, 2, 3]),
    "oxygen saturation": ([91, 93, 95], [3, 2, 1, 0]),
    "systolic pressure": ([90, 100, 110, 219], [3, 2, 1, 0, 3]),
    "heart rate": ([40, 50, 90, 110, 130], [3, 1, 0, 1, 2, 3]),
    "temperature": ([35, 36, 38, 39], [3, 1, 0, 1, 2]),
}
_ROOM_AIR = 0.215

DERIVED_NAMES = {
    "news2": "NEWS2 points",
    "shock_index": "Shock index",
    "age_shock_index": "Age × shock index",
    "pulse_pressure": "Pulse pressure",
    "rox": "Saturation per breath",
    "pf_ratio": "PaO2/FiO2",
    "urea_creatinine": "Urea/creatinine",
    "urea_albumin": "Urea/albumin",
    "crp_albumin": "CRP/albumin",
    "neutrophil_lymphocyte": "Neutrophils/lymphocytes",
    "anion_gap": "Anion gap",
}


class _Last:
    def __init__(self, snapshots: Snapshots) -> None:
        self._values = snapshots.values
        self._items, self._snapshots = self._values["item"], self._values["snapshot"].to_numpy()
        self._numbers = self._values["number"].to_numpy()
        self._size = len(snapshots)

    def __call__(self, item: str, value: pl.Expr | None = None) -> np.ndarray:
        rows, column = np.flatnonzero((self._items == item).to_numpy()), np.full(self._size, np.nan)
        found = self._numbers[rows] if value is None else self._values[rows].select(value.cast(pl.Float64)).to_series()
        column[self._snapshots[rows]] = found
        return column


def news2_points(snapshots: Snapshots) -> dict[str, np.ndarray]:
    """Points per NEWS2 input; NaN where it was not recorded. GCS stands in for AVPU, and FiO2 for oxygen."""
    last = _Last(snapshots)

    def points(values: np.ndarray, limits: list[float] | list[int], scale: list[int]) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, np.take(scale, np.searchsorted(limits, values)))

    word = pl.col("category")
    is_on_oxygen = pl.coalesce(pl.col("number") > 0, ~word.is_in(["no", "negative", "room air", "air", "ra"]))
    return {item: points(last(item), *bands) for item, bands in _NEWS2_BANDS.items()} | {
        "consciousness": np.fmax(
            3 * last("consciousness", ~word.is_in(["alert", "a"])), points(last("gcs"), [14], [3, 0])
        ),
        "supplemental oxygen": np.fmax(
            2 * last("supplemental oxygen", is_on_oxygen), points(last("fio2"), [_ROOM_AIR], [0, 2])
        ),
    }


def news2(snapshots: Snapshots) -> np.ndarray:
    """The sum over the inputs that were recorded; NaN where fewer than three were."""
    points = np.column_stack(list(news2_points(snapshots).values()))
    return np.where((~np.isnan(points)).sum(axis=1) >= 3, np.nansum(points, axis=1), np.nan)


def derived_values(snapshots: Snapshots) -> dict[str, np.ndarray]:
    """An array per key of DERIVED_NAMES; NaN where an input was not measured."""
    last = _Last(snapshots)

    def ratio(upper: str, lower: str) -> np.ndarray:
        divisor = last(lower)
        return last(upper) / np.where(divisor > 0, divisor, np.nan)

    shock_index = ratio("heart rate", "systolic pressure")
    return {
        "news2": news2(snapshots),
        "shock_index": shock_index,
        "age_shock_index": shock_index * snapshots.rows["age"].to_numpy(),
        "pulse_pressure": last("systolic pressure") - last("diastolic pressure"),
        "rox": ratio("oxygen saturation", "respiratory rate"),
        "pf_ratio": ratio("pao2", "fio2"),
        "urea_creatinine": 1000 * ratio("urea", "creatinine"),
        "urea_albumin": ratio("urea", "albumin"),
        "crp_albumin": ratio("crp", "albumin"),
        "neutrophil_lymphocyte": ratio("neutrophils", "lymphocytes"),
        "anion_gap": last("sodium") - last("chloride") - last("bicarbonate"),
    }

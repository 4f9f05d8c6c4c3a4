"""Values that clinicians derive at the bedside from the last vital signs and labs."""

from collections.abc import Callable

import numpy as np
import polars as pl

from edrisk.snapshots.frames import Snapshots
from edrisk.values.consciousness import consciousness_level
from edrisk.values.oxygen import is_on_oxygen
from edrisk.values.results import TOO_HIGH, TOO_LOW, UNMEASURABLE

# Royal College of Physicians, NEWS2 (2017), saturation scale 1: each band's inclusive upper limit, and the points.
_NEWS2_BANDS = {
    "respiratory rate": ([8, 11, 20, 24], [3, 1, 0, 2, 3]),
    "oxygen saturation": ([91, 93, 95], [3, 2, 1, 0]),
    "systolic pressure": ([90, 100, 110, 219], [3, 2, 1, 0, 3]),
    "heart rate": ([40, 50, 90, 110, 130], [3, 1, 0, 1, 2, 3]),
    "temperature": ([35, 36, 38, 39], [3, 1, 0, 1, 2]),
}
_ROOM_AIR = 0.215
OFF_THE_CHART = {UNMEASURABLE: -np.inf, TOO_LOW: -np.inf, TOO_HIGH: np.inf}
_NUMBER, _WORD = pl.col("number"), pl.col("category")

# Only models that were stored with this value are given it.
RETIRED = "news2"

DERIVED_NAMES = {
    "news2_points": "NEWS2 points",
    RETIRED: "NEWS2 points",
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


class _LastValues:
    """Looks up an item's last result as an array with a cell per snapshot, NaN where there is none."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._values = snapshots.values
        self._snapshots = self._values["snapshot"].to_numpy()
        by_item = self._values.select("item").with_row_index().group_by("item").agg("index")
        self._rows = dict(zip(by_item["item"], by_item["index"], strict=True))
        self._numbers = self._values["number"].to_numpy()
        self._size = len(snapshots)

    def __call__(self, item: str, value: pl.Expr | None = None) -> np.ndarray:
        column = np.full(self._size, np.nan)
        if item not in self._rows:
            return column
        rows = self._rows[item].to_numpy()
        found = self._numbers[rows] if value is None else self._values[rows].select(value.cast(pl.Float64)).to_series()
        column[self._snapshots[rows]] = found
        return column

    def words(self, item: str, meaning: Callable[[pl.Expr], pl.Expr]) -> np.ndarray:
        """The item's last category as a number. `meaning` is worked out once per distinct category."""
        words = self._values["category"].gather(self._rows.get(item, [])).drop_nulls().unique().to_frame()
        if words.is_empty():
            return np.full(self._size, np.nan)
        meant = words.select(meaning(_WORD).cast(pl.Float64)).to_series()
        return self(item, _WORD.replace_strict(words["category"], meant, default=None, return_dtype=pl.Float64))

    def newest(self, points: dict[str, np.ndarray]) -> np.ndarray:
        """The points of the item that was recorded last among those that have any, and the most where that is a tie."""
        scores = np.column_stack(list(points.values()))
        hours = np.column_stack([self(item, pl.col("hours_since")) for item in points])
        hours[np.isnan(scores)] = np.inf
        return np.fmax.reduce(np.where(hours == hours.min(axis=1, keepdims=True), scores, np.nan), axis=1)


def _points(values: np.ndarray, limits: list[float] | list[int], scale: list[int]) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, np.take(scale, np.searchsorted(limits, values)))


def _total(points: list[np.ndarray]) -> np.ndarray:
    columns = np.column_stack(points)
    return np.where((~np.isnan(columns)).sum(axis=1) >= 3, np.nansum(columns, axis=1), np.nan)


def news2_points(snapshots: Snapshots) -> dict[str, np.ndarray]:
    """Points per NEWS2 input; NaN where it was not recorded, or only in unknown words.

    GCS stands in for ACVPU, and a device, flow or FiO2 for oxygen. A finding scores as the chart's end.
    """
    return snapshots.once(news2_points, lambda: _news2_points(snapshots))


def _news2_points(snapshots: Snapshots) -> dict[str, np.ndarray]:
    last = _LastValues(snapshots)

    def charted(item: str) -> np.ndarray:
        # The chart has whole numbers, and tenths of a degree. The first rounding undoes single precision.
        number = _NUMBER.cast(pl.Float64).round(4).round(int(item == "temperature"), "half_away_from_zero")
        return last(item, pl.coalesce(_WORD.replace_strict(OFF_THE_CHART, default=None), number))

    def given(item: str) -> np.ndarray:
        # A number here is a flow, or a concentration as a fraction or a percentage.
        is_air = (_NUMBER == 0) | _NUMBER.is_between(0.205, _ROOM_AIR) | _NUMBER.is_between(20.5, 21)
        return np.fmax(last(item, ~is_air), last.words(item, is_on_oxygen))

    def above(item: str, air: float) -> np.ndarray:
        # Cleaning ends "room air" under these items when a later number comes.
        words = last.words(item, is_on_oxygen)
        return np.where(np.isnan(words), last(item, _NUMBER.gt(air)), words)

    is_impaired = {
        "consciousness": last.words("consciousness", lambda word: consciousness_level(word) != "alert"),
        "gcs": last("gcs", _NUMBER < 15),
    }
    has_oxygen = {item: given(item) for item in ("supplemental oxygen", "oxygen device")} | {
        "oxygen flow": above("oxygen flow", 0),
        "fio2": above("fio2", _ROOM_AIR),
    }
    return {item: _points(charted(item), *bands) for item, bands in _NEWS2_BANDS.items()} | {
        "consciousness": 3 * last.newest(is_impaired),
        "supplemental oxygen": 2 * last.newest(has_oxygen),
    }


def news2(snapshots: Snapshots) -> np.ndarray:
    """The sum over the inputs that were recorded; NaN where fewer than three were."""
    return _total(list(news2_points(snapshots).values()))


def _retired_news2(last: _LastValues) -> np.ndarray:
    """Departs from the chart, as by scoring unknown words. Stored models were fitted to it, so it must not change."""
    has_oxygen = pl.coalesce(_NUMBER > 0, ~_WORD.is_in(["no", "negative", "room air", "air", "ra"]))
    return _total(
        [
            *(_points(last(item), *bands) for item, bands in _NEWS2_BANDS.items()),
            np.fmax(3 * last("consciousness", ~_WORD.is_in(["alert", "a"])), _points(last("gcs"), [14], [3, 0])),
            np.fmax(2 * last("supplemental oxygen", has_oxygen), _points(last("fio2"), [_ROOM_AIR], [0, 2])),
        ]
    )


def derived_values(snapshots: Snapshots) -> dict[str, np.ndarray]:
    """An array per key of DERIVED_NAMES; NaN where an input was not measured."""
    return snapshots.once(derived_values, lambda: _derived_values(snapshots))


def _derived_values(snapshots: Snapshots) -> dict[str, np.ndarray]:
    last = _LastValues(snapshots)

    def ratio(upper: str, lower: str) -> np.ndarray:
        divisor = last(lower)
        return last(upper) / np.where(divisor > 0, divisor, np.nan)

    shock_index = ratio("heart rate", "systolic pressure")
    return {
        "news2_points": news2(snapshots),
        RETIRED: _retired_news2(last),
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

"""Measurements taken in panels, which serves lab tests, vitals and cardiac studies alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from edrisk.synthetic import scales
from edrisk.synthetic.arrivals import HOUR
from edrisk.synthetic.cohort import Cohort

_FLAGGED_SHARE = 0.02
_HAEMOLYSED_SHARE = 0.008
_SPOILED_BY_HAEMOLYSIS = {"Potassium", "Aspartate aminotransferase", "Lactate dehydrogenase", "Phosphate"}


@dataclass(frozen=True)
class Rounds:
    """Every time that one panel was taken."""

    panel: dict[str, Any]
    visit: np.ndarray
    minute: np.ndarray


def schedule(cohort: Cohort, panels: pl.DataFrame, rng: np.random.Generator) -> list[Rounds]:
    """When each panel is taken. Sicker patients get more, those of their failing organ above all, and sooner."""
    workup = 0.55 * cohort.severity + 0.83 * rng.standard_normal(len(cohort))
    rounds = []
    for panel in panels.iter_rows(named=True):
        need = 0.7 * workup + 0.4 * cohort.organ(panel["organ"]) + 0.5 * rng.standard_normal(len(cohort))
        visit = np.flatnonzero(need > ndtri(1 - panel["share"]) * need.std())
        minute = np.ceil(panel["first_minute"] * rng.lognormal(0, 0.45, len(visit)))
        if panel["repeat_hours"]:
            interval = panel["repeat_hours"] * HOUR * np.exp(-0.45 * cohort.severity[visit].clip(-2, 2.5))
            visit, minute = _repeat(visit, minute, interval, cohort.care[visit], rng)
        if panel["is_taken_in_rescue"]:
            rescued = np.flatnonzero(cohort.rescue < cohort.care)
            visit = np.append(visit, rescued)
            minute = np.append(minute, cohort.rescue[rescued] + rng.integers(5, 25, len(rescued)))
        in_care = minute < cohort.care[visit]
        rounds.append(Rounds(panel, visit[in_care], minute[in_care]))
    return rounds


def _repeat(
    visit: np.ndarray, first: np.ndarray, interval: np.ndarray, care: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    counts = (care // interval).astype(np.int64) + 2
    row = np.repeat(np.arange(len(visit)), counts)
    repeat = np.arange(len(row)) - (counts.cumsum() - counts)[row]
    return visit[row], (first[row] + interval[row] * (repeat + (repeat > 0) * rng.uniform(-0.3, 0.3, len(row)))).round()


def measure(
    cohort: Cohort, rounds: list[Rounds], items: pl.DataFrame, times: pl.Series, rng: np.random.Generator
) -> pl.DataFrame:
    """Rows of `round`, `item`, `value` and `unit`, in the order of `times`; rounds without a time are left out.

    `round` counts through all of `rounds`, as `times` does. Values are laid out as integers and become text last,
    which spares sorting tens of millions of strings.
    """
    items = items.with_row_index("number")
    members = [items.filter(panel=taken.panel["panel"]) for taken in rounds]
    counts = [len(taken.visit) for taken in rounds]
    order = pl.DataFrame({"time": times}).with_row_index().sort("time", "index", nulls_last=True)["index"].to_numpy()
    sizes = np.repeat([len(panel_items) for panel_items in members], counts)[order]
    starts = np.empty(len(order), np.int64)
    starts[order] = sizes.cumsum() - sizes

    codes = np.empty(sizes.sum(), np.uint32)
    for taken, panel_items, start in zip(rounds, members, np.split(starts, np.cumsum(counts)[:-1]), strict=True):
        for position, item_codes in enumerate(_codes(cohort, taken, panel_items, rng)):
            codes[start + position] = item_codes

    known = len(times) - times.null_count()
    codes = codes[: sizes[:known].sum()]
    values = pl.Series([text for item in items.iter_rows(named=True) for text in scales.wording(item)])
    number = codes // scales.WORDING_LENGTH
    return pl.DataFrame(
        {
            "round": np.repeat(order[:known], sizes[:known]),
            "item": items["item"].gather(number),
            "value": values.gather(codes),
            "unit": items["unit"].gather(number),
        }
    )


def _codes(cohort: Cohort, taken: Rounds, items: pl.DataFrame, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each item, its values' places in all the items' wordings laid end to end."""
    size, steadiness = len(taken.visit), taken.panel["steadiness"]
    severity = cohort.severity[taken.visit] + cohort.drift(taken.visit, taken.minute)
    patients, patient = np.unique(cohort.patient[taken.visit], return_inverse=True)
    is_lab = "specimen" in taken.panel
    is_flagged = rng.random(size) < _FLAGGED_SHARE * is_lab
    is_haemolysed = rng.random(size) < _HAEMOLYSED_SHARE * (taken.panel.get("specimen") == "blood")
    for item in items.iter_rows(named=True):
        pairs = (part.split(":") for part in (item["organs"] or "").split())
        loadings = {name: float(loading) for name, loading in pairs}
        own = np.sqrt(steadiness) * rng.standard_normal(len(patients))[patient]
        own += np.sqrt(1 - steadiness) * rng.standard_normal(size)
        deviation = np.sqrt(1 - sum(loading**2 for loading in loadings.values())) * own
        for name, loading in loadings.items():
            weight, organ = cohort.organs[name]
            deviation += loading * (weight * severity + organ[taken.visit])
        is_spoiled = is_haemolysed & (item["item"] in _SPOILED_BY_HAEMOLYSIS)
        yield item["number"] * scales.WORDING_LENGTH + scales.place_in_wording(deviation, is_flagged, is_spoiled)

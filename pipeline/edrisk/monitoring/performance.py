"""Observed against predicted risk, AUROC and each band's yield, with intervals from resampling patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from edrisk.core.small_counts import merge_overlapping
from edrisk.evaluation.metrics import Estimate, intervals, ratios
from edrisk.schemas.frames import BANDS

# Below this many patients with an event, or without one, no figure is judged.
FEWEST_EVENTS = 20
NO_BAND = "none"
# A risk without a band would have been low, had more been known.
RISING_BANDS = (BANDS[0], NO_BAND, *BANDS[1:])
PERSON = pl.coalesce("p" + pl.col("patient_id"), "v" + pl.col("visit_id"))


class Count(NamedTuple):
    """A number of alerts or events, and of the patients who had them."""

    n: int
    n_patients: int

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Count":
        """Of rows with a `patient_id` and a `visit_id`."""
        return cls(len(rows), rows.select(PERSON.n_unique()).item())


@dataclass(frozen=True)
class Yield:
    """A group of scores' patients and mean predicted risk, with the share of the scores that an event followed."""

    n_patients: int
    # The patients with an event after one of their scores.
    n_cases: int
    predicted: float
    observed: Estimate
    # Observed over predicted.
    ratio: Estimate


@dataclass(frozen=True)
class Performance:
    """How a group of scores came true, overall and in each band."""

    overall: Yield
    # From low to high. Bands that are too small to show stand together.
    bands: dict[tuple[str, ...], Yield]
    # None on too few events.
    auroc: Estimate | None


def patient_numbers(outcomes: pl.DataFrame) -> np.ndarray:
    """For each row, a number that stands for its patient."""
    return outcomes.select(PERSON.rank("dense")).to_series().to_numpy()


def yield_of(outcomes: pl.DataFrame) -> Yield:
    """The yield of some scores, each of which has a known outcome."""
    y, risks = outcomes["has_event"].to_numpy(), outcomes["risk"].to_numpy()
    patients = patient_numbers(outcomes)
    observed, ratio = ratios([(y, np.ones(len(y))), (y, risks)], patients)
    return Yield(len(np.unique(patients)), len(np.unique(patients[y])), float(risks.mean()), observed, ratio)


def merged_yields(outcomes: pl.DataFrame, group: pl.Expr, names: Sequence[str]) -> dict[tuple[str, ...], Yield]:
    """The yield of each of `names` that `group` takes, with neighbours merged until none has a small count."""
    rows = outcomes.with_columns(group=group, person=PERSON)
    person = pl.col("person")

    def among(some: Sequence[str]) -> pl.DataFrame:
        return rows.filter(pl.col("group").is_in(some))

    def people(some: Sequence[str]) -> tuple[int, ...]:
        return among(some).select(person.n_unique(), cases=person.filter("has_event").n_unique()).row(0)

    merged = merge_overlapping([name for name in names if name in rows["group"]], people, ordered=True)
    return {row.names: yield_of(among(row.names)) for row in merged}


def auroc_of(outcomes: pl.DataFrame) -> Estimate | None:
    """The AUROC of known outcomes; None where under FEWEST_EVENTS patients have an event, or have none."""
    y, patients = outcomes["has_event"].to_numpy(), patient_numbers(outcomes)
    if min(len(set(patients[y])), len(set(patients[~y]))) < FEWEST_EVENTS:
        return None
    return intervals(y, outcomes["risk"].to_numpy(), patients)["auroc"]


def by_status(outcomes: pl.DataFrame) -> dict[str, Performance]:
    """The performance of known outcomes for each status. Patients still present come first."""

    def of(rows: pl.DataFrame) -> Performance:
        bands = merged_yields(rows, pl.col("risk_band").fill_null(NO_BAND), RISING_BANDS)
        return Performance(yield_of(rows), bands, auroc_of(rows))

    groups = outcomes.partition_by("status", as_dict=True)
    return {status: of(groups[status,]) for (status,) in sorted(groups, reverse=True)}

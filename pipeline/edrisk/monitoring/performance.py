"""Observed against predicted risk, AUROC and each band's yield, with intervals from resampling patients."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edrisk.evaluation.metrics import Estimate, intervals, ratios
from edrisk.schemas.frames import BANDS

# Below this many patients with an event, or without one, no figure is judged.
FEWEST_EVENTS = 20
NO_BAND = "none"


@dataclass(frozen=True)
class Yield:
    """A group of scores' events and mean predicted risk, with the event rate that was observed."""

    n_scores: int
    n_events: int
    predicted: float
    observed: Estimate
    # Observed over predicted.
    ratio: Estimate


@dataclass(frozen=True)
class Performance:
    """How a group of scores came true, overall and in each band."""

    overall: Yield
    bands: dict[str, Yield]
    # None on too few events.
    auroc: Estimate | None


def _patients(outcomes: pl.DataFrame) -> np.ndarray:
    key = pl.coalesce("p" + pl.col("patient_id"), "v" + pl.col("visit_id"))
    return outcomes.select(key.rank("dense")).to_series().to_numpy()


def yield_of(outcomes: pl.DataFrame) -> Yield:
    """The yield of some scores, each of which has a known outcome."""
    y, risks = outcomes["has_event"].to_numpy(), outcomes["risk"].to_numpy()
    observed, ratio = ratios([(y, np.ones(len(y))), (y, risks)], _patients(outcomes))
    return Yield(len(y), int(y.sum()), float(risks.mean()), observed, ratio)


def auroc_of(outcomes: pl.DataFrame) -> Estimate | None:
    """The AUROC of known outcomes; None where under FEWEST_EVENTS patients have an event, or have none."""
    y, patients = outcomes["has_event"].to_numpy(), _patients(outcomes)
    if min(len(set(patients[y])), len(set(patients[~y]))) < FEWEST_EVENTS:
        return None
    return intervals(y, outcomes["risk"].to_numpy(), patients)["auroc"]


def by_status(outcomes: pl.DataFrame) -> dict[str, Performance]:
    """The performance of known outcomes for each status. Patients still present come first."""

    def of(rows: pl.DataFrame) -> Performance:
        banded = rows.with_columns(pl.col("risk_band").fill_null(NO_BAND)).partition_by("risk_band", as_dict=True)
        bands = {band: yield_of(banded[band,]) for band in (*reversed(BANDS), NO_BAND) if (band,) in banded}
        return Performance(yield_of(rows), bands, auroc_of(rows))

    groups = outcomes.partition_by("status", as_dict=True)
    return {status: of(groups[status,]) for (status,) in sorted(groups, reverse=True)}

"""What an evaluation leaves: the aggregates that the report is written from, and the held-out scores behind them."""

import json
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import to_json

from edrisk.core.storage import write_json
from edrisk.safety import bands
from edrisk.settings.config import BandCuts
from edrisk.workspace.run import Run


def write_aggregates(path: Path, content: dict[str, Any]) -> None:
    """As plain JSON: an estimate becomes [value, low, high], and NaN becomes null."""
    write_json(path, json.loads(to_json(content, inf_nan_mode="null", fallback=lambda number: number.item())))


def held_out_scores(run: Run, version: str, scored: pl.DataFrame, cuts: BandCuts, *more: str) -> pl.DataFrame:
    """Snapshot rows with a `risk` as rows of TestScores, with `more` of their columns."""
    return scored.select(
        *("site", "visit_id", "patient_id", "landmark", "risk", "has_event", "event_at", *more),
        run_id=pl.lit(run.id),
        model_version=pl.lit(version),
        scored_at="moment",
        risk_band=bands.by_risk(pl.col("risk"), bands.in_force(cuts, run.settings.bands)),
    )

"""A visit's rows as words, half an hour apart: "high low departed:high+K". ~ marks a backfill, and - no run."""

from datetime import UTC, datetime, timedelta

import polars as pl

START, STEP, SETTLE = datetime(2026, 3, 1, tzinfo=UTC), timedelta(minutes=30), timedelta(hours=1)
# The cut of `high` is 0.2, so `near` is below it, but not clearly.
RISKS = {"low": (0.01, "low"), "edge": (0.15, "moderate"), "near": (0.16, "moderate"), "high": (0.3, "high")}
RISKS |= {"very": (0.6, "very_high"), "doubtful": (0.01, None)}
STATUSES = {"event": "event_recorded", "gone": "gone", "unscored": "unscored"}
SCHEMA = {"risk": pl.Float64, "risk_band": pl.String, "red_flag": pl.String, "data_warning": pl.String}


def scores(course: str, visit_id: str = "v") -> pl.DataFrame:
    rows = []
    for step, word in enumerate(course.split()):
        level, *flags = word.removeprefix("~").removeprefix("departed:").split("+")
        risk, band = RISKS.get(level, (None, None))
        readings = [flag.partition("=") for flag in flags]
        if level != "-":
            rows.append(
                {
                    "visit_id": visit_id,
                    "as_of": START + step * STEP,
                    "status": "departed" if "departed:" in word else STATUSES.get(level, "in_department"),
                    "risk": risk,
                    "risk_band": "high" if flags and band != "very_high" else band,
                    "red_flag": "; ".join(f"{item} {number or step} mmol/L" for item, _, number in readings) or None,
                    "data_warning": "In doubt" if level in ("doubtful", "unscored") else None,
                    "high_cut": 0.2,
                    "may_notify": not word.startswith("~"),
                }
            )
    return pl.DataFrame(rows, schema_overrides=SCHEMA)

"""Turns published tables into the rows that `safety.episodes` judges."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.safety.episodes import GONE, IS_HIGH
from edrisk.safety.flag_subjects import flag_subjects
from edrisk.safety.red_flags import RedFlags
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import read_card

Table = tuple[datetime, pl.DataFrame]

_UNUSED = ("site", "scored_at", "model", "fuzzy_level", "is_extrapolated", "data_through")
_PUBLISHED = {
    name: kind
    for name, kind in polars_schema(RiskScores).items()
    if name not in _UNUSED and (name == "risk_band" or not name.startswith(("risk_", "n_")))
}
# `place` is the visit's among those of its table. `settle` is kept, so that a new setting does not recut the past.
SCHEMA = pl.Schema(
    _PUBLISHED
    | {
        "place": pl.UInt32(),
        "high_cut": pl.Float64(),
        "flags": pl.List(pl.String),
        "settle": pl.Duration("us"),
        "may_notify": pl.Boolean(),
    }
)


def of_tables(
    workspace: Workspace, tables: Sequence[Table], followed: pl.DataFrame, settle: timedelta, may_notify: pl.Expr
) -> pl.DataFrame:
    """The tables' rows of the visits that are at `high` in one of them or have rows in `followed`, which come before.

    A visit that a table no longer lists gets a row there with the status `gone`.
    """
    listed = pl.concat(
        (table.select(name for name in _PUBLISHED if name in table.columns) for _, table in tables), how="diagonal"
    ).match_to_schema(_PUBLISHED, missing_columns="insert")
    steps = pl.DataFrame(
        [(step, as_of, len(table)) for step, (as_of, table) in enumerate(tables, 1)],
        {"step": pl.Int64, "as_of": SCHEMA["as_of"], "n_rows": pl.Int64},
        orient="row",
    )
    visits = pl.concat([followed["visit_id"], listed.filter(IS_HIGH)["visit_id"]])
    listed = (
        listed.with_columns(step=steps["step"].to_numpy().repeat(steps["n_rows"].to_numpy()))
        .with_columns(place=pl.col("visit_id").rank("ordinal").over("step"))
        .filter(pl.col("visit_id").is_in(visits.implode()))
    )
    before = followed.unique("visit_id", keep="last").filter(pl.col("status") != GONE)
    seen = pl.concat([before.select("visit_id", step=pl.lit(0, pl.Int64)), listed["visit_id", "step"]])
    gone = (
        seen.with_columns(pl.col("step") + 1)
        .join(seen, on=["visit_id", "step"], how="anti")
        .join(steps["step", "as_of"], on="step")
        .with_columns(status=pl.lit(GONE))
    )
    rows = pl.concat([listed, gone], how="diagonal").sort("step", "visit_id")
    cuts = {version: _high_cut(workspace, version) for version in listed["model_version"].unique()}
    red_flags = _red_flags(workspace) if rows["red_flag"].count() else None
    return rows.with_columns(
        high_cut=pl.col("model_version").replace_strict(cuts, default=None, return_dtype=pl.Float64),
        flags=flag_subjects(rows["red_flag"], red_flags),
        settle=pl.lit(settle, SCHEMA["settle"]),
        may_notify=((pl.col("run_kind") == "live") & may_notify).fill_null(False),
    ).select(SCHEMA.names())


def ids(rows: pl.DataFrame, purpose: str) -> list[str]:
    """An id for each row. It is made of the run and the row's place there, so no visit id can be tried against it."""
    return [
        hashlib.sha256(f"{purpose} {run_id} {place}".encode()).hexdigest()[:24]
        for run_id, place in rows["run_id", "place"].rows()
    ]


def _high_cut(workspace: Workspace, version: str) -> float | None:
    """Without its model's card, no risk is clearly below `high`."""
    with suppress(EdriskError, OSError):
        return _stored_cut(workspace, version)
    return None


@lru_cache(maxsize=64)
def _stored_cut(workspace: Workspace, version: str) -> float:
    return read_card(workspace, version).bands.high


def _red_flags(workspace: Workspace) -> RedFlags:
    edits = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(workspace.rules.glob("*.toml")))
    return _red_flags_in_force(workspace, edits)


@lru_cache(maxsize=4)
def _red_flags_in_force(workspace: Workspace, _edits: object) -> RedFlags:
    # The run has told of a rule file that is half edited.
    with suppress(EdriskError), TemporaryDirectory() as folder:
        workspace.copy_rules(Path(folder))
        return RedFlags.load(Path(folder))
    return RedFlags.load(resources.RULES)

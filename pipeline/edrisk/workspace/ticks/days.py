"""The few rows of each visit's day that `daily_summary` needs, so that it does not read a year of ticks."""

from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from edrisk.schemas.frames import TickDays, polars_schema
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import shared_files

_SCHEMA = polars_schema(TickDays)


def folder(workspace: Workspace) -> Path:
    """Where they lie, in a file per site and local date."""
    return workspace.ticks / "days"


def enter(run: Run, table: pl.DataFrame) -> None:
    """Take in a published tick's rows. Doing so twice changes nothing. Hold the site's publishing lock."""
    (site,) = run.plan.sites
    day = run.plan.as_of.astimezone(ZoneInfo(run.settings.timezone_of(site))).date()
    path = folder(run.workspace) / f"{site}.{day}.parquet"
    new = table.with_columns(day=day).select(_SCHEMA.names())
    rows = pl.concat([shared_files.read_or_begin(path, _SCHEMA), new])
    highest = rows.sort("risk").with_columns(is_flagged=pl.col("red_flag").is_not_null())
    highest = highest.unique(["visit_id", "risk_band", "is_flagged"], keep="last").drop("is_flagged")
    last = rows.sort("as_of").unique("visit_id", keep="last")
    shared_files.write(run, pl.concat([highest, last]).unique().sort("visit_id", "as_of"), path)

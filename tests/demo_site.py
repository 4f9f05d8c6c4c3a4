"""The small synthetic site that end-to-end tests share."""

from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import polars as pl

from edrisk.commands.init import create
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete
from edrisk.schemas.stage_order import NIGHT
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
LAST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)
TRAINED_AT = LAST_NIGHT - timedelta(days=32)


@cache
def synthetic_tables():
    return warehouse.generate(2_400, seed=0, until=LAST_NIGHT.replace(tzinfo=None), days=100)


def create_workspace(root, tables):
    workspace = Workspace(root)
    create(workspace, "warehouse", "UTC", extra="is_synthetic = true\n")
    warehouse.write(tables, workspace.root / "warehouse")
    return workspace


def run_night(workspace, as_of=LAST_NIGHT, site="main"):
    """Run a night in this process, and return what it published."""
    complete(NIGHT, begin_night(workspace, site, as_of))
    return pl.read_parquet(workspace.published(site)[as_of])

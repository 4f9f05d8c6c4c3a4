"""The analysts' views, in risk.duckdb or in any other connection."""

import glob
from pathlib import Path

from duckdb import DuckDBPyConnection

from edrisk import engine
from edrisk.resources import read_sql
from edrisk.storage import atomically
from edrisk.workspace import Workspace


def create_views(db: DuckDBPyConnection, workspace: Workspace) -> bool:
    """Return whether there was anything to view: DuckDB cannot define a view of no files."""
    if not any(workspace.risk_scores.glob("*/*.parquet")):
        return False
    # DuckDB resolves relative paths against the reader's folder, not the catalog's.
    root = engine.literal(glob.escape(str(workspace.root)))
    db.execute(f"CREATE MACRO in_workspace(path) AS {root} || '/' || path")
    db.execute(read_sql("views/scores"))
    return True


def write_catalog(workspace: Workspace, target: Path) -> None:
    """Build a new file and rename it, so that a connection to the old one blocks nothing."""
    with atomically(target) as draft, engine.connect(draft) as db:
        create_views(db, workspace)

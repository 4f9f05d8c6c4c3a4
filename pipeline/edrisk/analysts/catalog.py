"""The analysts' views, in risk.duckdb or in any other connection."""

import glob
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.core.storage import atomically
from edrisk.runtime import engine
from edrisk.schemas.alerts import SHOWN, Alerts, RunPatients
from edrisk.schemas.frames import (
    Contributions,
    Frame,
    ModelScores,
    ReplayedScores,
    SnapshotRows,
    TestScores,
    TickDays,
    TickLines,
    polars_schema,
)
from edrisk.schemas.views import VIEWS, DatedRiskScores, Events, Outcomes
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace

_FILES: dict[str, tuple[str, type[Frame]]] = {
    "risk_scores": ("risk/risk_scores/*/*.parquet", DatedRiskScores),
    "tick_scores": ("risk/ticks/*/*.parquet", DatedRiskScores),
    "tick_lines": ("ticks/log/*.parquet", TickLines),
    "tick_days": ("ticks/days/*.parquet", TickDays),
    "model_scores": (f"runs/*/{artifacts.MODEL_SCORES.name}", ModelScores),
    "shadow_scores": (f"runs/*/{artifacts.SHADOW_SCORES.name}", ModelScores),
    "contributions": (f"runs/*/{artifacts.CONTRIBUTIONS.name}", Contributions),
    "snapshots": (f"runs/*/{artifacts.SNAPSHOTS.name}/rows.parquet", SnapshotRows),
    "events": ("events/*.parquet", Events),
    "test_scores": (f"runs/*/{artifacts.TEST_SCORES.name}", TestScores),
    "replayed_scores": (f"runs/*/{artifacts.REPLAYED_SCORES.name}", ReplayedScores),
    "outcomes": ("monitoring/*/outcomes/*.parquet", Outcomes),
}
_EPISODES = "alerts/*/episodes/*.parquet"
# DuckDB guesses one row for files that it has not opened, and would then read every night's into memory for a join.
# Told that they are large, it reads them last, and only those that the join needs.
_ROWS = {"contributions": 10**10, "snapshots": 10**8, "tick_scores": 10**8}
# DuckDB's own reading of `name=value` folders would also take columns from the folders above the workspace.
# A filter on this date skips files only if it is made inside the union, where no files give the one column `empty`.
_SCORE_DATE = "right(parse_dirpath(COLUMNS('^(filename|empty)$')::VARCHAR), 10)::DATE"
# Many BI drivers embed this release, which opens no later format.
_STORAGE_VERSION = "v1.4.0"
_REOPEN = "The workspace has a kind of file that this catalog has not seen. Open risk.duckdb again."


def create_views(db: DuckDBPyConnection, workspace: Workspace, *, is_stored: bool = False) -> None:
    """Define every view on the connection. They look for their files at each query, so that none goes stale.

    Views that are stored also work in DuckDB 1.4.
    """
    root = workspace.root if is_stored else None
    # Defining a view opens its files, so they are defined over a path that has none.
    _point_at(db, Path(os.devnull))
    db.execute("CREATE SCHEMA files")
    for name, (pattern, schema) in _FILES.items():
        _view_files(db, name, pattern, schema, root)
    _view_alert_files(db, workspace, root)
    for name in ("runs", "scores", "evaluation"):
        db.execute(read_sql(f"views/{name}"))
    _point_at(db, workspace.root)


def _point_at(db: DuckDBPyConnection, root: Path) -> None:
    # DuckDB resolves relative paths against the reader's folder, not the catalog's.
    db.execute(f"CREATE OR REPLACE MACRO in_workspace(path) AS {engine.literal(glob.escape(str(root)))} || '/' || path")


def _view_alert_files(db: DuckDBPyConnection, workspace: Workspace, root: Path | None) -> None:
    """These end with the columns that the sites show."""
    shown = workspace.settings().shown_columns
    stored = [SHOWN + name for name in shown]
    renamed = "".join(f', {SHOWN}{name} AS "{name}"' for name in shown)
    _view_files(db, "stored_alerts", _EPISODES, Alerts, root, stored)
    db.execute(
        f"CREATE VIEW files.alerts AS SELECT {', '.join(polars_schema(Alerts))}{renamed} FROM files.stored_alerts"
    )
    shape = _shape(db, RunPatients, stored)
    structure = json.dumps({"patients": [dict(zip(shape.columns, map(str, shape.types), strict=True))]})
    # A damaged file must not take the current risks down with it.
    db.execute(
        f"""CREATE VIEW files.patients AS SELECT {", ".join(polars_schema(RunPatients))}{renamed} FROM (
            SELECT unnest(from_json(content, '{structure}').patients, max_depth := 2)
            FROM (SELECT try(decode(content)) AS content FROM read_blob(in_workspace('alerts/*/patients.json')))
            WHERE json_valid(content)
        )"""
    )


def _shape(db: DuckDBPyConnection, schema: type[Frame], texts: Sequence[str]) -> duckdb.DuckDBPyRelation:
    return db.from_arrow(pl.DataFrame(schema=polars_schema(schema) | dict.fromkeys(texts, pl.String())).to_arrow())


def _view_files(
    db: DuckDBPyConnection, name: str, pattern: str, schema: type[Frame], root: Path | None, texts: Sequence[str] = ()
) -> None:
    """The union with no rows gives the view its columns while there is no file. `texts` are further columns.

    With the workspace's `root`, the view also holds a query for DuckDB 1, and the reader's release chooses.
    """
    shape = _shape(db, schema, texts)
    nulls = ", ".join(f"NULL::{kind} AS {column}" for column, kind in zip(shape.columns, shape.types, strict=True))
    # Told the columns, DuckDB does not open the oldest file for them, which may be damaged.
    stored = ", ".join(
        f"'{column}': {{name: '{column}', type: '{kind}', default_value: NULL}}"
        for column, kind in zip(shape.columns, shape.types, strict=True)
        if column != "score_date"
    )
    size = f", explicit_cardinality = {_ROWS[name]}" if name in _ROWS else ""
    derived = f", {_SCORE_DATE} AS score_date" if "score_date" in shape.columns else ""
    files, no_row = f"in_workspace('{pattern}')", f"SELECT {nulls}, '' AS filename"

    def select(options: str) -> str:
        return f"""SELECT {", ".join(shape.columns)}, filename FROM (
            {no_row} WHERE false
            UNION ALL BY NAME
            SELECT *{derived} FROM read_parquet(
                {files}, {options}filename = true, hive_partitioning = false, schema = MAP {{{stored}}}{size}
            )
        )"""

    query = select("allow_empty = true, ")
    if root:
        # DuckDB 1 refuses a pattern without files. Rather than hide the first of them, the view then fails.
        waiting = f"{no_row} FROM glob({files}) WHERE CASE WHEN file <> '' THEN error('{_REOPEN}') END"
        older = select("") if any(root.glob(pattern)) else waiting
        choice = f"CASE WHEN version() LIKE 'v1.%' THEN {engine.literal(older)} ELSE {engine.literal(query)} END"
        query = f"FROM query({choice})"
    db.execute(f"CREATE VIEW files.{name} AS {query}")


def write_catalog(workspace: Workspace, target: Path) -> None:
    """Write a DuckDB file of the views. It is built anew and renamed, so a connection to the old one blocks nothing."""
    # The workspace may be on the network, where DuckDB should not write.
    with TemporaryDirectory() as scratch, atomically(target) as draft:
        built = Path(scratch, "risk.duckdb")
        with engine.connect() as db:
            db.execute(f"ATTACH {engine.literal(built)} AS risk (STORAGE_VERSION '{_STORAGE_VERSION}'); USE risk")
            db.begin()
            create_views(db, workspace, is_stored=True)
            db.commit()
            db.execute("CHECKPOINT risk")
        shutil.copyfile(built, draft)
    # Left by someone who wrote to the old file. DuckDB would replay it onto the new one.
    target.with_name(f"{target.name}.wal").unlink(missing_ok=True)


def has_episodes(workspace: Workspace) -> bool:
    """Whether any alert is stored. DuckDB 1 needs a new catalog as soon as this changes."""
    return any(workspace.root.glob(_EPISODES))


def is_catalog(path: Path) -> bool:
    """Whether the file holds our views and nobody's work."""
    try:
        with engine.connect() as db:
            db.execute(f"ATTACH {engine.literal(path)} AS found (TYPE duckdb, READ_ONLY)")
            macros = db.sql("SELECT function_name FROM duckdb_functions() WHERE database_name = 'found'").fetchall()
            tables = db.sql("SELECT table_name FROM duckdb_tables() WHERE database_name = 'found'").fetchall()
            views = db.sql(
                "SELECT view_name FROM duckdb_views() WHERE database_name = 'found' AND schema_name <> 'files'"
            )
            return macros == [("in_workspace",)] and not tables and all(name in VIEWS for (name,) in views.fetchall())
    except duckdb.Error:
        return False

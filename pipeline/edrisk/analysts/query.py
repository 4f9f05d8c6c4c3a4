"""Runs an analyst's query where it can read the published tables and change nothing."""

import duckdb
import polars as pl

from edrisk import engine
from edrisk.analysts.catalog import create_views
from edrisk.errors import EdriskError
from edrisk.workspace import Workspace


def query(workspace: Workspace, text: str) -> pl.DataFrame:
    timezone = workspace.settings().timezone
    with engine.connect() as db:
        has_views = create_views(db, workspace)
        db.execute("SET TimeZone = ?", [timezone])
        db.execute("SET allowed_directories = ?", [[str(workspace.risk_scores), str(workspace.runs)]])
        db.execute("SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true")
        try:
            statements = db.extract_statements(text)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EdriskError("edrisk sql runs one SELECT statement, and never changes the workspace.")
            return db.sql(text).pl()
        except duckdb.Error as error:
            if not has_views and isinstance(error, duckdb.CatalogException):
                raise EdriskError("No risks have been published yet. Run `edrisk run` first.") from None
            raise EdriskError(f"The query failed. {error}") from None

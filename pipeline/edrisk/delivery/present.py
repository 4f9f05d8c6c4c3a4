"""What the views say of the present, as a database is to store it."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import duckdb
import polars as pl

from edrisk.analysts.catalog import create_views
from edrisk.core.errors import EdriskError
from edrisk.delivery.tables import KEYS
from edrisk.runtime import engine
from edrisk.workspace import alerts
from edrisk.workspace.folder import Workspace

_TRIES = 3


@dataclass(frozen=True)
class Present:
    """The columns of each delivered view, and the rows of the two small ones."""

    workspace: Workspace
    shapes: dict[str, pl.Schema]
    sites: list[str]
    site_status: pl.DataFrame
    current_risks: pl.DataFrame

    def alerts(self, site: str, after: int) -> pl.DataFrame:
        """The site's alerts whose revision is above `after`, in its order."""
        return alerts.changed(self.workspace, site, after)

    def reached(self, site: str) -> datetime | None:
        """The as-of of the site's current risks, if it has published any."""
        # The status follows a tick's rows by a moment.
        both = pl.concat(rows.select("site", "as_of") for rows in (self.site_status, self.current_risks))
        return both.filter(site=site).select(pl.max("as_of")).item()


@lru_cache(maxsize=1)
def _views(workspace: Workspace, _shown: tuple[str, ...]) -> tuple[duckdb.DuckDBPyConnection, dict[str, pl.Schema]]:
    """A database of the views, and their columns. Defining them takes longer than the rest of a tick's delivery."""
    db = engine.connect()
    # It would fill up with files that the next tick replaces.
    db.execute("SET GLOBAL enable_external_file_cache = false")
    create_views(db, workspace)
    return db, {view: db.sql(f"FROM {view} LIMIT 0").pl().schema for view in KEYS}


def read_present(workspace: Workspace) -> Present:
    """Read the views. `age_hours` is null, because a stored age would go on reading as fresh."""
    settings = workspace.settings()
    try:
        views, shapes = _views(workspace, tuple(settings.shown_columns))
        with engine.connect_again(views) as db:
            # A run may end between the two queries.
            for _ in range(_TRIES):
                current, status = (
                    db.sql(f"SELECT * REPLACE (NULL::DOUBLE AS age_hours) FROM {view}").pl()
                    for view in ("current_risks", "site_status")
                )
                if current.join(status, ["site", "as_of", "last_run_id"], how="anti", nulls_equal=True).is_empty():
                    break
    except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IOException):
        raise EdriskError('A published file cannot be read. `edrisk sql "FROM current_risks"` says which.') from None
    return Present(workspace, shapes, sorted({*status["site"], *settings.sources}), status, current)

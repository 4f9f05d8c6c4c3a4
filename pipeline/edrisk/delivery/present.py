"""What the views say of the present, as a database is to store it."""

from dataclasses import dataclass
from datetime import datetime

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

    def has_reached(self, site: str, as_of: datetime) -> bool:
        """Whether the site's current risks are of this as-of or a later one."""
        # The status follows a tick's rows by a moment.
        return any(
            len(rows.filter(pl.col("as_of") >= as_of, site=site)) for rows in (self.site_status, self.current_risks)
        )


def read_present(workspace: Workspace) -> Present:
    """Read the views. `age_hours` is null, because a stored age would go on reading as fresh."""
    try:
        with engine.connect() as db:
            create_views(db, workspace)
            shapes = {view: db.sql(f"FROM {view} LIMIT 0").pl().schema for view in KEYS}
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
    return Present(workspace, shapes, sorted({*status["site"], *workspace.settings().sources}), status, current)

"""What is usual at a site."""

from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from edrisk.engine import scalar


def site_profile(db: DuckDBPyConnection, as_of: datetime) -> dict[str, Any]:
    return {"visits": scalar(db, "SELECT count(*) FROM visits")}

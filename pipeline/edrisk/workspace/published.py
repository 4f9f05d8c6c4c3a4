"""Reads the risks that stand published, whichever files hold them."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from edrisk.core import damage
from edrisk.workspace.folder import Workspace


def tables(
    workspace: Workspace, site: str, after: datetime | None = None, through: datetime | None = None
) -> Iterator[tuple[datetime, pl.DataFrame]]:
    """Each as-of in (after, through] with its rows of `risk_scores`, oldest first. A damaged file is a warning."""
    for as_of, path in sorted(workspace.published(site).items()):
        if (after is None or as_of > after) and (through is None or as_of <= through):
            table = None
            with damage.tolerated():
                table = damage.read_parquet(path)
            if table is not None:
                yield as_of, table

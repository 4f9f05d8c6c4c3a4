"""The published nights that tonight is held against."""

import logging
from pathlib import Path

import polars as pl

from edrisk.run import Run

log = logging.getLogger("edrisk")


def earlier_nights(run: Run, site: str, most: int) -> list[Path]:
    """The latest, oldest first. A damaged one must not cost every night after it."""
    return list(filter(_is_readable, run.workspace.published_before(site, run.plan.as_of, most).values()))


def _is_readable(path: Path) -> bool:
    try:
        pl.read_parquet_metadata(path)
    except (OSError, pl.exceptions.PolarsError):
        log.warning("%s cannot be read. Restore it from a backup, or run that night again.", path)
        return False
    return True

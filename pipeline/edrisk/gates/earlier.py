"""The published nights that tonight is held against."""

import logging
from pathlib import Path

import polars as pl

from edrisk.run import Run

log = logging.getLogger("edrisk")


def earlier_nights(run: Run, site: str, most: int) -> list[Path]:
    """The latest, oldest first. A damaged one must not cost every night after it."""
    earlier = [path for moment, path in sorted(run.workspace.published(site).items()) if moment < run.plan.as_of]
    return list(filter(_is_readable, earlier[-most:]))


def _is_readable(path: Path) -> bool:
    try:
        pl.read_parquet_metadata(path)
    except (OSError, pl.exceptions.PolarsError):
        log.warning("%s cannot be read. Restore it from a backup, or run that night again.", path)
        return False
    return True

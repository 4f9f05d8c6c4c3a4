"""The files that ticks add to. Their writers hold the site's publishing lock."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.core.storage import FORMAT_VERSION, atomically
from edrisk.workspace.run import Run

log = logging.getLogger("edrisk")
DAY = timedelta(days=1)


def of_the_day(folder: Path, site: str, as_of: datetime) -> Path:
    """The site's file for the as-of's date in UTC."""
    return folder / f"{site}.{as_of.astimezone(UTC).date()}.parquet"


@contextmanager
def set_aside_if_damaged(path: Path) -> Iterator[None]:
    """Leave the block if it finds the file damaged, and rename that, since it would fail every later tick."""
    try:
        yield
    except DamagedFile:
        kept = path.rename(path.with_suffix(f".{secrets.token_hex(2)}.damaged"))
        log.warning("%s is damaged. It is kept as %s, and the ticks go on without it.", path, kept.name)


def read_or_begin(path: Path, schema: pl.Schema) -> pl.DataFrame:
    """The file's rows so far, which are none if it is missing or damaged."""
    if path.exists():
        with set_aside_if_damaged(path):
            if (rows := damage.read_parquet(path)).schema != schema:
                raise DamagedFile.at(path)
            return rows
    return schema.to_frame()


def write(run: Run, rows: pl.DataFrame, path: Path, **metadata: str) -> None:
    """Put the rows in place of the file."""
    with atomically(path, scratch=run.folder) as draft:
        rows.write_parquet(draft, metadata={"format_version": str(FORMAT_VERSION), **metadata})

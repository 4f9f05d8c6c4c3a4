"""Reads what earlier runs left. Any of it may be damaged, and none of it may cost tonight's risks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from edrisk.core import redaction
from edrisk.core.errors import DamagedFile, EdriskError

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("edrisk")


def read_parquet(path: Path, columns: list[str] | None = None) -> "pl.DataFrame":
    """Read a stored Parquet file, or raise DamagedFile.

    Arrow reads it, because Polars can panic or abort on bytes that were changed.
    """
    # Here, because whatever lists models imports this module, and most of that needs no table.
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table = file.read(columns, use_threads=False)
        table.validate(full=True)
        if any(getattr(kind, "tz", None) not in (None, "UTC") for kind in table.schema.types):
            raise ValueError("edrisk stores times in UTC.")
        return pl.DataFrame(table.select(columns) if columns else table)
    except FileNotFoundError:
        raise DamagedFile.at(path, "is missing") from None
    except (OSError, ValueError, KeyError, pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DamagedFile.at(path) from None


@contextmanager
def tolerated(run_id: str | None = None) -> Iterator[None]:
    """Leave the block with a warning if it cannot read a file. A run, if named, is told of each file once."""
    try:
        yield
    except (EdriskError, OSError) as error:
        if run_id:
            _warn_once(run_id, redaction.describe(error))
        else:
            log.warning("%s", redaction.describe(error))


@lru_cache(maxsize=256)
def _warn_once(_run_id: str, message: str) -> None:
    log.warning("%s The run goes on without it.", message)


def require_present(path: Path) -> None:
    """Raise DamagedFile unless this file of a model exists."""
    if not path.is_file():
        raise damaged(path, "is missing")


def damaged(path: Path, fault: str = "is damaged") -> DamagedFile:
    """The error for a model's damaged file, with the remedy that suits a model."""
    return DamagedFile.at(
        path, fault, "Restore it from a backup, or put another model in service with `edrisk models`."
    )

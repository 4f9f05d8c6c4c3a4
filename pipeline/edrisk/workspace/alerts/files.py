"""The files of one site's alerts. Each is replaced whole, and none grows past a month's rows."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.core.storage import FORMAT_VERSION, FormatVersion, atomically
from edrisk.schemas.alerts import SHOWN

_MONTH = "%Y-%m"
_HEADER = "edrisk"


class Header(BaseModel):
    """What a file's footer says of it."""

    format_version: FormatVersion = FORMAT_VERSION


class _MonthHeader(Header):
    highest: int


H = TypeVar("H", bound=Header)


def read_header(path: Path, shape: type[H]) -> H:
    """Raises DamagedFile, also if the file is missing."""
    try:
        return shape.model_validate_json((pq.read_metadata(path).metadata or {})[_HEADER.encode()])
    except (OSError, KeyError, ValueError, pa.ArrowException):
        raise DamagedFile.at(path) from None


def read(path: Path, schema: pl.Schema) -> pl.DataFrame:
    """The rows, with the schema's columns and any that the site shows. Raises DamagedFile."""
    rows = damage.read_parquet(path)
    if {name: kind for name, kind in rows.schema.items() if not name.startswith(SHOWN)} != dict(schema):
        raise DamagedFile.at(path)
    return rows


def write(path: Path, rows: pl.DataFrame, header: Header) -> None:
    """Replace the file. The draft's name does not end in .parquet, so the views never meet it."""
    with atomically(path) as draft:
        rows.write_parquet(draft, metadata={_HEADER: header.model_dump_json()})


def month_of(moment: datetime) -> str:
    """The name of the file that holds a moment."""
    return moment.astimezone(UTC).strftime(_MONTH)


@dataclass(frozen=True)
class Months:
    """A table in a file per month of its column `time`. Its column `number` rises with every row that is written."""

    folder: Path
    schema: pl.Schema
    time: str
    number: str

    def paths(self, first: datetime | None = None, last: datetime | None = None) -> list[Path]:
        """The files that hold this span, in order."""
        earliest, latest = month_of(first) if first else "", month_of(last) if last else "~"
        return [path for path in sorted(self.folder.glob("[!.]*.parquet")) if earliest <= path.stem <= latest]

    def read(self, paths: list[Path]) -> pl.DataFrame:
        """These files' rows. Raises DamagedFile."""
        return pl.concat([self.schema.to_frame(), *(read(path, self.schema) for path in paths)], how="diagonal")

    def after(self, number: int) -> pl.DataFrame:
        """The rows with a higher number, in its order. Of the other files, only the footers are read."""
        paths = [path for path in self.paths() if read_header(path, _MonthHeader).highest > number]
        return self.read(paths).filter(pl.col(self.number) > number).sort(self.number)

    def write(self, rows: pl.DataFrame, months: set[str]) -> None:
        """Replace these months' files with their share of the rows."""
        for month in sorted(months):
            own = rows.filter(pl.col(self.time).dt.strftime(_MONTH) == month)
            write(
                self.folder / f"{month}.parquet", own, _MonthHeader(highest=own[self.number].to_numpy().max(initial=0))
            )

    def remove(self, is_old: pl.Expr, last: datetime) -> int:
        """Delete these rows from the months up to `last`, and any file that this empties. Returns how many."""
        n_removed = 0
        for path in self.paths(last=last):
            rows = self.read([path])
            kept = rows.filter(~is_old)
            n_removed += len(rows) - len(kept)
            if kept.is_empty():
                path.unlink()
            elif len(kept) < len(rows):
                self.write(kept, {path.stem})
        return n_removed

    def empty_the_damaged(self) -> set[str]:
        """Replace each file that cannot be read with an empty one, and return their months."""
        months = set()
        for path in self.paths():
            try:
                read_header(path, _MonthHeader)
                read(path, self.schema)
            except DamagedFile:
                months.add(path.stem)
        self.write(self.schema.to_frame(), months)
        return months

    def beginning(self) -> datetime | None:
        """The time of the first row or, if the first month's rows are lost, that month's start."""
        if not (paths := self.paths()):
            return None
        start = datetime.strptime(paths[0].stem, _MONTH).replace(tzinfo=UTC)
        return self.read(paths[:1]).select(pl.min(self.time)).item() or start

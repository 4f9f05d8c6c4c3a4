"""A set of snapshots, as three frames."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from edrisk.schemas.frames import SnapshotRows, SnapshotTerms, SnapshotValues, conform, polars_schema

PATIENT = pl.coalesce("p" + pl.col("patient_id"), "v" + pl.col("visit_id")).alias("patient")
# A training's sets are larger, and have no memory to spare.
_MOST_REMEMBERED = 5_000
BATCH_ROWS = 10_000

T = TypeVar("T")


class SnapshotFiles(NamedTuple):
    """The files of a stored set of snapshots."""

    rows: Path
    values: Path
    terms: Path


@dataclass(frozen=True)
class Snapshots:
    """Frames of SnapshotRows, SnapshotValues and SnapshotTerms. In all three, `snapshot` is a position in `rows`."""

    rows: pl.DataFrame
    values: pl.DataFrame
    terms: pl.DataFrame
    _remembered: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _locks: dict[Hashable, RLock] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of_rows(cls, rows: pl.DataFrame) -> Self:
        """Snapshots without values or terms, which is enough to count, split and sample them."""
        return cls(rows, *(pl.DataFrame(schema=polars_schema(shape)) for shape in (SnapshotValues, SnapshotTerms)))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labels(self) -> np.ndarray:
        """`has_event` as 0 or 1 for each snapshot. A night's snapshots have none."""
        return self.rows["has_event"].to_numpy().astype(np.int8)

    @cached_property
    def patients(self) -> np.ndarray:
        """A number per patient. Equal ids at two sites count as one person, which is the safe side for a split."""
        return self.rows.select(PATIENT.rank("dense")).to_series().to_numpy()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, which must depend only on these snapshots and `key`. A set of a night's size remembers it.

        Callers share the result, and must not change it.
        """
        if len(self) > _MOST_REMEMBERED:
            return make()
        # A second thread waits for the first, and does not do the same work beside it.
        with self._locks.setdefault(key, RLock()):
            if key not in self._remembered:
                self._remembered[key] = make()
        return self._remembered[key]

    def with_patients(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A frame that has `snapshot`, with the number of each one's `patient`."""
        return frame.with_columns(patient=self.patients[frame["snapshot"].to_numpy()])

    def take(self, positions: np.ndarray) -> Self:
        """The snapshots at these distinct positions, or where a mask is true."""
        positions = np.arange(len(self))[positions]
        if np.array_equal(positions, np.arange(len(self))):
            return self
        renumbered = np.full(len(self), -1)
        renumbered[positions] = np.arange(len(positions))

        def follow(frame: pl.DataFrame) -> pl.DataFrame:
            moved = renumbered[frame["snapshot"].to_numpy()]
            is_taken = moved >= 0
            return frame.filter(is_taken).with_columns(snapshot=moved[is_taken])

        return type(self)(follow(self.rows[positions]), follow(self.values), follow(self.terms))

    def batches(self) -> Iterator[Self]:
        """The snapshots in order, `BATCH_ROWS` at a time and each batch numbered from 0. There is always one."""
        for start in range(0, max(len(self), 1), BATCH_ROWS):
            yield self.take(np.arange(start, min(start + BATCH_ROWS, len(self))))

    def latest(self) -> Self:
        """Each visit's last snapshot, for what is counted per visit rather than per landmark."""
        last = self.rows.sort("moment", "landmark").unique(["site", "visit_id"], keep="last")
        return self.take(np.sort(last["snapshot"].to_numpy()))

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        """One or more sets end to end, with their snapshots numbered anew."""
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        return cls(
            *(
                pl.concat(
                    getattr(part, name).with_columns(pl.col("snapshot") + start)
                    for part, start in zip(parts, starts, strict=False)
                )
                for name in SnapshotFiles._fields
            )
        )

    @staticmethod
    def files(folder: Path) -> SnapshotFiles:
        """Where `save` puts each frame."""
        return SnapshotFiles(*(folder / f"{name}.parquet" for name in SnapshotFiles._fields))

    def save(self, folder: Path) -> None:
        """Write the three frames into the folder. Raises TypeError if one breaks its schema."""
        folder.mkdir(parents=True, exist_ok=True)
        files = self.files(folder)
        conform(self.rows, SnapshotRows).write_parquet(files.rows)
        conform(self.values, SnapshotValues).write_parquet(files.values)
        conform(self.terms, SnapshotTerms).write_parquet(files.terms)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The snapshots that `save` wrote into the folder."""
        return cls(*(pl.read_parquet(path, glob=False) for path in cls.files(folder)))

"""Snapshots at each landmark, from the same cleaned rows: in DuckDB for edrisk, in Parquet for the peers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection
from polars.testing import assert_frame_equal

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding, race
from benchmarks.speed.peers import courses, last_values
from edrisk.snapshots import build
from edrisk.workspace import artifacts

# Sorting all values at once would take several times their memory.
COMPARED_AT_ONCE = 50_000


def measure(bench: Bench) -> Iterator[Finding]:
    run = cohorts.synthetic(bench, bench.size(120_000, 400)).landmarked(bench.scratch, "check")
    folder = bench.scratch / "clean tables"
    folder.mkdir()
    with artifacts.STAGED.connect(run, "main") as db:
        for name in ("moments", "visits", "events", "measurements", "terms"):
            db.table(name).to_parquet(str(folder / f"{name}.parquet"))
        yield from contests(bench, db, folder)


def contests(bench: Bench, db: DuckDBPyConnection, folder: Path) -> Iterator[Finding]:
    rows, files = build.rows_at_moments(db, "main"), (folder / "moments.parquet", folder / "measurements.parquet")
    size = f"{len(db.table('measurements')):,} results in {len(rows):,} snapshots"
    peers = {"pandas": (10, last_values.in_pandas), "lazy Polars": (1, last_values.in_polars)}
    for peer, (target, work) in peers.items():
        done = race(
            bench,
            lambda: pl.concat(build.values_in_batches(db, rows, "snapshot, item, number")),
            lambda work=work: work(*files),
        )
        is_same = _digest(done.ours.drop_nulls()) == _digest(pl.DataFrame(done.theirs))
        yield done.finding(f"Last values of {size}", peer, target, {"same values": is_same}, is_same)

    done = race(bench, lambda: build.at_moments(db, "main"), lambda: courses.in_polars(folder))
    their_rows, values, terms = done.theirs
    is_same = (
        _agree(done.ours.rows.drop("site"), their_rows, ["snapshot"])
        and _agree(done.ours.values, values, ["snapshot", "item"])
        and _agree(done.ours.terms, terms, ["snapshot", "kind", "term"])
    )
    work_name = f"Whole snapshots, with each item's course, of {size}"
    yield done.finding(work_name, "lazy Polars", 1.5, {"same values": is_same}, is_same)


def _digest(values: pl.DataFrame) -> int:
    return values.cast({"snapshot": pl.Int64, "item": pl.String, "number": pl.Float32}).hash_rows().sum()


def _agree(ours: pl.DataFrame, theirs: pl.DataFrame, key: Sequence[str]) -> bool:
    """In every cell, to the last digit that a sum in another order keeps."""
    for first in range(0, ours["snapshot"].max() + 1, COMPARED_AT_ONCE):
        is_compared = pl.col("snapshot").is_between(first, first + COMPARED_AT_ONCE - 1)
        parts = (each.filter(is_compared).select(ours.columns).cast(ours.schema).sort(key) for each in (ours, theirs))
        try:
            assert_frame_equal(*parts, rel_tol=1e-6, abs_tol=1e-8)
        except AssertionError:
            return False
    return len(ours) == len(theirs)

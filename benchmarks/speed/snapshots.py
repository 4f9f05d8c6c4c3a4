"""Last values at each landmark, from the same cleaned rows: in DuckDB for edrisk, in Parquet for the peers."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding, timed
from benchmarks.speed.peers import last_values
from edrisk.snapshots import build
from edrisk.workspace import artifacts


def measure(bench: Bench) -> Iterator[Finding]:
    run = cohorts.synthetic(bench, bench.size(120_000, 400)).landmarked(bench.scratch)
    files = bench.scratch / "moments.parquet", bench.scratch / "results.parquet"
    with artifacts.STAGED.connect(run, "main") as db:
        moments = db.sql("SELECT snapshot, visit, moment FROM moments")
        results = db.sql("SELECT visit, item, taken_at, known_at, replaced_at, number FROM measurements")
        for rows, path in zip((moments, results), files, strict=True):
            rows.to_parquet(str(path))
        n_moments, n_results = len(build.rows_at_moments(db, "main")), len(results)
        ours, found = timed(lambda: pl.concat(build.values_in_batches(db, n_moments, "snapshot, item, number")), 2)
        whole, _ = timed(lambda: sum(map(len, build.in_batches(db, "main"))))
    peers = {"pandas": (10, last_values.in_pandas, 1), "lazy Polars": (1, last_values.in_polars, 2)}
    for peer, (target, work, trials) in peers.items():
        seconds, theirs = timed(partial(work, *files), trials)
        is_same = _digest(found.drop_nulls()) == _digest(pl.DataFrame(theirs))
        work_name = f"Last values of {n_results:,} results in {n_moments:,} snapshots, against {peer}"
        times = {"edrisk": ours, peer: seconds}
        yield Finding(work_name, seconds / ours, "× as fast", target, times, {"same values": is_same}, is_same)
        # Training and nights always build these too.
        all_parts = "With edrisk also building each item's course, the terms and the rows"
        yield Finding(all_parts, seconds / whole, "× as fast", seconds={"edrisk": whole})


def _digest(values: pl.DataFrame) -> int:
    return values.cast({"snapshot": pl.Int64, "item": pl.String, "number": pl.Float32}).hash_rows().sum()

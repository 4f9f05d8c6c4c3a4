"""A million visits, from extraction to a promoted model."""

from collections.abc import Iterator

import polars as pl

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding
from benchmarks.speed.training import train


def measure(bench: Bench) -> Iterator[Finding]:
    cohort = cohorts.synthetic(bench, bench.size(1_000_000, 1_500))
    results = pl.scan_parquet(cohort.folder / "lab_result.parquet").select(pl.len()).collect().item()
    usage, quality = train(bench, cohort)
    work = f"edrisk train on {cohort.name} with {results:,} lab results, fitting on a sample"
    yield Finding(work, usage.seconds / 60, "min", 30, quality=quality)
    yield Finding("Its peak memory", usage.peak_gb, "GB", 8)

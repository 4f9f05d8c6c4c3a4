"""The peak memory of a training that is given the least that may be set."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding
from benchmarks.speed.training import train


def measure(bench: Bench) -> Iterator[Finding]:
    cohort = replace(cohorts.synthetic(bench, bench.size(100_000, 1_500)), settings='resources.memory = "2GB"')
    usage, quality = train(bench, cohort)
    work = f"Peak memory of edrisk train on {cohort.name}, with {cohort.settings}"
    yield Finding(work, usage.peak_gb, "GB", 2, {"edrisk": usage.seconds}, quality)

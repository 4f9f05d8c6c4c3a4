"""The contest of `recipe`, against the fastest libraries."""

from collections.abc import Iterator

from benchmarks.speed import cohorts, recipe
from benchmarks.speed.harness import Bench, Finding
from benchmarks.speed.peers import fast

PEER = recipe.Peer("Polars, miceforest, faiss and LightGBM", 2, fast.read, lambda *rows: fast.Recipe().fit(*rows))


def measure(bench: Bench) -> Iterator[Finding]:
    for cohort in (*cohorts.public(bench, "physionet2012"), cohorts.demo(bench)):
        yield recipe.contest(bench, cohort, PEER)

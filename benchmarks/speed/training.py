"""`edrisk train` as a whole process: ten times the visits, and inputs of unusual shapes."""

from collections.abc import Iterator
from dataclasses import replace
from shutil import copytree

import numpy as np
import polars as pl

from benchmarks.speed import cohorts
from benchmarks.speed.harness import EDRISK, Bench, Finding, Usage, process
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card


def train(bench: Bench, cohort: cohorts.Cohort) -> tuple[Usage, dict[str, float]]:
    """It must end with a promoted model."""
    workspace = cohort.workspace(bench.scratch)
    usage = process(EDRISK, "train", "-w", workspace.root, "--as-of", cohorts.UNTIL.isoformat())
    (version,) = promotions.in_service(workspace)
    card = read_card(workspace, version)
    return usage, {"peak GB": usage.peak_gb, "test AUROC": card.test[card.champion]["auroc"]}


def measure(bench: Bench) -> Iterator[Finding]:
    few = cohorts.synthetic(bench, bench.size(5_000, 1_500))
    for cohort in (with_odd_shapes(few), *cohorts.public(bench, "nhamcs")):
        usage, quality = train(bench, cohort)
        yield Finding(f"edrisk train on {cohort.name}", usage.seconds, "s", quality=quality)
    if not bench.is_tiny:
        many = cohorts.synthetic(bench, 50_000)
        (short, _), (long, quality) = train(bench, few), train(bench, many)
        seconds = {few.name: short.seconds, many.name: long.seconds}
        yield Finding(
            "edrisk train with 10× the visits", long.seconds / short.seconds, "× the time", 10, seconds, quality
        )


def with_odd_shapes(cohort: cohorts.Cohort) -> cohorts.Cohort:
    """Each test gains a result under one of 2,000 further names, and one visit is monitored every second."""
    folder = copytree(cohort.folder, cohort.folder.with_name("odd shapes"))
    results, observations = (pl.read_parquet(folder / f"{name}.parquet") for name in ("lab_result", "emg_observation"))
    random, extra = np.random.default_rng(0), results.unique("test_id", keep="first", maintain_order=True)
    extra = extra.with_columns(
        item="Assay " + pl.Series(random.integers(2_000, size=len(extra))).cast(pl.String),
        value=pl.Series(random.normal(50, 10, len(extra)).round(1)).cast(pl.String),
        unit=pl.lit("U/L"),
    )
    monitored = observations.filter(item="Heart rate")[:1].sample(100_000, with_replacement=True)
    monitored = monitored.with_columns(pl.col("observed_at") + pl.duration(seconds=pl.int_range(pl.len())))
    pl.concat([results, extra]).write_parquet(folder / "lab_result.parquet")
    pl.concat([observations, monitored]).write_parquet(folder / "emg_observation.parquet")
    return replace(cohort, folder=folder, name=f"{cohort.name}, with 2,000 more items and 100,000 observations of one")

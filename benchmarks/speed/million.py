"""A million visits, from extraction to a promoted model, and with --unsampled what fitting on a sample costs."""

from collections.abc import Iterator
from dataclasses import replace
from io import StringIO

import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks import hospitals
from benchmarks.speed import cohorts
from benchmarks.speed.harness import EDRISK, Bench, Finding, process
from benchmarks.speed.training import train


def measure(bench: Bench) -> Iterator[Finding]:
    cohort = cohorts.synthetic(bench, bench.size(1_000_000, 1_500))
    if bench.is_unsampled:
        yield against_unsampled(bench, cohort)
        return
    results = pl.scan_parquet(cohort.folder / "lab_result.parquet").select(pl.len()).collect().item()
    usage, quality = train(bench, cohort)
    work = f"edrisk train on {cohort.name} with {results:,} lab results, fitting on a sample"
    yield Finding(work, usage.seconds / 60, "min", 30, quality=quality)
    yield Finding("Its peak memory", usage.peak_gb, "GB", 8)


def against_unsampled(bench: Bench, cohort: cohorts.Cohort) -> Finding:
    """At one landmark, since the values at all moments would take 30 GB.

    There 2 GB holds about the same share of the patients as 8 GB does at all moments. The refit is left out, because
    no score that is compared comes from it.
    """
    seconds, quality, scores = {}, {}, {}
    for name, memory in {"sampled": 2, "unsampled": 9999}.items():
        settings = f'resources.memory = "{memory}GB"\ntraining.refit = false'
        workspace = replace(cohort, landmarks=("2h",), settings=settings).workspace(bench.scratch)
        usage = process(EDRISK, "train", "-w", workspace.root, "--as-of", cohorts.UNTIL.isoformat())
        seconds[name], quality[f"peak GB, {name}"] = usage.seconds, usage.peak_gb
        table = hospitals.edrisk(
            workspace, "sql", "SELECT visit_id, has_event, risk FROM test_scores", "--format", "csv"
        )
        scores[name] = pl.read_csv(StringIO(table), schema_overrides={"visit_id": pl.String})
    shared = scores["sampled"].join(scores["unsampled"], on=["visit_id", "has_event"], suffix="_unsampled")
    quality |= {
        "share of the test period in the sample": len(shared) / len(scores["unsampled"]),
        "its events": shared["has_event"].sum(),
        "AUROC, sampled": roc_auc_score(shared["has_event"], shared["risk"]),
        "AUROC, unsampled": roc_auc_score(shared["has_event"], shared["risk_unsampled"]),
    }
    work = f"edrisk train on a sample of {cohort.name} at one landmark, against all of them"
    return Finding(work, seconds["unsampled"] / seconds["sampled"], "× as fast", None, seconds, quality)

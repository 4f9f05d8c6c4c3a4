"""Each contestant fills a table in which a tenth of the known values are hidden, and is scored on those."""

import warnings
from collections.abc import Iterator

import miceforest
import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import cohen_kappa_score, r2_score

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding, timed
from benchmarks.speed.peers import paper
from edrisk.features.impute import ForestImputer
from edrisk.features.screen import MissingnessScreen

TOLERANCE = 0.005


def measure(bench: Bench) -> Iterator[Finding]:
    for cohort in cohorts.public(bench, "physionet2012"):
        yield from contest(bench, cohort, every=1)
    # The paper's forests would take a quarter of an hour for all of the demo's variables.
    yield from contest(bench, cohorts.demo(bench), every=5)


def contest(bench: Bench, cohort: cohorts.Cohort, every: int) -> Iterator[Finding]:
    """The paper's forests fill `every` nth variable, and their time is scaled up by the known values."""
    snapshots = cohorts.snapshots_of(bench, cohort)
    truth = MissingnessScreen().fit(snapshots).transform(snapshots)
    truth = truth.select(column.alias(f"v{n}") for n, column in enumerate(truth) if column.drop_nulls().n_unique() > 1)
    truth = truth[:, :: bench.size(1, 8)]
    is_hidden = np.random.default_rng(0).random(truth.shape) < 0.1
    table = truth.select(pl.when(pl.Series(~is_hidden[:, n])).then(column) for n, column in enumerate(truth))
    frame, sample = table.to_pandas(), [*_of_kind(table, pl.Float32)[::every], *_of_kind(table, pl.Enum)[::every]]
    frame = frame.apply(lambda column: column.cat.as_unordered() if column.dtype == "category" else column)

    trials, trees = bench.size(bench.trials, 1), bench.size(paper.TREES, 1)
    ours, by_us = timed(lambda: ForestImputer().fit(table).transform(table), trials)
    mice, by_mice = timed(lambda: _miceforest(frame), trials)
    forests, by_forests = timed(lambda: paper.Imputer().fit(frame, sample, trees).transform(frame), trials)
    forests *= frame.count().sum() / frame[sample].count().sum()

    def quality(name: str, completed: pl.DataFrame, variables: list[str]) -> dict[str, float]:
        scores: dict[str, list[float]] = {}
        for variable in variables:
            rows = is_hidden[:, truth.get_column_index(variable)] & truth[variable].is_not_null().to_numpy()
            known, guessed = (each[variable].to_physical().filter(rows).to_numpy() for each in (truth, completed))
            figure, score = ("κ", cohen_kappa_score) if truth[variable].dtype == pl.Enum else ("R²", r2_score)
            if len(set(known)) > 1:
                scores.setdefault(f"median {figure}, {name}", []).append(score(known, guessed))
        return {figure: float(np.median(values)) for figure, values in scores.items()}

    peers = (
        ("the paper's forests", 25, forests, pl.from_pandas(by_forests), sample),
        ("miceforest", 3, mice, pl.from_pandas(by_mice).cast(truth.schema), truth.columns),
    )
    for peer, target, seconds, completed, variables in peers:
        own, theirs = quality("edrisk", by_us, variables), quality(peer, completed, variables)
        is_kept = all(a >= b - TOLERANCE for a, b in zip(own.values(), theirs.values(), strict=True))
        work = f"Imputing {truth.width} variables of {cohort.name}, against {peer}"
        work += f" (timed and scored on {len(variables)}, scaled up)" if len(variables) < truth.width else ""
        yield Finding(work, seconds / ours, "× as fast", target, {"edrisk": ours, peer: seconds}, own | theirs, is_kept)


def _of_kind(table: pl.DataFrame, kind: type[pl.DataType]) -> list[str]:
    return [name for name, dtype in table.schema.items() if dtype == kind]


def _miceforest(frame: pd.DataFrame) -> pd.DataFrame:
    """One pass, with the models' own predictions: its default of mean matching adds noise on purpose."""
    with warnings.catch_warnings(action="ignore"):
        kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
        kernel.mice(1)
        return kernel.complete_data()

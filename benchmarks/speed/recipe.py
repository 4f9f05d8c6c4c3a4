"""From source files to lr and gbm at every ratio, and rf. The latest quarter of the visits is held out."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding, race
from benchmarks.speed.peers import paper
from edrisk.core import resources
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior_rules import load_prior
from edrisk.settings.config import Training
from edrisk.synthetic import catalogue
from edrisk.training import fit

MODELS = ("lr", "gbm", "rf")


class Peer(NamedTuple):
    """`read` is as `paper.read`. `fit` takes its early rows, and gives what has `scores`."""

    name: str
    target: float
    read: Callable[..., tuple]
    fit: Callable[..., object]


def measure(bench: Bench) -> Iterator[Finding]:
    trees = bench.size(paper.TREES, 1)
    peer = Peer(
        "pandas, scikit-learn and imbalanced-learn", 15, paper.read, lambda *rows: paper.Recipe().fit(*rows, trees)
    )
    for cohort in (*cohorts.public(bench, "physionet2012"), cohorts.demo(bench)):
        yield contest(bench, cohort, peer)


def contest(bench: Bench, cohort: cohorts.Cohort, peer: Peer) -> Finding:
    arrivals = pl.read_parquet(cohort.folder / "emg_visit.parquet").sort("arrived_at")["visit_id"]
    late = arrivals.tail(len(arrivals) // 4)
    events = catalogue.read("records").filter(pl.col("driver").is_in(["rescue", "death"]))["spellings"]

    def edrisk() -> tuple[dict, Inputs]:
        snapshots, settings, evaluator = (
            cohort.snapshots(bench.scratch),
            Training(),
            FuzzyEvaluator.load(resources.RULES),
        )
        is_held = snapshots.rows["visit_id"].is_in(late.implode()).to_numpy()
        inputs = fit.fit_inputs(snapshots.take(~is_held), settings, evaluator, load_prior(resources.RULES))
        samples = fit.undersample(inputs.matrix, inputs.snapshots.labels, settings.ratios, settings.seed)
        held = Inputs.of(snapshots.take(is_held), inputs.recipe, evaluator)
        return fit.fit_candidates(inputs, samples, MODELS, settings.seed), held

    def theirs() -> tuple:
        table, terms, y = peer.read(cohort.folder, *cohort.landmarks, cohort.horizon, "|".join(events).split("|"))
        is_early = ~table.index.isin(late)
        early = table[is_early], terms[is_early], y[is_early].to_numpy(int)
        return peer.fit(*early), table, terms

    done = race(bench, edrisk, theirs)
    (models, held), (recipe, table, terms) = done.ours, done.theirs
    visits, y = held.snapshots.rows["visit_id"].to_list(), held.snapshots.labels
    own = _aurocs(y, {candidate: model.decision_function(held) for candidate, model in models.items()})
    other = _aurocs(y, recipe.scores(table.loc[visits], terms.loc[visits]))
    quality = {
        f"AUROC of {name}, {who}": each[name] for name in MODELS for who, each in (("edrisk", own), ("peer", other))
    }
    is_kept = all(own[name] >= other[name] for name in MODELS)
    return done.finding(f"The paper's recipe on {cohort.name}", peer.name, peer.target, quality, is_kept)


def _aurocs(y: np.ndarray, scores: Mapping[fit.Candidate, np.ndarray]) -> dict[str, float]:
    """Each model's mean over its ratios."""
    return {
        name: float(np.mean([roc_auc_score(y, each) for (model, _), each in scores.items() if model == name]))
        for name in MODELS
    }

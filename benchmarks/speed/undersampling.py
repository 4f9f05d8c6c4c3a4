"""The four ratios, judged by the models that are then fitted on them."""

from collections.abc import Iterable, Iterator

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.speed import cohorts
from benchmarks.speed.harness import Bench, Finding, race
from benchmarks.speed.peers import paper
from edrisk.core import resources
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.prior import Prior
from edrisk.models.folds import patient_folds
from edrisk.settings.config import Training
from edrisk.training import fit

TOLERANCE = 0.005


def measure(bench: Bench) -> Iterator[Finding]:
    cohort = cohorts.demo(bench)
    snapshots = cohorts.snapshots_of(bench, cohort)
    is_held = patient_folds(snapshots.patients, snapshots.labels, 4, seed=0) == 0
    inputs = fit.fit_inputs(snapshots.take(~is_held), Training(), FuzzyEvaluator.load(resources.RULES), Prior())
    matrix, y, held = inputs.matrix, inputs.snapshots.labels, snapshots.take(is_held)
    held_matrix = inputs.recipe.transform(held)

    def auroc(samples: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
        models = (LogisticRegression(C=0.1, max_iter=1000), LGBMClassifier(num_leaves=8, verbose=-1))
        scores = (model.fit(*rows).decision_function(held_matrix) for rows in samples for model in models)
        return float(np.mean([roc_auc_score(held.labels, each) for each in scores]))

    done = race(bench, lambda: fit.undersample(matrix, y, paper.RATIOS, seed=0), lambda: paper.undersample(matrix, y))
    kept, centres = done.ours, done.theirs
    own, other = auroc((matrix[rows], y[rows]) for rows in kept.values()), auroc(centres.values())
    yield done.finding(
        f"Undersampling {(y == 0).sum():,} controls of {cohort.name} at {len(kept)} ratios",
        "ClusterCentroids",
        10,
        {"mean AUROC, edrisk": own, "mean AUROC, ClusterCentroids": other},
        own >= other - TOLERANCE,
    )

"""What goes with the outcome: odds ratios, and principal-component regression traced back to diagnoses.

These describe the whole cohort and score nobody. Each patient counts once, since the intervals assume independence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from edrisk.core.progress import track
from edrisk.evaluation.metrics import Estimate
from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.sampling import case_control_sample
from edrisk.snapshots.frames import Snapshots
from edrisk.study.firth import independent_columns, regress

N_RESAMPLES, RESAMPLED_SHARE = 500, 0.7
# With fewer patients of the rarer outcome per variable, odds ratios are known to be exaggerated.
EVENTS_PER_VARIABLE = 10
_Z = norm.ppf(0.975)


def one_per_patient(snapshots: Snapshots, seed: int) -> np.ndarray:
    """The position of one random snapshot of each patient.

    The first would know least, and which is the last depends on the outcome.
    """
    order = np.random.default_rng(seed).permutation(len(snapshots))
    return np.sort(order[np.unique(snapshots.patients[order], return_index=True)[1]])


def odds_ratios(matrix: np.ndarray, y: np.ndarray, labels: Sequence[tuple[str, str]]) -> dict[str, Any] | None:
    """Each column's odds ratio, adjusted for the others, with its Wald interval; None if the rows give none.

    A label is a name and a unit.
    """
    design = np.column_stack([np.ones(len(y)), matrix])
    kept = independent_columns(design)
    if not 1 < len(kept) <= len(y) / 2 or not 0 < y.sum() < len(y):
        return None
    fit = regress(design[:, kept], y)
    if fit is None:
        return None
    limits = np.exp((fit.weights[:, None] + _Z * np.outer(fit.errors, [0, -1, 1])).clip(-99, 99))
    scores = np.abs(fit.weights / fit.errors)
    return {
        "is_penalised": fit.is_penalised,
        "is_thin": min(y.sum(), len(y) - y.sum()) < EVENTS_PER_VARIABLE * (len(kept) - 1),
        "redundant": [label for n, label in enumerate(labels, 1) if n not in kept and np.ptp(design[:, n])],
        "rows": [
            {"label": labels[kept[n] - 1], "ratio": Estimate(*limits[n].tolist()), "p": 2 * norm.sf(scores[n])}
            for n in 1 + np.argsort(-scores[1:], kind="stable")
        ],
    }


def of_values(inputs: Inputs) -> dict[str, Any] | None:
    """The variables' `odds_ratios`: per standard deviation of a scaled number, and against the commonest category."""
    recipe = inputs.recipe
    references = dict(recipe.screen.variables_.select("variable", pl.col("categories").list.first()).iter_rows())
    columns = [
        n
        for n, subject in enumerate(recipe.subjects_)
        if subject != DIAGNOSES and recipe.names_[n] != f"{subject} = {references[subject]}"
    ]
    matrix, labels = inputs.matrix[:, columns].astype(float), []
    for place, column in enumerate(columns):
        subject = recipe.subjects_[column]
        if reference := references[subject]:
            matrix[:, place] = matrix[:, place] > matrix[:, place].min()
            unit = f", against {reference}"
        else:
            unit = ", per SD of its logarithm" if recipe.scaler_.is_logged_[column] else ", per SD"
        labels.append((subject, recipe.names_[column].removeprefix(subject) + unit))
    return odds_ratios(matrix, inputs.snapshots.labels, labels)


def of_diagnoses(snapshots: Snapshots, reducer: DiagnosisReducer, seed: int) -> dict[str, Any] | None:
    """The kept diagnoses' odds ratios as they are, and their weights through the components."""
    if not len(reducer.components_):
        return None
    terms, y = reducer.terms_["term"], snapshots.labels
    indicators = reducer.indicators(snapshots)
    direct = odds_ratios(indicators, y, [(term, "") for term in terms])
    if direct is None:
        return None
    traced = dict(zip(terms, traced_weights(indicators, y, reducer.components_, seed), strict=True))
    return direct | {
        "n_components": len(reducer.components_),
        "rows": [row | {"weight": traced[row["label"][0]]} for row in direct["rows"]],
    }


def traced_weights(indicators: np.ndarray, y: np.ndarray, components: np.ndarray, seed: int) -> list[Estimate]:
    """Each diagnosis's log-odds through the components: the mean over the resamples, and the range of 95% of them."""
    # Leaving out controls at random changes only the intercept.
    rows, _ = case_control_sample(y, seed)
    # Patients with the same diagnoses and outcome are one row, which makes each fit quick.
    patterns, totals = np.unique(np.column_stack([y[rows], indicators[rows]]).astype(bool), axis=0, return_counts=True)
    is_case, design = patterns[:, 0], patterns[:, 1:] @ components.T
    # A light ridge keeps the weights finite in a resample that is separated.
    regression = LogisticRegression(C=1, solver="newton-cholesky", warm_start=True)
    random, weights, drawn = np.random.default_rng(seed), [], np.zeros(len(totals))
    with threadpool_limits(1):
        for _ in track(range(N_RESAMPLES), "Principal-component regression"):
            for side in (is_case, ~is_case):
                n_drawn = round(RESAMPLED_SHARE * totals[side].sum())
                drawn[side] = random.multivariate_hypergeometric(totals[side], n_drawn, method="count")
            weights.append(regression.fit(design, is_case, drawn).coef_[0] @ components)
    summary = np.column_stack([np.mean(weights, axis=0), *np.quantile(weights, [0.025, 0.975], axis=0)])
    return [Estimate(*row) for row in summary.tolist()]

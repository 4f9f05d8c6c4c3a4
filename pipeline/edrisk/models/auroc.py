"""The area under the ROC curve: the chance that a case outranks a control, with a tie counted as half."""

import numpy as np


def auroc(y: np.ndarray, scores: np.ndarray) -> float:
    """Of scores on any scale, where higher means riskier. NaN if a score is NaN, or if either outcome has no row."""
    if np.isnan(scores).any():
        return np.nan
    distinct, places = np.unique(scores, return_inverse=True)
    cases, controls = (np.bincount(places[y == label], minlength=len(distinct))[::-1] for label in (1, 0))
    return float(auroc_of_counts(cases, controls))


@np.errstate(invalid="ignore")
def auroc_of_counts(cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """From the cases and controls at each score, the highest first. A column per resample gives an AUROC for each."""
    wins = (controls * (cases.cumsum(axis=0) - cases / 2)).sum(axis=0)
    return wins / (cases.sum(axis=0) * controls.sum(axis=0))

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from edrisk.models.auroc import auroc


def test_a_tie_counts_as_half_and_scores_may_be_on_any_scale():
    # Of the four pairs of a case and a control, the case wins three and ties one.
    assert auroc(np.array([0, 0, 1, 1]), np.array([-np.inf, 7, 7, np.inf])) == 3.5 / 4


@pytest.mark.parametrize("digits", [0, 9])
def test_it_agrees_with_scikit_learn(digits):
    random = np.random.default_rng(0)
    y = random.random(500) < 0.1
    scores = random.normal(y).round(digits)
    assert auroc(y, scores) == pytest.approx(roc_auc_score(y, scores), abs=1e-12)


@pytest.mark.parametrize(("y", "scores"), [([], []), ([1, 1], [0.1, 0.2]), ([0, 1], [0.1, np.nan])])
def test_it_is_unknown_without_both_outcomes_or_with_an_unknown_score(y, scores):
    assert np.isnan(auroc(np.array(y), np.array(scores)))

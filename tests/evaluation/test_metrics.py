import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from edrisk.evaluation import metrics


def cohort(n, slope=1.0, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    log_odds = random.normal(-3, 1.5, n)
    return random.random(n) < expit(slope * log_odds + shift), expit(log_odds)


def by_the_book(y, risks):
    x = logit(risks)
    return {
        "auroc": reference.roc_auc_score(y, risks),
        "auprc": reference.average_precision_score(y, risks),
        "brier": reference.brier_score_loss(y, risks),
        "log_loss": reference.log_loss(y, risks),
        "slope": LogisticRegression(C=np.inf, tol=1e-10).fit(x[:, None], y).coef_[0, 0],
        "intercept": brentq(lambda shift: (expit(x + shift) - y).sum(), -20, 20),
    }


@pytest.mark.parametrize(("slope", "shift", "digits"), [(1, 0, 9), (0.3, 2, 9), (2, 1, 1), (-1, -6, 2)])
def test_figures_agree_with_scikit_learn_with_and_without_ties(slope, shift, digits):
    y, risks = cohort(2_000, slope, shift)
    risks = risks.round(digits).clip(0.001, 0.999)
    assert metrics.figures(y, risks) == pytest.approx(by_the_book(y, risks), abs=1e-4)


def test_a_resample_equals_the_figures_of_the_rows_that_it_drew():
    y, risks = cohort(1_500)
    patients = np.arange(1_500) // 3
    rows = np.repeat(np.arange(1_500), next(metrics._draws(500, seed=4))[patients, 0].astype(int))
    first = metrics.resample(y, [risks], patients, seed=4)[0, :, 1]
    assert first == pytest.approx(list(by_the_book(y[rows], risks[rows]).values()), abs=2e-3)


def test_repeating_each_patients_rows_does_not_narrow_an_interval():
    y, risks = cohort(800)
    once = metrics.intervals(y, risks, np.arange(800))
    repeated = metrics.intervals(y.repeat(5), risks.repeat(5), np.arange(800).repeat(5))
    assert np.array(list(repeated.values())) == pytest.approx(np.array(list(once.values())), abs=1e-5)


def test_pairing_shows_a_difference_that_separate_intervals_hide():
    y, risks = cohort(4_000)
    noisy, patients = expit(logit(risks) + np.random.default_rng(1).normal(0, 0.7, 4_000)), np.arange(4_000)
    assert (
        metrics.intervals(y, risks, patients)["log_loss"].high > metrics.intervals(y, noisy, patients)["log_loss"].low
    )
    assert metrics.differences(y, risks, noisy, patients)["log_loss"].high < 0


def test_what_the_rows_cannot_give_is_nan():
    none = metrics.intervals(np.zeros(4), np.full(4, 0.5), np.arange(4))
    assert np.isnan([none["auroc"], none["auprc"], none["slope"], none["intercept"]]).all()
    assert none["brier"] == (0.25, 0.25, 0.25)
    flat = metrics.figures(np.array([0, 1]), np.full(2, 0.5))
    assert (flat["auroc"], np.isnan(flat["slope"])) == (0.5, True)
    assert np.isnan(list(metrics.intervals(np.zeros(0), np.zeros(0), np.zeros(0)).values())).all()


def test_separated_risks_have_a_steep_slope():
    assert metrics.figures(np.array([0, 0, 1, 1]), np.array([0, 0.2, 0.6, 1]))["slope"] > 5


def test_a_share_has_the_binomial_interval():
    (share,) = metrics.ratios([(np.arange(2_500) < 500, np.ones(2_500))], np.arange(2_500))
    assert share == pytest.approx((0.2, 0.2 - 1.96 * 0.008, 0.2 + 1.96 * 0.008), abs=0.003)

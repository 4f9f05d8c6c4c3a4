import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_expit
from sklearn import metrics

from edrisk.study.associations import odds_ratios, traced_weights
from edrisk.study.cross_validation import Scores, Validation
from edrisk.study.design import Variant
from edrisk.study.figures import Confusion, Figures, corrected_t_test
from edrisk.study.firth import regress
from edrisk.study.strata import strata


def two_by_two(*counts):
    """Exposed cases, exposed controls, unexposed cases and unexposed controls."""
    return odds_ratios(np.repeat([1.0, 1, 0, 0], counts)[:, None], np.repeat([1, 0, 1, 0], counts), [("x", "")])


def test_a_table_without_separation_gives_the_cross_product_and_woolfs_interval():
    found = two_by_two(30, 20, 10, 40)
    margin = 1.959964 * np.sqrt(1 / 30 + 1 / 20 + 1 / 10 + 1 / 40)
    assert not found["is_penalised"]
    assert found["rows"][0]["ratio"] == pytest.approx(6 * np.exp([0, -margin, margin]), rel=1e-4)


def test_an_empty_cell_is_detected_and_firth_adds_a_half_to_each():
    found = two_by_two(12, 0, 10, 40)
    assert found["is_penalised"]
    assert found["rows"][0]["ratio"].value == pytest.approx(12.5 * 40.5 / (0.5 * 10.5), rel=1e-4)


def test_firth_finds_the_maximum_that_a_general_optimiser_finds():
    design = np.column_stack([np.ones(40), np.random.default_rng(0).normal(size=(40, 3))])
    y = (design[:, 1] + design[:, 2] > 0).astype(int)

    def cost(weights):
        z = design @ weights
        information = design.T @ np.diag(expit(z) * expit(-z)) @ design
        return -(y @ log_expit(z) + (1 - y) @ log_expit(-z) + np.linalg.slogdet(information)[1] / 2)

    fit = regress(design, y)
    assert fit.is_penalised
    assert fit.weights == pytest.approx(optimize.minimize(cost, np.zeros(4)).x, abs=2e-3)


def test_a_variable_that_others_determine_is_named_and_not_fitted():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 100))
    found = odds_ratios(np.column_stack([a, b, a - b]), random.integers(2, size=100), [(name, "") for name in "abc"])
    assert (found["redundant"], len(found["rows"]), found["is_penalised"]) == ([("c", "")], 2, False)


def test_components_trace_back_to_the_diagnosis_that_matters():
    random = np.random.default_rng(0)
    has = (random.random((6000, 3)) < 0.3).astype(float)
    y = (random.random(6000) < expit(2 * has[:, 0] - has[:, 2] - 1)).astype(int)
    weights = traced_weights(has, y, stats.ortho_group.rvs(3, random_state=0), seed=0)
    assert [each.value for each in weights] == pytest.approx([2, 0, -1], abs=0.15)
    assert all(each.low < each.value < each.high for each in weights)


def test_figures_are_scikit_learns_averaged_over_repeats():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    good, poor = (expit(strength * (y - 0.5) + random.normal(size=(2, 400))) for strength in (2, 0))
    scores = {Variant("a"): Scores(good, good > 0.5, None), Variant("b"): Scores(poor, poor > 1, None)}
    figures = Figures(Validation(y, np.arange(400), np.tile(np.arange(400) % 5, (2, 1)), scores, {}), seed=0)
    expected = {
        "auroc": metrics.roc_auc_score,
        "auprc": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "accuracy": lambda y, risks: metrics.accuracy_score(y, risks > 0.5),
        "precision": lambda y, risks: metrics.precision_score(y, risks > 0.5),
        "recall": lambda y, risks: metrics.recall_score(y, risks > 0.5),
        "f1": lambda y, risks: metrics.f1_score(y, risks > 0.5),
        "fpr": lambda y, risks: (risks[y == 0] > 0.5).mean(),
    }
    for name, score in expected.items():
        value, low, high = figures.of[Variant("a")][name]
        assert value == pytest.approx(np.mean([score(y, risks) for risks in good]), abs=5e-4), name
        assert low < value < high
    assert figures.of[Variant("b")]["precision"].value == 0
    assert figures.confusion(Variant("b")) == (0, y.sum(), 0, 400 - y.sum())
    assert figures.difference(Variant("a"), Variant("b")).verdict == "better"
    assert figures.difference(Variant("b"), Variant("a")).verdict == "worse"
    assert figures.difference(Variant("a"), Variant("a")).verdict == "no clear difference"


def test_the_paired_test_widens_the_plain_one_by_the_folds_overlap():
    differences = np.array([0.01, 0.03, 0.02, -0.01, 0.04])
    plain = stats.ttest_1samp(differences, 0).statistic
    assert corrected_t_test(differences, 5) == pytest.approx(2 * stats.t.sf(plain / np.sqrt(1 + 5 / 4), 4))


def test_a_figure_of_a_few_false_alarms_is_bounded_alike_however_few_they_are():
    (bounds,) = {Confusion(20, 80, n, 900 - n).bounds("precision") for n in range(1, 10)}
    assert bounds == (20 / 29, 20 / 21)
    assert Confusion(97, 3, 30, 870).bounds("accuracy") == (0.961, 0.969)


def test_a_small_count_cannot_be_had_by_subtraction():
    levels = np.repeat(["a", "a", "b", "b", "c", "c"], [3, 50, 20, 50, 40, 50])
    y = np.repeat([1, 0, 1, 0, 1, 0], [3, 50, 20, 50, 40, 50])
    assert strata(levels, "abc", y, np.arange(len(y))) == [(("a", "b"), 123, 23), (("c",), 90, 40)]
    # Six patients with many rows in two levels are still six.
    levels, patients = np.repeat(["a", "b", "c"], [60, 60, 40]), np.r_[np.arange(120) % 6, np.arange(6, 46)]
    assert strata(levels, "abc", np.zeros(160, int), patients) == [(("a", "b", "c"), 160, 0)]

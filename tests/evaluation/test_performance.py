import numpy as np
import polars as pl
import pytest

from edrisk.evaluation import performance
from tests.evaluation.cohorts import snapshots_of

RANDOM = np.random.default_rng(0)
RISKS = RANDOM.beta(0.5, 6, 6_000)
Y = RANDOM.random(6_000) < RISKS


def test_net_benefit_is_catches_less_weighted_false_alerts():
    curve = performance.decision_curve(np.array([1, 1, 0, 0, 0]), np.array([0.9, 0.1, 0.3, 0.25, 0.1]))
    at = curve["threshold"].index(pytest.approx(0.2))
    assert curve["model"][at] == pytest.approx((1 - 2 * 0.25) / 5)
    assert curve["everyone"][at] == pytest.approx((2 - 3 * 0.25) / 5)


def test_the_roc_curve_encloses_the_auroc():
    (model,) = performance.model_figures(snapshots_of(Y), {"only": RISKS}, "only", 0)
    area = np.trapezoid([0, *model["curve"]["sensitivity"]], [0, *model["curve"]["false_alarms"]])
    assert area == pytest.approx(model["figures"]["auroc"].value, abs=0.003)
    assert model["curve"]["ppv"][-1] == pytest.approx(Y.mean(), abs=1e-4)


def test_the_calibration_curve_shows_risks_that_are_half_the_truth():
    bins = performance.calibration_curve(snapshots_of(Y), RISKS / 2, 0)
    assert len(bins) >= 8
    assert np.median([each["observed"].value / each["risk"] for each in bins]) == pytest.approx(2, abs=0.25)


def test_subgroups_keep_the_unrecorded_and_give_no_figures_for_a_few_events():
    ages = np.where(np.arange(6_000) < 30, 17.9, 80)
    groups = performance.subgroups(snapshots_of(Y, age=ages), RISKS, ["2h", "6h"], 0)
    assert [(each["name"], each["n_patients"], bool(each["figures"])) for each in groups["age"]] == [
        ("under 18", 30, False),
        ("80 and over", 5_970, True),
    ]
    assert [each["name"] for each in groups["sex"] + groups["landmark"]] == ["not recorded", "2h"]


def test_triage_is_compared_where_it_exists_and_level_1_is_the_most_urgent():
    levels = pl.Series(np.where(Y, 1, 4)).scatter(np.arange(1_000), None)
    staff = performance.clinical_scores(snapshots_of(Y, triage_level=levels), RISKS, 0)
    triage, news2 = staff["scores"]
    assert (triage["n_snapshots"], triage["figures"]["auroc"].value) == (5_000, 1)
    assert triage["lead"]["auroc"].high < 0
    assert (news2["n_snapshots"], set(staff["news2_inputs"].values())) == (0, {0})

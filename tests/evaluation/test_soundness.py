import numpy as np
import pytest
from scipy.special import expit

from edrisk.evaluation import metrics
from edrisk.evaluation.soundness import calibration_faults, chance_faults, with_calibrators_error
from tests.evaluation.cohorts import snapshots_of


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(metrics, "N_RESAMPLES", 60)


def passes(separation, seed):
    """Six patients with an event among 200."""
    y = np.arange(200) < 6
    return not chance_faults(snapshots_of(y), expit(np.random.default_rng(seed).normal(separation * y - 4)))


def test_with_few_events_luck_seldom_passes_a_useless_model():
    assert sum(passes(0, seed) for seed in range(200)) <= 10


def test_with_few_events_luck_seldom_blocks_a_good_model():
    # An AUROC of 0.90.
    assert sum(passes(1.8, seed) for seed in range(200)) >= 190


def test_knowing_only_the_landmark_is_no_better_than_chance():
    random, is_early = np.random.default_rng(0), np.arange(2_000) < 500
    y = random.random(2_000) < np.where(is_early, 0.3, 0.01)
    risks = np.where(is_early, 0.3, 0.01) + random.random(2_000) / 1_000
    assert metrics.figures(y, risks)["auroc"] > 0.8
    (fault,) = chance_faults(snapshots_of(y, landmark=np.where(is_early, "2h", "departure")), risks)
    assert "no better than chance" in fault


@pytest.mark.parametrize(
    ("n", "stretch", "shift", "found"),
    [(8_000, 1, 0, []), (8_000, 1, 1.5, ["too high"]), (8_000, 1, -1.5, ["too low"]), (8_000, 0.3, 0.6, ["too alike"]),
     (8_000, 3, -3, ["too extreme"])],
)  # fmt: skip
def test_only_miscalibration_that_the_data_prove_is_a_fault(n, stretch, shift, found):
    random = np.random.default_rng(1)
    signal = random.normal(0, 1.5, n)
    y = random.random(n) < expit(signal - 3)
    faults = calibration_faults(metrics.intervals(y, expit(stretch * signal - 3 + shift), np.arange(n)))
    assert len(faults) == len(found)
    assert all(words in fault for words, fault in zip(found, faults, strict=True))


def test_with_few_events_luck_seldom_calls_a_true_risk_miscalibrated():
    random, blocked = np.random.default_rng(0), []
    while len(blocked) < 60:
        risks = expit(random.normal(-4, 1.5, 200))
        if (y := random.random(200) < risks).sum() >= 5:
            blocked.append(bool(calibration_faults(metrics.intervals(y, risks, np.arange(200)))))
    assert sum(blocked) <= 3


@pytest.mark.parametrize(("validation_error", "is_fault"), [(0.15, True), (0.7, False)])
def test_a_shift_that_few_validation_events_can_explain_is_no_fault(validation_error, is_fault):
    slope = metrics.Estimate(1, 0.8, 1.2)
    test = {"slope": slope, "intercept": metrics.Estimate(1.3, 0.9, 1.7)}
    validation = {"slope": slope, "intercept": metrics.Estimate(0, -validation_error, validation_error)}
    assert calibration_faults(test)
    assert bool(calibration_faults(with_calibrators_error(test, validation))) is is_fault

import numpy as np
import pytest
from scipy.special import expit

from edrisk.models.calibration import Calibrator, to_risk


def test_calibration_recovers_the_true_line():
    random = np.random.default_rng(0)
    truth = random.normal(-3, 1.5, 50_000)
    calibrator = Calibrator().fit(2 * truth + 5, random.binomial(1, expit(truth)))
    assert (calibrator.slope_, calibrator.intercept_) == pytest.approx((0.5, -2.5), abs=0.05)


@pytest.mark.parametrize("direction", [1, -1])
def test_separated_or_reversed_outcomes_keep_the_ranking_and_stay_inside_0_and_1(direction):
    scores = np.linspace(-5, 5, 200)
    calibrator = Calibrator().fit(scores, (direction * scores > 3).astype(int))
    assert (np.diff(to_risk(calibrator.transform(scores))) > 0).all()
    lowest, highest = to_risk(calibrator.transform(np.array([-1e6, 1e6])))
    assert 0 < lowest < highest < 1


def test_relevelling_follows_a_changed_event_rate_and_keeps_the_slope():
    random = np.random.default_rng(0)
    scores = random.normal(-3, 1.5, 50_000)
    calibrator = Calibrator().fit(scores, random.binomial(1, expit(scores)))
    calibrator.relevel(scores, random.binomial(1, expit(scores + 1)))
    assert (calibrator.slope_, calibrator.intercept_) == pytest.approx((1, 1), abs=0.06)

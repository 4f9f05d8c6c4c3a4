from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from edrisk.models.blend import Blend
from edrisk.models.clinical import Clinical
from edrisk.models.linear import Logistic
from edrisk.settings.config import Training
from edrisk.training.choose import choose

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(-3, 1.5, 6_000)
VALIDATION = SimpleNamespace(
    recipe=None, snapshots=SimpleNamespace(labels=RANDOM.binomial(1, expit(TRUTH)), patients=np.arange(6_000))
)


def model(noise, inflation=0, kind=Logistic):
    scores = TRUTH + inflation + np.random.default_rng(1).normal(0, noise, len(TRUTH))
    fitted = kind()
    fitted.decision_function = lambda inputs: scores
    return fitted


def test_validation_picks_the_ratio_after_undoing_its_inflation():
    scorer, figures, _ = choose({("lr", None): model(2), ("lr", 5): model(0, inflation=3)}, VALIDATION, Training())
    assert scorer.ratios == {"lr": 5}
    assert figures["is_chosen"].to_list() == [False, True]
    assert scorer.risk(VALIDATION, "lr").mean() == pytest.approx(VALIDATION.snapshots.labels.mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("noise_of_blend", "named", "champion"), [(2, "auto", "clinical"), (0.1, "auto", "blend"), (0.2, "rf", "rf")]
)
def test_the_champion_is_the_clear_best_that_follows_the_prior_or_the_usual_one_or_the_named_one(
    noise_of_blend, named, champion
):
    candidates = {("gbm", None): model(0), ("rf", None): model(3)}
    candidates |= {("clinical", None): model(0.1, kind=Clinical), ("blend", None): model(noise_of_blend, kind=Blend)}
    assert choose(candidates, VALIDATION, Training(champion=named))[0].champion == champion


def test_where_no_model_follows_the_prior_the_best_is_the_champion():
    assert choose({("lr", None): model(2), ("gbm", None): model(0)}, VALIDATION, Training())[0].champion == "gbm"

import numpy as np
import pytest
from scipy.special import expit

from edrisk.core import resources
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.models import sampling
from edrisk.models.fuzzy_stack import PlainStack
from edrisk.models.sampling import case_control_sample, thin_controls
from edrisk.models.trees import GradientBoosting, RandomForest
from tests.evaluation.cohorts import snapshots_of


def test_the_offset_undoes_the_sampling_of_controls():
    y = (np.arange(100_000) < 100).astype(int)
    rows, offset = case_control_sample(y, seed=0)
    assert np.bincount(y[rows]).tolist() == [3_000, 100]
    assert np.log(100 / 3_000) + offset == pytest.approx(np.log(100 / 99_900))


def test_thinning_keeps_every_case_and_a_control_for_each_visit():
    y = (np.arange(50_000) < 100).astype(int)
    visits = np.arange(len(y)) // 5
    rows, weights = thin_controls(snapshots_of(y, visit_id=visits), y, seed=0)
    assert np.bincount(y[rows]).tolist() == [10_000, 100]
    assert np.bincount(y[rows], weights).tolist() == [49_900, 100]
    # A plain draw would reach two thirds.
    assert len(np.unique(visits[rows])) > 7_500

    rows, weights = thin_controls(snapshots_of(y), y, seed=0)
    assert (len(rows), weights) == (len(y), None)


@pytest.mark.parametrize("kind", [GradientBoosting, RandomForest, PlainStack])
def test_a_model_of_thinned_controls_gives_risks_at_the_natural_ratio(kind, monkeypatch):
    monkeypatch.setattr(sampling, "ENOUGH_CONTROLS", 0)
    random, visits = np.random.default_rng(0), np.arange(8_000) // 8
    dose = random.integers(4, size=len(visits))
    y = (random.random(len(dose)) < expit(dose - 6)).astype(int)
    snapshots = snapshots_of(y, visit_id=visits, patient_id=visits)
    inputs = Inputs(snapshots, None, dose[:, None].astype(np.float32), FuzzyEvaluator.load(resources.RULES))
    assert expit(kind().fit(inputs, y).decision_function(inputs)).mean() == pytest.approx(y.mean(), rel=0.15)

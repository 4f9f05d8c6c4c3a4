import shutil
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from edrisk.evaluation.comparison import compare, judge
from edrisk.evaluation.metrics import figures
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.settings.config import Outcome, Training
from edrisk.workspace.folder import Workspace
from edrisk.workspace.training_data import all_snapshots, read_conventions
from edrisk.workspace.versions.card import read_card, versions
from edrisk.workspace.versions.store import load_scorer
from tests.demo_site import TRAINED_AT, synthetic_tables
from tests.evaluation.cohorts import edit, forget_heart_rate


@pytest.mark.parametrize(
    ("n", "our_noise", "their_noise", "passes", "words"),
    [
        (5_000, 0, 1.5, True, "better"),
        (5_000, 0.05, 0.05, True, "within the margin of 2%"),
        (5_000, 1.5, 0, False, "predicts worse than the current model."),
        (600, 0.7, 0.7, False, "cannot rule out"),
        (200, 0, 3, False, "too few"),
        (0, 0, 0, False, "No test patient"),
    ],
)
def test_a_candidate_passes_when_the_data_rule_out_that_it_is_worse(n, our_noise, their_noise, passes, words):
    random = np.random.default_rng(0)
    truth = random.normal(-3, 1.5, n)
    ours, theirs = (expit(random.normal(truth, noise)) for noise in (our_noise, their_noise))
    comparison = judge("old", random.random(n) < expit(truth), ours, theirs, np.arange(n), Training())
    assert comparison.passes is passes
    assert words in comparison.verdict


def later_history(workspace):
    run = begin_history(workspace, TRAINED_AT + timedelta(days=6))
    execute_all(CHECK, run)
    return run, all_snapshots(run)


@pytest.mark.drill
def test_the_current_model_is_fed_by_its_own_rules_and_only_patients_new_to_it(trained, workspace, tmp_path):
    card = read_card(workspace, versions(workspace)[0])
    run, everything = later_history(workspace)
    visits = synthetic_tables()["emg_visit"]
    seen = visits.filter(pl.col("arrived_at") <= card.learned_through.replace(tzinfo=None))["patient_id"].implode()
    assert everything.rows.filter(pl.col("arrived_at") > card.learned_through, pl.col("patient_id").is_in(seen)).height
    new = everything.take((~everything.rows["patient_id"].is_in(seen)).to_numpy())
    scorer = load_scorer(workspace, card.version)
    risks = scorer.risk(Inputs.of(new, scorer.recipe, FuzzyEvaluator.load(run.rules)), card.champion)

    changed = Workspace(shutil.copytree(trained.root, tmp_path / "changed"))
    forget_heart_rate(changed.rules)
    run, test = later_history(changed)
    assert "heart rate" not in test.values["item"]
    comparison = compare(run, card, test, np.full(len(test), 0.05), {"main": read_conventions(run, "main")})
    assert comparison.n_patients == new.rows["patient_id"].n_unique()
    expected = [figures(new.labels, each)["log_loss"] for each in (np.full(len(new), 0.05), risks)]
    assert comparison.log_losses == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
def test_another_horizon_or_other_event_rules_make_two_models_incomparable(workspace):
    card = read_card(workspace, versions(workspace)[0])
    shorter = card.model_copy(update={"outcome": Outcome(horizon="24h")})
    comparison = compare(begin_history(workspace, TRAINED_AT), shorter, None, None, {})
    assert not comparison.passes
    assert "the horizon changed from 24h to 72h" in comparison.verdict

    edit(workspace.rules / "events.toml", '"arrested", ', "")
    comparison = compare(begin_history(workspace, TRAINED_AT), card, None, None, {})
    assert not comparison.passes
    assert "event rules" in comparison.verdict

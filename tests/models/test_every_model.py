"""What must hold for each registered model, fitted on the synthetic site."""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from edrisk.commands.explain import explain
from edrisk.commands.train import train
from edrisk.core import resources
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior_rules import load_prior
from edrisk.models.calibration import to_risk
from edrisk.models.hybrid_vote import VOTERS
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.scoring.descriptions import describe
from edrisk.scoring.reasons import read_charts
from edrisk.settings.config import Training
from edrisk.settings.model_names import MODELS, STANDARD
from edrisk.training import fit
from edrisk.training.choose import choose
from edrisk.training.split import split
from edrisk.workspace.training_data import all_snapshots
from edrisk.workspace.versions.card import versions
from edrisk.workspace.versions.store import load_adaptation, load_model, load_scorer
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night, synthetic_tables
from tests.evaluation.cohorts import edit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("every model")]
EVALUATOR = FuzzyEvaluator.load(resources.RULES)
SETTINGS = Training(missing_limit=0.4, models=tuple(MODELS))


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("models"), synthetic_tables())
    run = begin_history(workspace, LAST_NIGHT + timedelta(days=5))
    execute_all(CHECK, run)
    everything = all_snapshots(run)
    return everything.take((everything.rows["landmark"] == "2h").to_numpy())


def develop(parts, models=SETTINGS.models):
    inputs = fit.fit_inputs(parts.train, SETTINGS, EVALUATOR, load_prior(resources.RULES))
    samples = fit.undersample(inputs.matrix, parts.train.labels, [2], SETTINGS.seed)
    candidates = fit.fit_candidates(inputs, samples, models, SETTINGS.seed)
    scorer, *_ = choose(candidates, Inputs.of(parts.validation, inputs.recipe, EVALUATOR), SETTINGS)
    return scorer, scorer.risks(Inputs.of(parts.test, scorer.recipe, EVALUATOR))


@pytest.fixture(scope="module")
def developed(snapshots):
    parts = split(snapshots, SETTINGS)
    return parts, *develop(parts)


def test_every_model_learns_and_ties_no_risks(developed):
    parts, _, risks = developed
    assert risks.columns == list(MODELS)
    for column in risks:
        assert roc_auc_score(parts.test.labels, column) > 0.7, column.name
        assert 0 < column.min() < column.max() < 1
        assert column.n_unique() > 0.95 * len(column), column.name


def test_with_shuffled_outcomes_every_model_is_at_chance(snapshots):
    # Many cases, so that chance is a narrow range: the AUROC's standard error is about 0.03.
    labels = np.random.default_rng(0).random(len(snapshots)) < 0.3
    parts = split(replace(snapshots, rows=snapshots.rows.with_columns(has_event=labels)), SETTINGS)
    for column in develop(parts)[1]:
        assert roc_auc_score(parts.test.labels, column) == pytest.approx(0.5, abs=0.08), column.name


def test_a_reloaded_model_gives_identical_risks_from_files_without_pickle(developed, tmp_path):
    parts, scorer, risks = developed
    scorer.save(tmp_path)
    reloaded = Scorer.load(tmp_path)
    assert reloaded.risks(Inputs.of(parts.test, reloaded.recipe, EVALUATOR)).equals(risks)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".parquet", ".txt", ".ubj"}


@pytest.mark.drill
def test_the_same_snapshots_in_any_order_give_the_same_model(developed):
    parts, _, risks = developed
    rows = parts.train
    shuffled = replace(rows, values=rows.values.sample(fraction=1, shuffle=True, seed=1), terms=rows.terms.reverse())
    # The vote's repeatability has a test of its own, and covers its voters'.
    models = [name for name in MODELS if name not in ("hybrid_vote", *VOTERS)]
    assert develop(replace(parts, train=shuffled), models)[1].equals(risks[models])


def test_a_risk_does_not_depend_on_who_else_is_scored(developed):
    parts, scorer, risks = developed
    for rows in ([7], [30, 2, 11]):
        alone = scorer.risks(Inputs.of(parts.test.take(np.array(rows)), scorer.recipe, EVALUATOR))
        # Distances come from a matrix product, whose last bit varies with the other rows.
        rounded = ["knn", "hybrid_vote"]
        assert alone.drop(rounded).equals(risks[rows].drop(rounded))
        assert alone[rounded].to_numpy() == pytest.approx(risks[rows][rounded].to_numpy(), rel=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_contributions_explain_the_risk_and_never_show_an_imputed_value(name, snapshots, developed, trained):
    (version,) = versions(trained)
    stored = load_scorer(trained, version) if name in STANDARD else developed[1]
    scorer = Scorer(stored.recipe, stored.models, stored.calibrators, stored.ratios, champion=name)
    inputs = Inputs.of(snapshots.take(np.arange(40)), scorer.recipe, EVALUATOR)

    model, profile = load_model(trained, version), load_adaptation(trained, version, "main").profile
    charts = read_charts(inputs, model, profile)
    described = describe(scorer.contributions(inputs), inputs, charts.described, charts.names)

    totals = described.group_by("snapshot").agg(pl.sum("contribution")).sort("snapshot")["contribution"]
    assert logit(to_risk(totals.to_numpy())) == pytest.approx(logit(scorer.risk(inputs, name)), abs=0.02)
    # The baseline is what the inputs leave over, so it is the same for everyone only if their parts are right.
    assert described.filter(subject="baseline")["contribution"].std() < 1e-4
    measured = inputs.snapshots.values.select("snapshot", subject="item:" + pl.col("item"))
    items = described.filter(pl.col("subject").str.starts_with("item:"))
    unmeasured = items.join(measured, on=["snapshot", "subject"], how="anti")
    assert len(unmeasured) == items["description"].str.ends_with(" not measured").sum()
    # The prior alone gives nothing to what was not measured.
    assert unmeasured.is_empty() == (name == "clinical")
    assert unmeasured["description"].str.ends_with(" not measured").all()


@pytest.mark.drill
def test_a_deep_champion_is_trained_stored_scored_and_explained(tmp_path, capsys):
    workspace = create_workspace(tmp_path, synthetic_tables())
    edit(workspace.config, 'champion = "auto"', 'champion = "embedding_ensemble"\nmodels = ["embedding_ensemble"]')
    text = re.sub(r"(?m)^landmarks = .*", 'landmarks = ["2h"]\nmissing_limit = 0.4', workspace.config.read_text())
    workspace.config.write_text(text)

    train(workspace.root, TRAINED_AT.isoformat())
    scored = run_night(workspace).drop_nulls("risk")

    (version,) = versions(workspace)
    stored = {path.suffix for path in (workspace.models / version / "scorer").iterdir()}
    assert stored == {".json", ".parquet", ".txt", ".ubj"}
    assert "ensemble of networks with embeddings" in (workspace.reports / "models" / f"{version}.html").read_text()
    assert set(scored["model"]) == {"embedding_ensemble"}
    assert scored["risk"].n_unique() == len(scored) > 10
    assert scored.select("risk_lr", "risk_gbm", "risk_fuzzy_xgb_rf").null_count().row(0) == (0, 0, 0)
    top = scored.row(0, named=True)
    by_model = pl.read_parquet(workspace.runs / top["run_id"] / "model_scores.parquet").filter(visit_id=top["visit_id"])
    assert set(by_model["model"]) == {"lr", "gbm", "fuzzy_xgb_rf", "embedding_ensemble"}
    assert by_model.filter(model="embedding_ensemble")["risk"].item() == top["risk"]

    capsys.readouterr()
    explain(workspace.root, top["visit_id"], None, None, None, in_full=True)
    shown = capsys.readouterr().out
    assert f"Sum, which is a risk of {top['risk']:.2%}" in shown
    assert top["reason_1"] in shown

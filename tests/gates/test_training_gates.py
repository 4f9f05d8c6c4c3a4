"""The gates of a training, on a run whose files are spoiled one at a time."""

import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from edrisk.core.errors import GateStop
from edrisk.core.storage import read_json
from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK, TRAIN
from edrisk.stages import training_gates
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.training_data import part
from tests.demo_site import LAST_NIGHT, TRAINED_AT
from tests.gates import faults

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def split(trained, tmp_path_factory):
    """A training up to its split, with the shared model in place of what it would go on to fit."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("history") / "workspace"))
    run = begin_history(workspace, TRAINED_AT)
    execute_all(TRAIN[: [stage.name for stage in TRAIN].index("snapshots") + 1], run)
    shutil.copytree(next(workspace.models.glob("*/scorer")), artifacts.CANDIDATE.path(run))
    return run


@pytest.fixture
def run(split, tmp_path):
    return replace(split, workspace=Workspace(shutil.copytree(split.workspace.root, tmp_path / "workspace")))


def stops(gate, *arguments):
    with pytest.raises(GateStop) as stop:
        gate(*arguments)
    return [line[2:].split(":")[0] for line in str(stop.value).splitlines() if line.startswith("- ")]


def test_a_faulty_history_is_stopped_or_warned_of(site):
    everything = {"hours": 10_000}
    site.suffer(
        faults.together(
            faults.shift(-8, "lab_master", faults.LABS),
            faults.drop(faults.VITALS, hours=24 * 20),
            faults.change("emg_order", visit_id="0" + pl.col("visit_id"), **everything),
            faults.change("emg_visit", faults.one_in(10, "visit_id"), departed_at=None, **everything),
            faults.change(faults.LABS, pl.int_range(pl.len()) % 4 == 0, value="1.2.3", **everything),
        )
    )
    run = begin_history(site.workspace, LAST_NIGHT + timedelta(days=30))
    execute_all(CHECK, run)
    assert stops(training_gates.extraction, run, "main") == ["history_rejects", "history_joins", "history_clock"]
    results = read_json(run.draft / "gates" / "extraction.main.json")["results"]
    failed = {result["check"]: result["seen"] for result in results if not result["passed"]}
    assert failed["history_gap"].startswith("observations")
    assert "30.1 days" in failed["history_stale"]
    assert "never closed" in failed["history_unclosed"]


def test_leaks_between_periods_and_from_the_future_are_stopped(run):
    assert training_gates.snapshots(run)["warnings"] == 0
    test = part(run, "test")
    rows = test.rows.with_columns(patient_id=pl.lit(part(run, "train").rows["patient_id"][0]), event_at="moment")
    replace(test, rows=rows).save(artifacts.PART.path(run, part="test"))
    assert stops(training_gates.snapshots, run) == ["no_hindsight", "mature_labels", "patients_apart"]


def test_spoiled_features_are_stopped(run):
    recipe = Scorer.load(artifacts.CANDIDATE.path(run)).recipe
    recipe.screen.save(artifacts.SCREEN.path(run))
    table = recipe.screen.transform(part(run, "train"))
    filled = table.fill_null(strategy="forward").fill_null(strategy="backward")
    filled.write_parquet(artifacts.IMPUTED.path(run))
    assert training_gates.imputation(run)["warnings"] == 0
    for spoiled in (table, filled.with_columns(pl.col("age") + 1), filled[1:]):
        spoiled.write_parquet(artifacts.IMPUTED.path(run))
        assert stops(training_gates.imputation, run) == ["imputation_complete"]

    recipe.reducer.components_[0, 0] = np.nan
    recipe.reducer.save(artifacts.REDUCER.path(run))
    assert stops(training_gates.diagnoses, run) == ["components_finite"]


def test_a_site_without_diagnoses_passes(run):
    train = part(run, "train")
    DiagnosisReducer().fit(replace(train, terms=train.terms.clear())).save(artifacts.REDUCER.path(run))
    assert training_gates.diagnoses(run)["warnings"] == 0


def test_samples_must_keep_every_case_and_their_ratio(run):
    labels = part(run, "train").labels
    cases, controls = np.flatnonzero(labels), np.flatnonzero(labels == 0)[: labels.sum()]
    np.savez(artifacts.SAMPLES.path(run), **{"1": np.append(cases, controls)})
    assert training_gates.undersampling(run)["warnings"] == 0
    np.savez(artifacts.SAMPLES.path(run), **{"1": np.append(cases[1:], controls)})
    assert stops(training_gates.undersampling, run) == ["cases_kept"]
    np.savez(artifacts.SAMPLES.path(run), **{"1": np.append(cases, controls.clip(max=controls[-2]))})
    assert stops(training_gates.undersampling, run) == ["exact_ratio"]


def release(run, slope, intercept):
    scorer = Scorer.load(artifacts.CANDIDATE.path(run))
    calibrator = scorer.calibrators[scorer.champion]
    calibrator.slope_, calibrator.intercept_ = calibrator.slope_ * slope, calibrator.intercept_ + intercept
    scorer.save(artifacts.RELEASED.path(run))


@pytest.mark.drill
def test_a_refit_that_is_unlike_the_evaluated_model_is_stopped_unless_that_knew_nothing(run):
    release(run, slope=1, intercept=2)
    assert stops(training_gates.scoring, run) == ["refit_level"]
    release(run, slope=0, intercept=0)
    assert stops(training_gates.scoring, run)[:2] == ["refit_collapsed", "refit_ranking"]
    test = part(run, "test")
    replace(test, rows=test.rows.with_columns(pl.col("has_event").shuffle(0))).save(
        artifacts.PART.path(run, part="test")
    )
    assert training_gates.scoring(run)["warnings"] == 1

import pytest

from edrisk.core import resources
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all, finish
from edrisk.schemas.stage_order import TRAIN
from edrisk.workspace.records import read_record
from edrisk.workspace.training_data import all_snapshots
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.store import load_scorer
from tests.demo_site import LAST_NIGHT, create_workspace
from tests.stored.make import tiny_tables


@pytest.mark.drill
@pytest.mark.by_hand
def test_a_sampled_history_gives_risks_at_the_natural_prevalence(tmp_path, monkeypatch):
    monkeypatch.setattr("edrisk.training.sample.room_in_a_period", lambda memory, items: 4_000)
    # So that the models see far more events than there are, which calibration must undo.
    monkeypatch.setattr("edrisk.training.sample.FEWEST_CONTROLS_PER_CASE", 5)
    workspace = create_workspace(tmp_path, tiny_tables(visits=6_000))
    run = begin_history(workspace, LAST_NIGHT)
    execute_all(TRAIN, run)
    everyone = all_snapshots(run)
    finish(run)

    (counts,) = (step.counts for step in read_record(workspace, run.id).steps if step.stage == "snapshots")
    assert counts["not sampled"] > len(everyone) / 3
    assert counts["further events"] > everyone.labels.sum() / 2
    (version,) = promotions.in_service(workspace)
    scorer = load_scorer(workspace, version)
    for risks in scorer.risks(Inputs.of(everyone, scorer.recipe, FuzzyEvaluator.load(resources.RULES))):
        assert risks.mean() == pytest.approx(everyone.labels.mean(), rel=0.3), risks.name
    assert "random sample of its patients" in next(workspace.reports.rglob(f"{version}*.html")).read_text()

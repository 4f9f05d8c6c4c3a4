import json
import shutil

import polars as pl
import pytest

from edrisk.commands.models import models
from edrisk.core.errors import EdriskError
from edrisk.core.storage import remove
from edrisk.reports.model import refresh_model_reports
from edrisk.runner import retention
from edrisk.runner.begin import begin_night
from edrisk.settings.operations import Retention
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Comparison, read_card, versions
from tests.demo_site import LAST_NIGHT
from tests.evaluation.cohorts import copy_model
from tests.runner import toys
from tests.stored_runs import bare_workspace, store_night

pytestmark = pytest.mark.slow


def forget(workspace, *folders):
    for name in folders:
        remove(workspace.root / name)


def refused():
    return pytest.raises(EdriskError, match="not trained in this workspace")


def test_another_hospitals_models_are_refused_until_someone_claims_them(trained, tmp_path):
    other, (version,) = bare_workspace(tmp_path / "other", ["main"]), versions(trained)
    shutil.copytree(trained.models, other.models)
    # Neither a refused night nor the reports leave anything that would pass for evidence.
    for _ in range(2):
        with refused():
            begin_night(other, "main", LAST_NIGHT)
        refresh_model_reports(other)
    assert promotions.statuses(other) == {version: "trained elsewhere"}
    with pytest.raises(EdriskError, match="needs a reason"):
        models(other.root, "claim", version, None, None)

    models(other.root, "claim", version, "Restored from tape.", "Kim")
    entry = json.loads((other.root / "provenance" / f"{version}.json").read_text())
    assert (entry["by"], entry["reason"]) == ("Kim", "Restored from tape.")
    assert toys.night(other).id == toys.publisher(other)


def test_a_copy_over_a_workspaces_own_models_is_refused_and_can_be_undone(workspace):
    (own,) = versions(workspace)
    copy_model(workspace, "9-theirs", run_id="20260101T020000Z-train-00000000")
    assert promotions.shadow(workspace, LAST_NIGHT, own) is None
    with refused():
        promotions.promote(workspace, "9-theirs", "It looks better.")
    log = workspace.models / "promotions.jsonl"
    log.write_text(log.read_text().replace(own, "9-theirs"))
    with refused():
        begin_night(workspace, "main", LAST_NIGHT)
    assert "trained elsewhere" in promotions.automatic_reason(workspace, read_card(workspace, own))
    models(workspace.root, "promote", own, None, None)
    assert toys.night(workspace).plan.model_version == own


@pytest.mark.parametrize("evidence", ["provenance", "runs", "reports", "risk", "a stopped night"])
def test_any_one_trace_shows_a_model_to_be_ones_own_wherever_the_workspace_moves(workspace, tmp_path, evidence):
    (version,) = versions(workspace)
    forget(workspace, *{"provenance", "runs", "reports"} - {evidence})
    visits = pl.DataFrame({"visit_id": ["1"], "risk": [0.1], "model_version": [version]})
    if evidence == "risk":
        store_night(workspace, LAST_NIGHT, visits, site="main")
        forget(workspace, "runs")
    elif evidence == "a stopped night":
        store_night(workspace, LAST_NIGHT, visits, site="main", status="stopped")
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    moved.config.write_text(moved.config.read_text().replace('"warehouse"', '"elsewhere"'))
    assert begin_night(moved, "main", LAST_NIGHT).plan.model_version == version


def test_a_released_model_that_waits_stays_ones_own_when_its_record_goes(workspace):
    (first,) = versions(workspace)
    copy_model(workspace, "9-second")
    copy_model(workspace, "9-third", run_id="gone", comparison=Comparison(version=first, verdict="Better."))
    forget(workspace, "provenance", "reports")
    assert promotions.statuses(workspace)["9-third"] == "waiting"
    retention.apply(workspace, Retention(run_records="7d"))
    assert list(workspace.runs.iterdir()) == []
    promotions.promote(workspace, "9-second", "Approved.")

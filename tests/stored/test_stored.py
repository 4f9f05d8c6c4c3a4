import json
import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.analysts.query import query
from edrisk.commands.explain import explain
from edrisk.core.errors import EdriskError
from edrisk.runner.begin import begin_night
from edrisk.runtime import engine
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record
from edrisk.workspace.versions.files import CARD
from tests.demo_site import LAST_NIGHT, run_night
from tests.stored.make import ARCHIVE

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("archive", sorted({ARCHIVE, *ARCHIVE.parent.glob("*.tar.xz")}), ids=lambda path: path.name)
def test_a_workspace_restored_from_any_release_works(archive: Path, tmp_path, capsys):
    assert archive.exists(), "This release has no stored workspace yet. Run: python -m tests.stored.make"
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path)
    ((as_of, path),) = workspace.published("main").items()
    then = pl.read_parquet(path)

    assert {read_record(workspace, run.name).status for run in workspace.runs.iterdir()} == {"done"}
    assert query(workspace, "SELECT max(risk) FROM risk_scores").item() == then["risk"].max()
    explain(tmp_path, then["visit_id"][0], None, None, None)
    assert then["run_id"][0] in capsys.readouterr().out
    summed = "SELECT 1 / (1 + exp(-sum(contribution))) FROM contributions GROUP BY visit_id ORDER BY 1 DESC"
    assert query(workspace, summed).to_series().to_list() == pytest.approx(then["risk"].drop_nulls(), rel=0.01)

    every_model = "SELECT visit_id, model, risk FROM model_scores ORDER BY ALL"
    all_then = query(workspace, every_model)
    columns = ["visit_id", "status", "model_version", "risk", "risk_lr", "risk_gbm", "risk_fuzzy_xgb_rf"]
    now = run_night(workspace, as_of)
    assert_frame_equal(now.select(columns), then.select(columns), rel_tol=1e-5)
    # Only the safety rules may move a band.
    moved = now.filter(now["risk_band"].ne_missing(then["risk_band"]), pl.col("risk") < 0.05)
    assert moved.select(pl.coalesce("red_flag", "data_warning").is_not_null().all()).item()
    assert (now["risk_band"] == then["risk_band"]).sum() >= 3
    # The networks sum in single precision, in an order that depends on the processor.
    assert_frame_equal(query(workspace, every_model), all_then, rel_tol=1e-3)
    with engine.connect(workspace.catalog, read_only=True) as analyst:
        assert engine.scalar(analyst, "SELECT count(*) FROM risk_scores") == len(then)


def test_newer_settings_are_refused(workspace):
    workspace.config.write_text(workspace.config.read_text().replace("format_version = 1", "format_version = 99"))
    with pytest.raises(EdriskError, match=r"format 99 is newer.*Upgrade edrisk"):
        begin_night(workspace, "main", LAST_NIGHT)


def test_a_newer_model_is_refused(workspace):
    (card,) = workspace.models.glob(f"*/{CARD}")
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    with pytest.raises(EdriskError, match=r"format 99 is newer.*Upgrade edrisk"):
        begin_night(workspace, "main", LAST_NIGHT)

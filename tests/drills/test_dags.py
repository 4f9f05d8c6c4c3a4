"""`airflow dags test` on a new workspace: a night too early, a training, a night, and monitoring."""

import shutil
from contextlib import closing

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.core import resources
from edrisk.schemas.stage_order import NIGHT, TRAIN
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record
from edrisk.workspace.versions import promotions
from tests.airflow_home import Airflow, environment
from tests.delivery.receiver import SECRET, Receiver
from tests.delivery.ward import add_destination, edit_settings, rows
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, synthetic_tables

pytestmark = pytest.mark.drill


def test_the_dags_train_score_and_monitor(tmp_path, cli):
    workspace = create_workspace(tmp_path / "workspace", synthetic_tables())
    with workspace.config.open("a") as config:
        config.write("\n[schedule]\nretries = 0\n")
    airflow = Airflow(
        environment(tmp_path / "airflow", AIRFLOW__CORE__DAGS_FOLDER=resources.DAGS, EDRISK_WORKSPACE=workspace.root)
    )
    airflow("db", "migrate")

    def states(dag):
        return {name: task.state for (name, _), task in airflow.tasks(dag).items()}

    def all_passed(stages, *others):
        return dict.fromkeys(["begin", *(stage.name for stage in stages), "report", *others], "success")

    log = airflow("dags", "test", "edrisk_nightly", TRAINED_AT.isoformat(), code=1)
    assert "No model is in service yet. Run `edrisk train`, or the edrisk_train DAG, first." in log
    (refused,) = workspace.runs.iterdir()
    assert read_record(workspace, refused.name).status == "failed"

    airflow("dags", "test", "edrisk_train", TRAINED_AT.isoformat())
    assert states("edrisk_train") == all_passed(TRAIN, "announce_model")
    (version,) = promotions.in_service(workspace)

    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    cli("run", "-w", twin.root, "--as-of", LAST_NIGHT.isoformat())
    airflow("dags", "test", "edrisk_nightly", LAST_NIGHT.isoformat())
    assert states("edrisk_nightly") == all_passed(NIGHT) | {"announce_model": "skipped"}
    by_dag, by_cli = (pl.read_parquet(each.published("main")[LAST_NIGHT]) for each in (workspace, twin))
    assert by_dag["risk"].count() > 20
    assert_frame_equal(by_dag.drop("run_id"), by_cli.drop("run_id"), check_exact=True)

    assert [event["version"] for event in airflow.events("edrisk_model")] == [version]
    assert [(event["site"], event["rows"]) for event in airflow.events("edrisk_risk_scores")] == [("main", len(by_dag))]
    for value in airflow.xcoms():
        is_path = isinstance(value, str) and value.startswith(("staging/", str(workspace.root)))
        assert is_path or all(isinstance(count, int) for count in value.values())
    assert not any(workspace.staging.iterdir())

    airflow("dags", "test", "edrisk_monitor", LAST_NIGHT.isoformat())
    assert states("edrisk_monitor") == {"monitor": "success"}
    assert any(isinstance(value, dict) and value.get("live nights") == 1 for value in airflow.xcoms())

    never = 'readiness = { query = "SELECT false", deadline = "0m" }\n[outcome]'
    workspace.config.write_text(workspace.config.read_text().replace("[outcome]", never))
    assert "Sensor has timed out" in airflow("dags", "test", "edrisk_nightly", "2026-03-02T02:00Z", code=1)
    (late,) = workspace.runs.glob("20260302T*")
    assert "is not loaded through 2026-03-02 02:00 UTC" in read_record(workspace, late.name).message


@pytest.mark.by_hand
def test_delivery_is_a_task_that_neither_hides_a_publication_nor_a_stop(workspace, tmp_path, postgres):
    with closing(Receiver()) as receiver:
        add_destination(workspace, "bi", "airflow://reporting")
        add_destination(workspace, "pager", receiver.url, "retries = 0\n[schedule]\nretries = 0")
        variables = {"AIRFLOW_CONN_REPORTING": postgres.replace("@", ":s3cret@"), "HOOK_SECRET": SECRET}
        variables |= {"AIRFLOW__CORE__DAGS_FOLDER": resources.DAGS, "EDRISK_WORKSPACE": workspace.root}
        airflow = Airflow(environment(tmp_path / "airflow", **variables))
        airflow("db", "migrate")

        def states():
            tasks = airflow.tasks("edrisk_nightly")
            return [tasks["publish", 0].state, tasks["deliver", 0].state, airflow.last_run("edrisk_nightly").state]

        receiver.answer = lambda _: 503
        log = airflow("dags", "test", "edrisk_nightly", LAST_NIGHT.isoformat())
        assert states() == ["success", "failed", "success"]
        assert "[deliver.pager] is behind" in log
        assert len(airflow.events("edrisk_risk_scores")) == 1

        receiver.answer = lambda _: 200
        edit_settings(workspace, '"warehouse"', '"gone"')
        log += airflow("dags", "test", "edrisk_nightly", "2026-03-01T03:00Z", code=1)
        assert states() == ["upstream_failed", "success", "failed"]
    assert rows(postgres, "SELECT as_of, last_run_status FROM edrisk_site_status") == [(LAST_NIGHT, "failed")]
    assert [receiver.taken[end]["type"] for end in (0, -1)] == ["alert.opened", "site.stopped"]
    assert not any(secret in log + str(airflow.xcoms()) for secret in ("s3cret", SECRET, "t0ken"))

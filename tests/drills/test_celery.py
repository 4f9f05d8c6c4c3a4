"""A real scheduler and two Celery workers train on three PostgreSQL sites, and score them on a bad night."""

import json
import shutil
from contextlib import closing, suppress

import httpx
import polars as pl
import psutil
import psycopg
import pytest
from polars.testing import assert_frame_equal

from edrisk.core import resources
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card
from tests.drills.mailbox import mailbox
from tests.drills.stack import LOOPBACK, Stack, compose_services, until
from tests.servers import execute

pytestmark = pytest.mark.drill

NORTH, SOUTH, WEST = range(3)
WORKERS = ("worker-1", "worker-2")
HOSPITAL_DAGS = """
from airflow.sdk import DAG, Asset, task

with DAG("load_warehouse"):
    task(task_id="load", outlets=[Asset("warehouse_loaded")])(lambda: None)()

with DAG("use_risks", schedule=[Asset.ref(name="edrisk_risk_scores")]):
    task(task_id="use")(lambda: None)()
"""
SCHEDULE = """
nightly_assets = ["warehouse_loaded"]
train = "manual"
monitor = "manual"
retry_delay = "0m"
training_tasks = 3
"""


def test_the_compose_file_is_closed_by_default(tmp_path):
    services, other = (compose_services(tmp_path / name) for name in ("first", "second"))
    assert (tmp_path / "first").stat().st_mode & 0o777 == 0o600
    for name, service in services.items():
        assert service["user"] not in ("root", "0")
        assert "healthcheck" in service or name == "set-up"
        assert {port["host_ip"] for port in service.get("ports", [])} <= {LOOPBACK}
        for key, value in service["environment"].items():
            if key.endswith(("PASSWORD", "SECRET", "_KEY", "_AUTH")) or "@" in value:
                assert value != other[name]["environment"][key], key


@pytest.fixture
def inbox():
    with mailbox() as opened:
        yield opened


@pytest.fixture
def stack(tmp_path, postgres_server, inbox):
    dags = shutil.copytree(resources.DAGS, tmp_path / "dags")
    (dags / "hospital.py").write_text(HOSPITAL_DAGS)
    mail = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@hospital.example"}
    smtp = {"conn_type": "smtp", "host": LOOPBACK, "port": inbox[0], "extra": mail}
    stack = Stack(
        tmp_path,
        postgres_server,
        AIRFLOW__CORE__DAGS_FOLDER=dags,
        AIRFLOW_CONN_SMTP_DEFAULT=json.dumps(smtp),
        EDRISK_ALERT_EMAIL="on-call@hospital.example",
        VISITS_PER_SITE=1_200,
        OMP_WAIT_POLICY="passive",
    )
    with closing(stack):
        stack.start("redis")
        stack.run("set-up")
        with (tmp_path / "workspace" / "edrisk.toml").open("a") as config:
            config.write(SCHEDULE)
        stack.await_health("redis")
        stack.start("api-server", "scheduler", "dag-processor", *WORKERS)
        stack.await_health("api-server", "scheduler", "dag-processor", *WORKERS)
        assert stack.listening_on() == {LOOPBACK}
        yield stack


def trigger(stack, dag):
    """As the web page does: logged in, and with no logical date."""
    until(lambda: stack.airflow.query("SELECT 1 FROM serialized_dag WHERE dag_id = :dag", dag=dag), f"{dag} to parse")
    with httpx.Client(base_url=f"http://{LOOPBACK}:{stack.api_port}", trust_env=False, timeout=60) as api:
        assert api.post("/auth/token", json={"username": "admin", "password": "admin"}).status_code == 401
        login = {"username": "admin", "password": stack.environment("set-up")["ADMIN_PASSWORD"]}
        headers = {"Authorization": f"Bearer {api.post('/auth/token', json=login).json()['access_token']}"}
        api.post(f"/api/v2/dags/{dag}/dagRuns", json={"logical_date": None}, headers=headers).raise_for_status()


def ended(airflow, dag):
    until(lambda: (run := airflow.last_run(dag)) and run.state in ("success", "failed"), f"{dag} to end", 1_800)
    return airflow.last_run(dag)


def worker_with(stack, pid):
    with suppress(psutil.NoSuchProcess):
        return next((name for name in WORKERS if pid in (process.pid for process in stack.family(name))), None)


@pytest.mark.by_hand
def test_three_sites_on_a_bad_night(stack, inbox, cli, tmp_path):
    airflow, workspace, secrets = stack.airflow, Workspace(tmp_path / "workspace"), stack.environment("set-up")
    owner = secrets["WAREHOUSE_OWNER_URL"]

    with psycopg.connect(owner) as warehouse:
        newest = """SELECT greatest(max(departed_at), (SELECT max(resulted_at) FROM north.lab_result),
            (SELECT max(observed_at) FROM north.emg_observation)) <= now() AT TIME ZONE 'UTC' FROM north.emg_visit"""
        assert warehouse.execute(newest).fetchall() == [(True,)]

    trigger(stack, "edrisk_train")
    assert ended(airflow, "edrisk_train").state == "success"
    (version,) = promotions.in_service(workspace)
    assert list(read_card(workspace, version).sites) == ["north", "south", "west"]
    assert [event["version"] for event in airflow.events("edrisk_model")] == [version]
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))

    def task(name, site):
        return airflow.tasks("edrisk_nightly").get((name, site))

    # North loads late, south's lab feed has stopped, and west's extraction hangs until its worker is dead.
    execute(
        owner,
        "UPDATE north.loads SET loaded_through = now() AT TIME ZONE 'UTC' - interval '1 day'",
        # Behind the view, so that no result comes due between now and the as-of.
        "DELETE FROM south.all_lab_result WHERE resulted_at > now() - interval '4 days'",
    )
    with psycopg.connect(owner) as holder:
        holder.execute("LOCK TABLE west.emg_order")
        trigger(stack, "load_warehouse")
        blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'west.emg_order'::regclass"
        until(lambda: holder.execute(blocked).fetchall(), "west's extraction to be under way")
        until(lambda: task("wait_for_source", NORTH).state == "up_for_reschedule", "north's sensor to wait")
        execute(owner, "UPDATE north.loads SET loaded_through = now() AT TIME ZONE 'UTC'")
        # So that no task of south's is killed too, which would hide whether its stop was retried.
        until(lambda: task("report", SOUTH).state == "success", "south's night to end")
        stack.kill(until(lambda: worker_with(stack, task("extract", WEST).pid), "the worker that extracts west"))

    night = ended(airflow, "edrisk_nightly")
    runs = [read_record(workspace, path.name) for path in workspace.runs.iterdir()]
    nights = {run.sites[0]: run for run in runs if run.kind == "live"}
    statuses, messages = ({site: getattr(run, name) for site, run in nights.items()} for name in ("status", "message"))
    assert statuses == {"north": "done", "south": "stopped", "west": "done"}, messages
    assert (night.state, night.run_type, night.logical_date) == ("failed", "asset_triggered", None)
    assert [task("publish", site).state for site in (NORTH, SOUTH, WEST)] == ["success", "upstream_failed", "success"]
    assert (task("extract", WEST).state, task("extract", WEST).try_number) == ("success", 2)
    assert (task("gate_extraction", SOUTH).state, task("gate_extraction", SOUTH).try_number) == ("failed", 1)

    as_of = night.run_after.replace(microsecond=0)
    assert not workspace.published("south")
    assert not any(workspace.staging.iterdir())

    connection = {"EDRISK_CONNECTION_WAREHOUSE": secrets["AIRFLOW_CONN_WAREHOUSE"]}
    cli("run", "-w", twin.root, "--as-of", as_of.isoformat(), code=3, **connection)
    for site in ("north", "west"):
        by_dag, by_cli = (pl.read_parquet(each.published(site)[as_of]) for each in (workspace, twin))
        assert by_dag["risk"].count() > 0
        assert_frame_equal(by_dag.drop("run_id"), by_cli.drop("run_id"), check_exact=True)

    assert sorted(event["site"] for event in airflow.events("edrisk_risk_scores")) == ["north", "west"]
    assert ended(airflow, "use_risks").state == "success"

    (alert,) = inbox[1]
    assert alert["Subject"] == "edrisk_nightly failed for south at gate_extraction"
    assert nights["south"].message[:30] in alert.get_body().get_content()
    assert str(workspace.reports / "index.html") in alert.get_body().get_content()

    logs = [*tmp_path.glob("*.log"), *(tmp_path / "airflow").rglob("*.log")]
    written = [path.read_bytes() for path in (*logs, *workspace.root.rglob("*")) if path.is_file()]
    assert any(b"west: extract" in content for content in written)
    for content in (*written, json.dumps(airflow.xcoms()).encode()):
        assert secrets["WAREHOUSE_READER_PASSWORD"].encode() not in content

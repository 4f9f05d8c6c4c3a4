import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest

from edrisk.commands.backfill import nights_between
from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.schemas.stage_order import NIGHT, TRAIN
from edrisk.workspace.folder import Workspace
from tests.airflow_home import environment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("airflow_home")]
SITES = '[sources.a]\nlocation = "a"\n[sources.b]\nlocation = "airflow://b"\nreadiness.query = "SELECT 1"\n'


def dags(folder, settings="", **options):
    from edrisk.scheduling.dags import create_dags

    (folder / "edrisk.toml").write_text(f"{settings}\n{SITES}")
    return create_dags(folder, **options)


def test_each_stage_is_a_task_in_the_declared_order(tmp_path):
    nightly, train, _ = dags(tmp_path)
    night = [f"sites.{name}" for name in ("begin", "wait_for_source", *(stage.name for stage in NIGHT), "report")]
    training = ["begin", *(f"sites.{s.name}" if s.is_per_site else s.name for s in TRAIN), "report"]
    for dag, names in ((nightly, night), (train, training)):
        assert set(dag.task_ids) == {*names, "announce_model"}
        assert all(later in dag.get_task(earlier).downstream_task_ids for earlier, later in pairwise(names))
        assert all(task.execution_timeout and task.retry_exponential_backoff for task in dag.tasks)
        assert dag.get_task(names[-1]).is_teardown
    assert min(task.priority_weight for task in nightly.tasks) > max(task.priority_weight for task in train.tasks)


def test_parsing_needs_none_of_our_libraries(tmp_path):
    (tmp_path / "edrisk.toml").write_text(SITES)
    script = f"import json, runpy, sys; runpy.run_path({str(resources.DAGS / 'edrisk_dags.py')!r}); "
    script += "print(json.dumps([name.partition('.')[0] for name in sys.modules]))"
    env = environment(tmp_path / "airflow", EDRISK_WORKSPACE=tmp_path)
    output = subprocess.run([sys.executable, "-c", script], env=env, check=True, stdout=subprocess.PIPE).stdout
    ours = {"duckdb", "polars", "pyarrow", "pandas", "pandera", "numpy", "sklearn", "xgboost", "lightgbm", "faiss"}
    assert not (ours | {"great_expectations"}) & set(json.loads(output.splitlines()[-1]))
    assert {path.name for path in tmp_path.iterdir()} <= {"airflow", "edrisk.toml"}


@pytest.mark.parametrize(
    ("zone", "at", "first", "hours_apart"),
    [
        ("Europe/Copenhagen", "02:30", date(2026, 3, 27), [24, 24, 23]),
        ("Europe/Copenhagen", "02:30", date(2025, 10, 24), [24, 25, 24]),
        ("America/New_York", "02:00", date(2026, 3, 6), [24, 24, 23]),
        ("America/New_York", "01:00", date(2025, 10, 31), [24, 25, 24]),
    ],
)
def test_a_clock_change_gives_one_night_at_the_backfills_time(tmp_path, zone, at, first, hours_apart):
    import pendulum
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    nightly, _, _ = dags(tmp_path, f'timezone = "{zone}"\n[schedule]\nnightly_at = "{at}"')
    timetable, interval, due = coerce_to_core_timetable(nightly.timetable), None, []
    since = TimeRestriction(pendulum.datetime(first.year, first.month, first.day, tz=zone), None, catchup=True)
    for _ in range(4):
        info = timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=since)
        interval = info.data_interval
        due.append(datetime.fromtimestamp(info.logical_date.timestamp(), UTC))
    assert [(later - earlier) / timedelta(hours=1) for earlier, later in pairwise(due)] == hours_apart
    assert due == nights_between(first, first + timedelta(days=3), Workspace(tmp_path).settings())


@pytest.mark.parametrize(
    ("run_type", "logical_day", "kind", "day"),
    [("scheduled", 1, "live", 1), ("backfill", 1, "backfill", 1), ("asset_triggered", None, "live", 9)],
)
def test_a_run_is_dated_by_when_it_was_due(monkeypatch, run_type, logical_day, kind, day):
    from edrisk.scheduling import tasks

    dag_run = SimpleNamespace(
        run_id="id",
        run_type=run_type,
        logical_date=logical_day and datetime(2026, 3, logical_day, tzinfo=UTC),
        run_after=datetime(2026, 3, 9, tzinfo=UTC),
        triggering_user_name="quality-team",
    )
    options = {"waive": ["a_check"], "reason": "Known.", "as_of": None}
    task, dag = SimpleNamespace(upstream_task_ids=[], downstream_task_ids=[]), SimpleNamespace(task_dict={})
    context = {"dag_run": dag_run, "params": options, "task": task, "dag": dag}
    monkeypatch.setattr(tasks, "get_current_context", lambda: context)
    asked = {}
    tasks.Tasks(lambda *_, **arguments: asked.update(arguments) or "id", SimpleNamespace(sources=["a"])).begin("a")
    due = f"2026-03-0{day}T00:00:00+00:00"
    assert asked == options | {"kind": kind, "dag_run": "id", "started": due, "site": "a", "by": "quality-team"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('train = "sundays"', "schedule.train: 'sundays' is not a schedule"),
        ('nightly_at = "02:00+01:00"', "hours and minutes"),
        ('nightly = "@hourly"\nnightly_assets = ["loaded"]', "only one of"),
    ],
)
def test_a_wrong_schedule_is_named(tmp_path, setting, message):
    with pytest.raises(EdriskError, match=message):
        dags(tmp_path, f"[schedule]\n{setting}")


def test_a_notifier_gets_each_failures_own_reason_and_no_foreign_text(tmp_path):
    from airflow.sdk import BaseNotifier
    from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

    sent = []

    class Pager(BaseNotifier):
        template_fields = ("text",)
        text = "{{ edrisk_subject }}: {{ edrisk_reason }} {{ edrisk_report }}"

        def notify(self, context):
            sent.append(self.text)

    nightly, _, _ = dags(tmp_path, notifiers=[Pager()])
    (alert,) = nightly.get_task("sites.clean").on_failure_callback
    task = SimpleNamespace(dag_id=nightly.dag_id, task_id="sites.clean", map_index=1)
    for error in (AirflowFailException("No {{ 1 + 1 }} labs."), AirflowSensorTimeout(), ValueError("Jane Roe")):
        alert({"dag": nightly, "ti": task, "exception": error})
    assert sent[0] == f"edrisk_nightly failed for b at clean: No {{{{ 1 + 1 }}}} labs. {tmp_path}/reports/index.html"
    assert "deadline" in sent[1]
    assert "Jane Roe" not in sent[2]

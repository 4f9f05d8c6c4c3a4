"""Builds the DAGs: their schedules, and a task for each stage and gate of schemas/stage_order.py."""

import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, chain, task, task_group

from edrisk.core.errors import EdriskError
from edrisk.scheduling import mail
from edrisk.scheduling.alerts import Alert, Notifier
from edrisk.scheduling.launcher import Launcher
from edrisk.scheduling.outline import Outline
from edrisk.scheduling.tasks import MODEL, RISK_SCORES, SITES, Tasks
from edrisk.schemas.stage_order import NIGHT, PUBLISH, TRAIN, WAIT, Stage
from edrisk.settings.base import read_toml
from edrisk.settings.operations import MANUAL

_TEXT, _TEXTS = ["null", "string"], ["null", "array"]


def create_dags(
    workspace: str | Path | None = None, *, python: str | None = None, notifiers: Sequence[Notifier] = ()
) -> tuple[DAG, DAG, DAG]:
    """edrisk_nightly, edrisk_train and edrisk_monitor.

    `workspace` defaults to EDRISK_WORKSPACE. `python`, the interpreter that has edrisk's dependencies, defaults to
    EDRISK_PYTHON and then to Airflow's own. Each of `notifiers`, and EDRISK_ALERT_EMAIL, is told of every failure.
    """
    folder = workspace or os.environ.get("EDRISK_WORKSPACE")
    if not folder or not Path(folder).is_absolute():
        raise EdriskError("Set EDRISK_WORKSPACE, or pass create_dags a workspace, as an absolute path.")
    root = Path(folder)
    outline = read_toml(root / "edrisk.toml", Outline)
    tasks = Tasks(Launcher(root, python or os.environ.get("EDRISK_PYTHON") or sys.executable), outline)
    if address := os.environ.get("EDRISK_ALERT_EMAIL"):
        notifiers = [*notifiers, mail.notifier_for(address)]
    notifiers = [mail.with_defaults(each) if isinstance(each, SmtpNotifier) else each for each in notifiers]
    mailers = [each for each in notifiers if isinstance(each, SmtpNotifier)]
    defaults = {
        "retries": outline.schedule.retries,
        "retry_delay": outline.schedule.retry_delay,
        "retry_exponential_backoff": 2,
        "max_retry_delay": timedelta(hours=1),
        "execution_timeout": outline.schedule.training_time_limit,
        "on_failure_callback": [Alert(notifier, root, tuple(outline.sources)) for notifier in notifiers],
        "weight_rule": "absolute",
    }
    return _nightly(tasks, defaults), _train(tasks, defaults), _monitor(tasks, defaults, mailers)


def _nightly(tasks: Tasks, defaults: dict[str, Any]) -> DAG:
    outline, schedule = tasks.outline, tasks.outline.schedule
    cron = schedule.nightly or f"{schedule.nightly_at.minute} {schedule.nightly_at.hour} * * *"
    with DAG(
        "edrisk_nightly",
        description="Scores every site's visits and publishes their risks.",
        schedule=[Asset.ref(name=name) for name in schedule.nightly_assets] or _timetable(cron, outline),
        default_args=defaults | {"execution_timeout": schedule.night_time_limit, "priority_weight": 100},
        params=_as_of()
        | _waiver()
        | {
            "until": Param(None, type=_TEXT, description="Keep the waiver through this day, as in 2026-03-07."),
            "sites": Param(None, type=_TEXTS, description="Only these sites."),
            "replace": Param(False, type="boolean", description="In a backfill, also redo published nights."),
        },
        catchup=False,
        # One site's late warehouse must not keep the other sites' next run from starting.
        max_active_runs=4,
        tags=["edrisk"],
    ) as dag:

        @task_group(group_id=SITES)
        def night(site: str) -> None:
            begin = _task("begin", tasks.begin, site)
            waits = [_sensor(tasks, site)] if any(source.readiness for source in outline.sources.values()) else []
            stages = [_stage(tasks, stage, site) for stage in NIGHT if stage is not PUBLISH]
            publish = _stage(tasks, PUBLISH, site, outlets=[RISK_SCORES])
            # A teardown runs whatever happened, and its own outcome is not the run's.
            report = _task("report", tasks.report, site).as_teardown()
            delivers = [_deliver(tasks, site)] if outline.deliver else []
            chain(begin, *waits, *stages, publish, report, *delivers)

        night.expand(site=list(outline.sources))
        _announce_model(tasks)
    return dag


def _train(tasks: Tasks, defaults: dict[str, Any]) -> DAG:
    per_site = list(takewhile(lambda stage: stage.is_per_site, TRAIN))
    with _behind_the_nights(
        "edrisk_train", tasks.outline.schedule.train, tasks.outline, defaults, _as_of() | _waiver()
    ) as dag:
        dag.description = "Trains, evaluates and stores a model version on every site's history."

        @task_group(group_id=SITES)
        def prepare(site: str) -> None:
            chain(*(_stage(tasks, stage, site) for stage in per_site))

        begin, sites = _task("begin", tasks.begin), prepare.expand(site=list(tasks.outline.sources))
        pooled = [_stage(tasks, stage) for stage in TRAIN[len(per_site) :]]
        report = _task("report", tasks.report).as_teardown()
        chain(begin, sites, *pooled, [_announce_model(tasks), report])
        # One site's failure fails the pooled tasks at once, while the other sites still use the staged rows.
        chain(sites, report)
    return dag


def _monitor(tasks: Tasks, defaults: dict[str, Any], mailers: Sequence[SmtpNotifier]) -> DAG:
    with _behind_the_nights("edrisk_monitor", tasks.outline.schedule.monitor, tasks.outline, defaults, _as_of()) as dag:
        dag.description = "Compares published risks with the outcomes that have matured."

        @task_group(group_id=SITES)
        def monitor(site: str) -> None:
            _task("monitor", tasks.monitor, site)

        monitor.expand(site=list(tasks.outline.sources))
        if mailers:
            # Otherwise a broken mail connection would be found only by an alert that never came.
            _task("check_mail", partial(mail.check, mailers))
    return dag


def _behind_the_nights(name: str, cron: str, outline: Outline, defaults: dict[str, Any], params: dict[str, Any]) -> DAG:
    queue = outline.schedule.training_queue
    return DAG(
        name,
        schedule=_timetable(cron, outline),
        default_args=defaults | ({"queue": queue} if queue else {}),
        params=params,
        catchup=False,
        max_active_runs=1,
        # Leaves the other worker slots to the nights.
        max_active_tasks=outline.schedule.training_tasks,
        tags=["edrisk"],
    )


def _timetable(cron: str, outline: Outline) -> CronTriggerTimetable | None:
    return None if cron == MANUAL else CronTriggerTimetable(cron, timezone=outline.timezone)


def _as_of() -> dict[str, Any]:
    return {"as_of": Param(None, type=_TEXT, description="As in 2026-03-01T02:00. Default: when the run was due.")}


def _waiver() -> dict[str, Any]:
    return {
        "waive": Param(None, type=_TEXTS, description="Checks that may fail without stopping this run."),
        "reason": Param(None, type=_TEXT, description="Why they are waived. It is recorded with your name."),
    }


def _task(name: str, body: Callable[..., Any], site: str | None = None, kind: Any = task, **options: Any) -> Any:
    def call(site: str | None = None) -> Any:
        return body(site=site) if site else body()

    if site is None:
        return kind(task_id=name, **options)(call)()
    return kind(task_id=name, map_index_template="{{ task.op_kwargs.site }}", **options)(call)(site=site)


def _stage(tasks: Tasks, stage: Stage, site: str | None = None, **options: Any) -> Any:
    return _task(stage.name, partial(tasks.stage, stage.name), site, **options)


def _deliver(tasks: Tasks, site: str) -> Any:
    # Runs that wait to retry would use up max_active_runs, and so keep a frequent schedule from publishing.
    options = {"retries": min(tasks.outline.schedule.retries, 3), "max_retry_delay": timedelta(minutes=1)}
    return _task("deliver", tasks.deliver, site, **options).as_teardown()


def _announce_model(tasks: Tasks) -> Any:
    return _task("announce_model", tasks.announce_model, inlets=[MODEL], outlets=[MODEL])


def _sensor(tasks: Tasks, site: str) -> Any:
    def wait_as_the_site_asks(context: Any) -> None:
        sensor = context["task"]
        if readiness := tasks.outline.sources[sensor.op_kwargs["site"]].readiness:
            sensor.timeout, sensor.poke_interval = readiness.deadline.total_seconds(), readiness.every.total_seconds()

    return _task(WAIT.name, tasks.is_ready, site, task.sensor, mode="reschedule", pre_execute=wait_as_the_site_asks)

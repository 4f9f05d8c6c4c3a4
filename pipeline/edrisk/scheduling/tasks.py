"""The bodies of the DAGs' tasks. XComs hold a run's folder, a stage's counts and the report's path."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.sdk import Asset, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from edrisk.scheduling.launcher import Launcher, PassingFault, Position
from edrisk.scheduling.outline import Outline
from edrisk.schemas.stage_order import PUBLISH, WAIT
from edrisk.settings.connections import connection_id

log = logging.getLogger("airflow.task")

RISK_SCORES = Asset("edrisk_risk_scores")
MODEL = Asset("edrisk_model")
SITES = "sites"


def started(context: Any) -> str:
    """When the run was due, however late a task of it runs. Manual and asset-triggered runs have no logical date."""
    dag_run = context["dag_run"]
    return (dag_run.logical_date or dag_run.run_after).isoformat()


@dataclass(frozen=True)
class Tasks:
    """A method for each kind of task. Call them only inside a running task, whose context they read."""

    launch: Launcher
    outline: Outline

    def begin(self, site: str | None = None) -> str:
        """Begin the site's night, or without a site a training, and return the run's folder within the workspace.

        The task is skipped for a site that was not asked for, and for a backfill's night that is published already.
        """
        context: Any = get_current_context()
        dag_run, options = context["dag_run"], context["params"]
        chosen = options.get("sites") or self.outline.sources
        if unknown := [name for name in chosen if name not in self.outline.sources]:
            raise AirflowFailException(f"The parameter sites names {unknown[0]!r}, which edrisk.toml does not have.")
        if site and site not in chosen:
            raise AirflowSkipException("This site was not asked for.")
        run_id = self._do(
            "begin",
            kind="train" if site is None else "backfill" if dag_run.run_type == "backfill" else "live",
            dag_run=dag_run.run_id,
            started=started(context),
            site=site,
            waive=options["waive"] or [],
            by=dag_run.triggering_user_name or "airflow",
            **{name: options[name] for name in ("as_of", "reason", "until", "replace") if name in options},
        )
        if run_id is None:
            raise AirflowSkipException("This night is published already. The parameter replace redoes it.")
        return f"staging/{run_id}"

    def is_ready(self, site: str) -> bool:
        """Whether the site's warehouse has finished loading. One without a readiness query always has."""
        try:
            if self.outline.sources[site].readiness:
                self.stage(WAIT.name, site)
        except PassingFault as fault:
            log.info("%s", fault)
            return False
        return True

    def stage(self, name: str, site: str | None = None) -> dict[str, int]:
        """Run the named stage and return its counts. Publishing also fills in the event of the risks' asset."""
        connections = self.outline.sources[site].connections if site else ()
        run_id = _run_id()
        counts: dict[str, int] = self._do("stage", connections, run_id=run_id, name=name, site=site)
        if name == PUBLISH.name:
            get_current_context()["outlet_events"][RISK_SCORES].extra = self._do("published", run_id=run_id) | counts
        return counts

    def report(self, site: str | None = None) -> str:
        """End the run and return the index's path. The task is skipped if no run began."""
        if not (run_id := _run_id()):
            raise AirflowSkipException("No run began.")
        return self._do("report", run_id=run_id)

    def deliver(self, site: str) -> dict[str, int]:
        """Bring every destination up to date, after the site's night has ended in any way, and count them."""
        places = self.outline.deliver.values()
        return self._do("deliver", {name for place in places if (name := connection_id(place.location))})

    def announce_model(self) -> None:
        """Emit the model's asset event if the model in service has changed, and otherwise skip.

        People promote and roll back outside Airflow too, so the nights also look for a change.
        """
        context: Any = get_current_context()
        version = self._do("model_in_service")
        announced = [event.extra.get("version") for event in context["inlet_events"][MODEL].ascending(False).limit(1)]
        if version is None or [version] == announced:
            raise AirflowSkipException("The model in service has not changed.")
        path = self.launch.workspace / "models" / version
        context["outlet_events"][MODEL].extra = {"version": version, "path": str(path)}

    def monitor(self, site: str) -> dict[str, int]:
        """Monitor the site and return its counts."""
        context, connections = get_current_context(), self.outline.sources[site].connections
        as_of = context["params"]["as_of"]
        return self._do("monitor", connections, site=site, started=started(context), as_of=as_of)

    def _do(self, action: str, connections: Iterable[str] = (), **arguments: object) -> Any:
        context: Any = get_current_context()
        task = context["task"]
        position = Position(
            dag_run=context["dag_run"].run_id,
            kind="night" if _is_night(context) else "train",
            has_upstream=bool(task.upstream_task_ids),
            has_downstream=bool(task.downstream_task_ids),
        )
        return self.launch(action, position, connections, **arguments)


def _is_night(context: Any) -> bool:
    return f"{SITES}.begin" in context["dag"].task_dict


def _run_id() -> str | None:
    """Pulled here, since passing it as an argument would draw an edge from `begin` to every task."""
    context: Any = get_current_context()
    task = context["ti"]
    if _is_night(context):
        folder = task.xcom_pull(task_ids=f"{SITES}.begin", map_indexes=task.map_index)
    else:
        folder = task.xcom_pull(task_ids="begin")
    return Path(folder).name if folder else None

"""Gives Airflow's notifiers the reason for a failure, and where its report is."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowTaskTimeout

from edrisk.scheduling.launcher import PassingFault

Notifier = Callable[[Any], None]


@dataclass(frozen=True)
class Alert:
    """A failure callback. The notifier's templates can use edrisk_subject, edrisk_reason and edrisk_report."""

    notifier: Notifier
    workspace: Path
    sites: tuple[str, ...]

    def __call__(self, context: Any) -> None:
        """Tell the notifier of the failed task in Airflow's `context`."""
        task = context["ti"]
        is_of_a_site = task.map_index is not None and 0 <= task.map_index < len(self.sites)
        where = f" for {self.sites[task.map_index]}" if is_of_a_site else ""
        facts = {
            "edrisk_subject": f"{task.dag_id} failed{where} at {task.task_id.rpartition('.')[2]}",
            "edrisk_reason": _reason(context.get("exception")),
            "edrisk_report": str(self.workspace / "reports" / "index.html"),
        }
        # A notifier renders its templates in place, and would repeat its first message ever after.
        deepcopy(self.notifier)({**context, **facts})


def _reason(error: object) -> str:
    if isinstance(error, AirflowSensorTimeout):
        return "The warehouse was not ready by the deadline of its readiness query. Run the night again once it is."
    if isinstance(error, AirflowTaskTimeout):
        return "The task passed its time limit. Check the warehouse, or raise the limit under [schedule]."
    if isinstance(error, AirflowFailException | PassingFault):
        return str(error)
    return "The task was killed or could not start. Its log in Airflow may say why."

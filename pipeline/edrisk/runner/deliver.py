"""Delivers after a run, and puts the outcome on the front page."""

import logging
from collections.abc import Mapping, Sequence
from datetime import timedelta

from edrisk.delivery import dispatch
from edrisk.runner.execute import only_warning, refresh_reports
from edrisk.workspace.deliveries import Status, read_status
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
# A longer catch-up is spread over later runs.
TIME_LIMIT = timedelta(minutes=1)


def deliver_and_report(
    workspace: Workspace, names: Sequence[str] = (), time_limit: timedelta | None = None, *, verify: bool = False
) -> dict[str, Status]:
    """As `dispatch.deliver`. The front page is rewritten if it would say something else."""
    before = {name: read_status(workspace, name) for name in dispatch.chosen(workspace, names)}
    statuses = dispatch.deliver(workspace, names, time_limit, verify=verify)
    if statuses != before:
        refresh_reports(workspace)
    return statuses


def faults(statuses: Mapping[str, Status]) -> list[str]:
    """A sentence for each destination that is behind."""
    return [f"[deliver.{name}] is behind. {status.reason}" for name, status in statuses.items() if status.behind_since]


def deliver_after_run(workspace: Workspace) -> None:
    """Deliver for up to a minute. Whatever goes wrong is only a warning, since the risks are published."""
    with only_warning("Nothing was delivered."):
        for fault in faults(deliver_and_report(workspace, time_limit=TIME_LIMIT)):
            log.warning("%s", fault)

"""edrisk deliver."""

from collections.abc import Sequence
from pathlib import Path

from edrisk.core.errors import Behind, EdriskError
from edrisk.delivery import dispatch
from edrisk.runner.deliver import deliver_and_report, faults
from edrisk.workspace.folder import Workspace


def deliver(folder: Path, names: Sequence[str] = (), verify: bool = False, skip: str | None = None) -> None:
    """Bring the destinations up to date, however long that takes. Raises Behind if one is not."""
    workspace = Workspace(folder)
    destinations = dispatch.chosen(workspace, names)
    if not destinations:
        print("edrisk.toml has no [deliver.NAME], so there is nowhere to deliver.")
    if skip:
        if len(destinations) != 1:
            raise EdriskError("Name the webhook whose message is to be skipped, with --to NAME.")
        dispatch.skip(workspace, *destinations.popitem(), skip)
    statuses = deliver_and_report(workspace, names, verify=verify)
    for name in (name for name, status in statuses.items() if not status.behind_since):
        print(f"{name} is up to date.")
    if behind := faults(statuses):
        raise Behind("\n".join(behind))

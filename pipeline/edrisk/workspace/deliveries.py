"""How each destination's last delivery went."""

from datetime import datetime

from pydantic import BaseModel

from edrisk.core import damage
from edrisk.core.storage import read_as, write_json
from edrisk.workspace.folder import Workspace

_STATUS = "status.json"


class Status(BaseModel):
    """A destination is behind if it has a `behind_since`, and `reason` then says why.

    What waits is `n_messages` for a webhook, and the risks of `n_days` for a database. `blocked_by` is the id of a
    message that the receiver has refused.
    """

    behind_since: datetime | None = None
    reason: str | None = None
    n_messages: int | None = None
    n_days: int | None = None
    blocked_by: str | None = None


def read_status(workspace: Workspace, name: str) -> Status | None:
    """The destination's status, or None if nothing was tried yet. A damaged file is a warning."""
    path = workspace.delivery / name / _STATUS
    with damage.tolerated():
        return read_as(path, Status) if path.exists() else None
    return None


def statuses(workspace: Workspace) -> dict[str, Status | None]:
    """The status of each destination in the settings. Faulty settings are a warning."""
    with damage.tolerated():
        return {name: read_status(workspace, name) for name in workspace.settings().deliver}
    return {}


def write_status(workspace: Workspace, name: str, status: Status) -> None:
    """Store the destination's status."""
    write_json(workspace.delivery / name / _STATUS, status.model_dump(mode="json"))

"""What the last monitoring of a site concluded. It is all that a night's index reads of it."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_as, write_json
from edrisk.workspace.folder import Workspace


class Summary(BaseModel):
    """Whether retraining was due at `as_of`, and why."""

    as_of: datetime
    # Why retraining is due; empty when it is not.
    reasons: list[str]
    has_enough_events: bool
    # Why the source could not be read again, if so.
    failure: str | None = None
    # The model that was judged. Release 0.1.0 did not say.
    model_version: str | None = None

    @property
    def plain_reasons(self) -> list[str]:
        """The reasons without the statistics that follow their colons."""
        return [f"{reason.partition(': ')[0].removesuffix('.')}." for reason in self.reasons]

    @property
    def verdict(self) -> str:
        """The conclusion in a few words."""
        if self.reasons:
            return "retraining is due"
        return "no sign that retraining is due" if self.has_enough_events else "too few events to judge"

    @property
    def tone(self) -> str:
        """The verdict's class in the style sheet; empty where nothing can be judged."""
        return "bad" if self.reasons else "good" if self.has_enough_events else ""


def _path(workspace: Workspace, site: str) -> Path:
    return workspace.monitoring / site / "summary.json"


def write_summary(workspace: Workspace, site: str, summary: Summary) -> None:
    """Store the summary in place of the site's last one."""
    write_json(_path(workspace, site), summary.model_dump(mode="json"))


def read_summary(workspace: Workspace, site: str) -> Summary | None:
    """The site's last summary; None if it is missing or damaged, since the next monitoring writes it again."""
    try:
        return read_as(_path(workspace, site), Summary)
    except (OSError, EdriskError):
        return None

"""Each watched site's last word, in a small file that a health check reads without the heavy libraries."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_as, write_json
from edrisk.runtime import clock
from edrisk.workspace.folder import Workspace

# One tick may be missed, and the next may be slow.
_GRACE = timedelta(minutes=1)


class Health(BaseModel):
    """A site's last tick. `has_ended` says that its watcher was asked to end."""

    as_of: AwareDatetime
    status: Literal["published", "stopped", "failed"]
    message: str | None = None
    failed_checks: str | None = None
    finished_at: AwareDatetime
    every_seconds: int
    has_ended: bool = False
    has_raised_alerts: bool = True

    def is_stalled(self, now: datetime) -> bool:
        """Whether ticks have ceased to end, although nobody ended the watcher."""
        return not self.has_ended and now > self.finished_at + 2 * timedelta(seconds=self.every_seconds) + _GRACE

    def verdict(self, timezone: str, now: datetime) -> tuple[bool, str]:
        """Whether the site is being scored, and a sentence that says so."""
        last = f"tick of {clock.show(self.as_of, timezone)}"
        if self.has_ended:
            return False, f"Watching was ended after the {last}."
        if self.is_stalled(now):
            return False, f"Watching has stalled: nothing has come since the {last}."
        if self.status == "stopped":
            return False, f"Watching gives no new risks: a gate stopped the {last} ({self.failed_checks})."
        if self.status == "failed":
            return False, f"Watching gives no new risks: the {last} failed. {self.message}"
        if not self.has_raised_alerts:
            return False, f"Watching raises no alerts: those of the {last} could not be stored. The log says why."
        warnings = f", with warnings ({self.failed_checks})" if self.failed_checks else ""
        return True, f"Watching is healthy: the {last} is published{warnings}."


def _path(workspace: Workspace, site: str) -> Path:
    return workspace.ticks / "health" / f"{site}.json"


def sites(workspace: Workspace) -> list[str]:
    """The sites that have been watched."""
    return sorted(path.stem for path in (workspace.ticks / "health").glob("[!.]*.json"))


def write(workspace: Workspace, site: str, health: Health) -> None:
    """Replace the site's last word."""
    write_json(_path(workspace, site), health.model_dump(mode="json"))


def read(workspace: Workspace, site: str) -> Health | None:
    """The site's last word. None if it was never watched, or if the file is damaged."""
    with suppress(FileNotFoundError, EdriskError):
        return read_as(_path(workspace, site), Health)
    return None


def verdict(workspace: Workspace, site: str, timezone: str) -> tuple[bool, str] | None:
    """As `Health.verdict`, at present. None for a site that was never watched."""
    try:
        return read_as(_path(workspace, site), Health).verdict(timezone, clock.now())
    except FileNotFoundError:
        return None
    except EdriskError:
        return False, "The watcher's health file is damaged. The next tick replaces it."

"""The stops and recoveries that a webhook is to be told of. Runs write them, so none is missed while it is down."""

from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from edrisk.core import damage, redaction
from edrisk.core.storage import read_as, write_json
from edrisk.reports.ledger import read_checks
from edrisk.workspace import alerts
from edrisk.workspace.folder import Workspace, is_tick
from edrisk.workspace.records import Record


class Stop(BaseModel):
    """A change in whether a site publishes. It stands in the site's queue after the notice `after_notice`."""

    number: int
    after_notice: int
    kind: Literal["stopped", "recovered"]
    run_id: str
    as_of: datetime
    is_due: bool
    cause: str
    message: str | None


class _Log(BaseModel):
    stops: list[Stop]


def _path(workspace: Workspace, name: str, site: str) -> Path:
    return workspace.delivery / name / f"stops.{site}.json"


def read(workspace: Workspace, name: str, site: str) -> list[Stop]:
    """A webhook's stops of one site, oldest first. A damaged file is a warning, since alerts must not wait on it."""
    path = _path(workspace, name, site)
    with damage.tolerated():
        return read_as(path, _Log).stops if path.exists() else []
    return []


def last_notice(workspace: Workspace, site: str, after: int = 0) -> int:
    """The `sequence` of the site's newest notice, which is known to be at least `after`."""
    return max(alerts.notices(workspace, site, after)["sequence"], default=after)


class Outcome(NamedTuple):
    """How a site's scoring turned out. The `cause` is empty where it published, and the same while a fault lasts.

    One that `is_inferred` from the silence after its as-of gives way to whatever a run has said.
    """

    site: str
    run_id: str
    as_of: datetime
    is_due: bool
    cause: str
    message: str | None
    is_inferred: bool = False


def outcome_of(workspace: Workspace, record: Record) -> Outcome:
    """That of a live run."""
    cause = "" if record.status == "done" else _cause(workspace, record)
    return Outcome(
        record.sites[0], record.run_id, record.as_of, record.as_of <= record.started_at, cause, record.message
    )


def add(workspace: Workspace, name: str, outcome: Outcome, notice_sent: int, n_sent: int) -> None:
    """Enter the outcome, if it is news. The receiver has taken that notice, and `n_sent` stops."""
    stops = read(workspace, name, outcome.site)
    last, is_published = stops[-1] if stops else None, not outcome.cause
    if outcome.cause == (last.cause if last else ""):
        return
    if outcome.is_inferred and last and (last.cause or (is_tick(last.run_id) and last.as_of > outcome.as_of)):
        return
    # Filling a gap does not mend the stopped run after it.
    if is_published and last and last.is_due and outcome.as_of < last.as_of:
        return
    stop = Stop(
        number=(last.number if last else n_sent) + 1,
        # A recovery comes before the alerts of the run that recovered.
        after_notice=last.after_notice if is_published and last else last_notice(workspace, outcome.site, notice_sent),
        kind="recovered" if is_published else "stopped",
        run_id=outcome.run_id,
        as_of=outcome.as_of,
        is_due=outcome.is_due,
        cause=outcome.cause,
        message=outcome.message,
    )
    unsent = [each for each in stops if each.number > n_sent]
    write_json(_path(workspace, name, outcome.site), _Log(stops=[*unsent, stop]).model_dump(mode="json"))


def _cause(workspace: Workspace, record: Record) -> str:
    with damage.tolerated():
        checks = read_checks(workspace, record.run_id) if record.status == "stopped" else []
        critical = (each for each in checks if each["severity"] == "critical" and not each["waiver"])
        if failed := sorted({each["check"] for each in critical if not each["passed"]}):
            return " ".join(failed)
    return redaction.gist(record.message or record.status)

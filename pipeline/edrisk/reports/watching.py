"""How `edrisk watch` is doing at a site, in the front page's words."""

from datetime import datetime, timedelta
from typing import NamedTuple

from edrisk.gates.suites import shipped_checks
from edrisk.reports import causes, wording
from edrisk.reports.causes import Cause
from edrisk.workspace.folder import Workspace
from edrisk.workspace.ticks import health, segments


class Watching(NamedTuple):
    """`as_of` is that of the last published tick. `stop` says why no newer one comes, and is empty while they do.

    `replaced_by` is when a sound watcher will have written the pages again. `detail` is for an engineer.
    """

    name: str
    as_of: datetime | None
    stop: list[Cause]
    warnings: list[Cause]
    replaced_by: datetime | None
    detail: str
    has_begun: bool = True


def watching(workspace: Workspace, site: str, every: timedelta | None, timezone: str, now: datetime) -> Watching | None:
    """None where the site is not watched, and `every`, from its settings, does not say that it should be."""
    word = health.read(workspace, site)
    if not word and (damaged := health.verdict(workspace, site, timezone)):
        unknown = [Cause("Nothing is known of the scoring between nights")]
        return Watching("Scoring between nights", _last_tick(workspace, site), unknown, [], None, damaged[1])
    if not word:
        if not every:
            return None
        name = f"Scoring every {wording.duration(every)}"
        stop = [Cause(f"{name} has not been started")]
        return Watching(name, None, stop, [], None, "`edrisk watch` starts it.", has_begun=False)
    interval = timedelta(seconds=word.every_seconds)
    name = f"Scoring every {wording.duration(interval)}"
    failed = word.failed_checks.split(", ") if word.failed_checks else []
    stop, warnings = [], []
    if word.has_ended:
        stop = [Cause(f"{name} was switched off")] if every else []
    elif word.is_stalled(now):
        stop = [Cause(f"{name} has stalled")]
    elif word.status == "stopped":
        mild = {each.meta.check for suite in shipped_checks().values() for each in suite if each.severity != "critical"}
        stop = [causes.of_check({"check": check}) for check in [each for each in failed if each not in mild] or failed]
        stop = stop or [Cause("The data failed a check")]
    elif word.status == "failed":
        stop = [Cause(f"{name} has met a technical fault")]
    if word.status == "published":
        warnings = [causes.of_check({"check": check}) for check in failed]
        warnings += [] if word.has_raised_alerts else [Cause("No alerts are being raised")]
    as_of = word.as_of if word.status == "published" else _last_tick(workspace, site)
    replaced_by = None if stop or word.has_ended else now + health.BETWEEN_PAGES + 2 * interval
    return Watching(name, as_of, stop, warnings, replaced_by, word.verdict(timezone, now)[1])


def _last_tick(workspace: Workspace, site: str) -> datetime | None:
    tick = segments.last_tick(workspace, site)
    return tick[0] if tick else None

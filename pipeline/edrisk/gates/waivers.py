"""Lets a named check fail without stopping a run, for that run or until a date, and records who and why."""

from collections.abc import Sequence
from datetime import date, timedelta
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel

from edrisk.core import damage
from edrisk.core.errors import DamagedFile, EdriskError
from edrisk.core.storage import read_as, write_json
from edrisk.gates.suites import checks_of
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.versions.promotions import login

LONGEST = timedelta(days=366)
LONGEST_TEXT = 1_000
_OF_THE_RUN = "waiver.json"
_STANDING = "waivers"


class Waiver(BaseModel):
    """A person's recorded decision that these checks may fail at these sites without stopping a run."""

    checks: list[str]
    sites: list[str]
    by: str
    reason: str
    # The as-of of the run that it was given for. Earlier nights are not covered.
    since: AwareDatetime
    # The last local date that it covers; None for one run.
    until: date | None


def grant(
    run: Run, checks: Sequence[str], reason: str | None, *, until: str | None = None, by: str | None = None
) -> None:
    """Record a waiver for this run, and with `until` for later nights too.

    Raises EdriskError if it is not allowed. Call this as a run begins, also without checks: it finds a faulty suite
    before the long work.
    """
    known = {check.meta.check: check for suite in checks_of(run).values() for check in suite}
    if not checks:
        if until:
            raise EdriskError("--until needs a check to waive. Add --waive CHECK.")
        return
    for name in checks:
        if name not in known:
            close = get_close_matches(name[:100], known)
            hint = f"Did you mean {' or '.join(close)}?" if close else "docs/reference/checks.md lists the checks."
            raise EdriskError(f"This run has no check {name[:100]!r} to waive. {hint}")
        if known[name].meta.is_fixed:
            raise EdriskError(f"The check {name} guards the integrity of the results and cannot be waived.")
    if not (reason and reason.strip()):
        raise EdriskError("A waiver needs a reason. Add --reason TEXT, naming no patient: reports show it.")
    if max(len(reason), len(by or "")) > LONGEST_TEXT:
        raise EdriskError(f"--reason and --by may have at most {LONGEST_TEXT:,} characters.")
    waiver = Waiver(
        checks=sorted(set(checks)),
        sites=run.plan.sites,
        by=(by or "").strip() or login(),
        reason=reason.strip(),
        since=run.plan.as_of,
        until=_last_day(run, until) if until else None,
    ).model_dump(mode="json")
    write_json(run.draft / _OF_THE_RUN, waiver)
    if until:
        write_json(run.workspace.root / _STANDING / f"{run.id}.json", waiver)


def in_force(run: Run) -> dict[str, Waiver]:
    """The waivers that cover this run, by check. Its own goes before standing ones, and a later before an earlier."""
    readable = standing(run.workspace, run.id).values() if run.plan.window_start else []
    waivers = [
        waiver
        for waiver in readable
        if waiver.sites == run.plan.sites and waiver.since <= run.plan.as_of
        if waiver.until and _local_date(run) <= waiver.until
    ]
    if (own := run.draft / _OF_THE_RUN).exists():
        waivers.append(_read(own))
    return {check: waiver for waiver in waivers for check in waiver.checks}


def standing(workspace: Workspace, run_id: str | None = None) -> dict[Path, Waiver]:
    """The waivers that were given until a date, oldest first, each by its file."""
    readable = {}
    for path in sorted((workspace.root / _STANDING).glob("[!.]*.json")):
        # Without it, its checks stop the night as they otherwise would.
        with damage.tolerated(run_id):
            readable[path] = _read(path)
    return readable


def _read(path: Path) -> Waiver:
    try:
        return read_as(path, Waiver)
    except DamagedFile:
        raise DamagedFile.at(path, remedy="Delete it, and waive the check again with --until.") from None


def _local_date(run: Run) -> date:
    return run.plan.as_of.astimezone(ZoneInfo(run.settings.timezone_of(run.plan.sites[0]))).date()


def _last_day(run: Run, text: str) -> date:
    if not run.plan.window_start:
        raise EdriskError("A training's waiver holds for that training only. Leave out --until.")
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise EdriskError(f"--until {text[:100]!r} is not a date. Write it as 2026-03-01.") from None
    first = _local_date(run)
    if not first <= day <= first + LONGEST:
        raise EdriskError(f"--until {day} must lie between this run's date, {first}, and {LONGEST.days} days after it.")
    return day

"""edrisk backfill."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from edrisk.core import progress, redaction
from edrisk.core.errors import EdriskError, GateStop
from edrisk.runner.deliver import deliver_after_run
from edrisk.runner.execute import complete, refresh_reports
from edrisk.runner.prefetch import Prefetcher
from edrisk.runtime import clock
from edrisk.schemas.stage_order import NIGHT
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import require_sites

log = logging.getLogger("edrisk")


def backfill(folder: Path, first: str, last: str, sites: Sequence[str] = (), replace: bool = False) -> None:
    """Score each night from `first` to `last` inclusive that is not published yet, or with `replace` all of them.

    A gate stops its own night only. Any other fault would repeat, so it ends its site's backfill.
    """
    workspace = Workspace(folder)
    settings = workspace.settings()
    require_sites(settings, sites)
    nights = nights_between(_parse_date(first, "--from"), _parse_date(last, "--to"), settings)
    failures: list[EdriskError] = []
    try:
        for site in dict.fromkeys(sites or settings.sources):
            tally: Counter[str] = Counter(published=0)
            with redaction.collected(failures, f"{site}: "), progress.shown():
                _fill(workspace, settings, site, nights, replace, tally, failures)
            print(f"{site}: " + ", ".join(f"{number:,} {outcome}" for outcome, number in tally.items()))
    finally:
        refresh_reports(workspace)
    if settings.deliver:
        deliver_after_run(workspace)
    if failures:
        raise type(max(failures, key=lambda error: error.exit_code))("\n".join(map(str, failures)))


def nights_between(first: date, last: date, settings: Settings) -> list[datetime]:
    """The as-ofs that the nightly DAG has on these days."""

    def as_of(day: date) -> datetime:
        due = clock.instant(datetime.combine(day, settings.schedule.nightly_at), settings.timezone)
        return clock.resolve_as_of(None, settings, due)

    if first > last:
        raise EdriskError(f"--from {first} is after --to {last}.")
    if as_of(last) > clock.resolve_as_of(None, settings):
        raise EdriskError(f"The night of --to {last} has not come yet. Give an earlier date.")
    return [as_of(first + timedelta(days=days)) for days in range((last - first).days + 1)]


def _parse_date(text: str, option: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        day = date.min
    if not 1900 <= day.year <= 2999:
        raise EdriskError(f"{option} {text!r} is not a date. Write it as 2026-03-01.")
    return day


def _fill(
    workspace: Workspace,
    settings: Settings,
    site: str,
    nights: list[datetime],
    replace: bool,
    tally: Counter[str],
    failures: list[EdriskError],
) -> None:
    zone = settings.timezone_of(site)
    missing = [as_of for as_of in nights if replace or not workspace.has_night(site, as_of, zone)]
    if len(missing) < len(nights):
        tally["published before"] = len(nights) - len(missing)
    with closing(Prefetcher(NIGHT, workspace, site, replace)) as prefetcher:
        for as_of, following in progress.track(list(pairwise([*missing, None])), f"Nights of {site}"):
            assert as_of
            # A live run or another backfill may have got there since.
            if not replace and workspace.has_night(site, as_of, zone):
                tally["published before"] += 1
                continue
            log.info("%s: the night of %s", site, clock.show(as_of, zone))
            try:
                complete(NIGHT, prefetcher.begin(as_of, following), refreshes=False)
            except GateStop as stop:
                tally["stopped"] += 1
                failures.append(GateStop(f"{clock.show(as_of, zone)}: {stop}"))
            else:
                tally["published"] += 1

"""The front page, and a calendar of runs for each year."""

import calendar
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from edrisk.monitoring.summary import Summary, read_summary
from edrisk.reports.ledger import Ledger, Line, as_lines
from edrisk.reports.page import write_page
from edrisk.runtime import clock
from edrisk.workspace import deliveries
from edrisk.workspace.folder import Workspace
from edrisk.workspace.ticks import health
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import versions

_RECENT = timedelta(days=70)
_N_LISTED = 10


class Month(NamedTuple):
    """A month of one site's calendar. Each day has the run that started last, if any."""

    first: date
    days: list[Line | None]


class SiteState(NamedTuple):
    """A site's row on the front page: its latest run, its latest published night and its monitoring's verdict."""

    name: str
    last_run: Line
    last_published: Line | None
    monitoring: Summary | None

    @property
    def days_old(self) -> int:
        """The whole days since the latest published as-of; 0 if there is none."""
        return (clock.now() - self.last_published.as_of).days if self.last_published else 0


def _calendars(lines: Sequence[Line]) -> dict[str, list[Month]]:
    """Every site has the same months, so that a site that fell silent shows its gap."""
    nights = {(line.site, line.day): line for line in sorted(lines, key=lambda line: line.started_at) if line.site}
    ordinals = [12 * day.year + day.month - 1 for _, day in nights]
    firsts = [date(n // 12, n % 12 + 1, 1) for n in range(min(ordinals, default=0), max(ordinals, default=-1) + 1)]

    def month(site: str, first: date) -> Month:
        length = calendar.monthrange(first.year, first.month)[1]
        return Month(first, [nights.get((site, first + timedelta(days=n))) for n in range(length)])

    return {site: [month(site, first) for first in firsts] for site in sorted({site for site, _ in nights})}


def _site_state(workspace: Workspace, site: str, nights: pl.DataFrame) -> SiteState:
    published = next(iter(as_lines(nights.filter(status="published").tail(1))), None)
    # A backfill of an older night says nothing about the current risks.
    since = nights.filter(pl.col("as_of") >= published.as_of) if published else nights
    # Nor does filling a gap mend the stopped night after it. The view site_status has the same order.
    as_of = pl.col("as_of")
    last_due = as_of.filter(as_of <= pl.col("started_at")).max()
    since = since.remove(as_of < last_due - timedelta(hours=12)).sort("started_at")
    return SiteState(site, as_lines(since.tail(1))[0], published, read_summary(workspace, site))


def _watched(workspace: Workspace, lines: pl.DataFrame) -> dict[str, tuple[bool, str]]:
    """By site, whether `edrisk watch` is publishing, and a sentence that says so."""
    zones = dict(lines.select("site", "timezone").rows())
    # A training's line has no site, and the workspace's zone.
    found = {
        site: health.verdict(workspace, site, zones.get(site) or zones.get(None, "UTC"))
        for site in health.sites(workspace)
    }
    return {site: verdict for site, verdict in found.items() if verdict}


def _models(workspace: Workspace) -> dict[str, str]:
    """Each version's state, newest first."""
    states = dict.fromkeys(reversed(versions(workspace)), "not promoted")
    states |= {entry.version: "rolled back" for entry in promotions.entries(workspace)}
    standing = promotions.in_service(workspace)
    states |= dict.fromkeys(standing, "replaced") | dict.fromkeys(standing[-1:], "current")
    return states | {version: promotions.FOREIGN for version in states if promotions.is_foreign(workspace, version)}


def write_index(workspace: Workspace, ledger: Ledger) -> None:
    """Write the front page and each year's page that is missing or has changed. Delete those of years without runs."""
    lines, year = ledger.lines, pl.col("day").dt.year()
    is_synthetic, years = lines["is_synthetic"].any(), set(lines["day"].dt.year())
    changed = {line.day.year for line in (*ledger.changed, *ledger.removed)}
    for each in years | changed:
        path = workspace.reports / f"{each}.html"
        if each not in years:
            path.unlink(missing_ok=True)
        elif each in changed or not path.exists():
            runs = as_lines(lines.filter(year == each))
            write_page(path, "year.html", is_synthetic=is_synthetic, year=each, calendars=_calendars(runs), runs=runs)

    nights = lines.drop_nulls("site")
    recent = nights.filter(pl.col("day") >= (pl.col("day").max() - _RECENT).dt.month_start())
    by_site = sorted(nights.partition_by("site", as_dict=True).items())
    timezone = lines["timezone"][-1] if len(lines) else "UTC"
    write_page(
        workspace.reports / "index.html",
        "index.html",
        is_synthetic=is_synthetic,
        timezone=timezone,
        written_at=clock.show(clock.now(), timezone),
        destinations=deliveries.statuses(workspace),
        sites=[_site_state(workspace, site, frame) for (site,), frame in by_site],
        watched=_watched(workspace, lines),
        calendars=_calendars(as_lines(recent)),
        years=sorted(years),
        runs=as_lines(lines.sort("started_at").tail(_N_LISTED)),
        models=_models(workspace),
        unreadable=ledger.unreadable,
    )

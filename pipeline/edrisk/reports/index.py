"""The front page, and a calendar of runs for each year."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from edrisk.core import damage
from edrisk.reports import tasks
from edrisk.reports.calendars import Calendar, calendar_of
from edrisk.reports.causes import QUALITY_TEAM
from edrisk.reports.ledger import Ledger, as_lines
from edrisk.reports.page import write_page
from edrisk.reports.service import Service
from edrisk.reports.trust import Trust, judge
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.workspace import deliveries
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record

_RECENT = timedelta(days=56)
_N_LISTED = 10


def write_index(workspace: Workspace, ledger: Ledger) -> None:
    """Write the front page and each year's page that is missing or has changed. Delete those of years without runs."""
    years = set(ledger.lines["day"].dt.year().unique())
    changed = {line.day.year for line in (*ledger.changed, *ledger.removed)}
    for year in years | changed:
        path = workspace.reports / f"{year}.html"
        if year not in years:
            path.unlink(missing_ok=True)
        elif year in changed or not path.exists():
            _write_year(workspace, ledger.lines, year)
    _write_front(workspace, ledger, sorted(years))


def _write_year(workspace: Workspace, lines: pl.DataFrame, year: int) -> None:
    runs, day = as_lines(lines.filter(pl.col("day").dt.year() == year)), pl.col("day")
    spans = lines.drop_nulls("site").group_by("site").agg(first=day.min(), last=day.max()).sort("site")
    calendars = {
        site: calendar_of(
            [run for run in runs if run.site == site], max(first, date(year, 1, 1)), min(last, date(year, 12, 31))
        )
        for site, first, last in spans.iter_rows()
        if first.year <= year <= last.year
    }
    path, is_synthetic = workspace.reports / f"{year}.html", lines["is_synthetic"].any()
    write_page(path, "year.html", is_synthetic=is_synthetic, year=year, calendars=calendars, runs=runs)


def _write_front(workspace: Workspace, ledger: Ledger, years: list[int]) -> None:
    lines, now, service = ledger.lines, clock.now(), Service(workspace)
    settings = _settings(workspace, lines)
    nights = {site: lines.filter(site=site) for site in sorted(settings.sources)}
    sites = [judge(workspace, settings, site, own, service, now) for site, own in nights.items()]
    destinations = {name: deliveries.read_status(workspace, name) for name in settings.deliver}
    undelivered = list(tasks.of_deliveries(destinations, settings.timezone))
    for site in sites:
        site.caveats += [f"{task.title}, so what the ward sees there may be old." for task in undelivered]
    at = {site: f" ({site})" if len(nights) > 1 else "" for site in nights}
    waiting = [
        *(task for site in sites for task in tasks.of_site(site, service, at[site.site])),
        *undelivered,
        *tasks.of_models(service),
        *tasks.of_waivers(workspace, at, settings.timezone, now),
        *tasks.of_records(ledger.unreadable),
    ]
    card = service.card(service.current)
    write_page(
        workspace.reports / "index.html",
        "index.html",
        is_synthetic=settings.is_synthetic or lines["is_synthetic"].any(),
        timezone=settings.timezone,
        now=now,
        replaced_by=min(filter(None, (site.replaced_by for site in sites)), default=None),
        horizon=(card or settings).outcome.horizon,
        sites=sites,
        yours=[task for task in waiting if QUALITY_TEAM in task.owners],
        others=[task for task in waiting if QUALITY_TEAM not in task.owners],
        calendars={site.site: _recent(nights[site.site], site, now) for site in sites if site.last_run},
        destinations=destinations,
        years=years,
        runs=as_lines(lines.sort("started_at").tail(_N_LISTED)),
        service=service,
    )


def _settings(workspace: Workspace, lines: pl.DataFrame) -> Settings:
    """A faulty edrisk.toml keeps every run from starting, which is just when the page must not stay green."""
    if len(lines):
        with damage.tolerated():
            return workspace.settings()
        return read_record(workspace, lines.sort("started_at")["run_id"][-1]).settings
    return workspace.settings()


def _recent(nights: pl.DataFrame, site: Trust, now: datetime) -> Calendar:
    first, last = nights["day"][0], nights["day"][-1]
    if site.deadline and site.deadline.missed:
        zone = ZoneInfo(site.timezone)
        overdue = min(now.astimezone(zone).date(), site.deadline.due.astimezone(zone).date() - timedelta(days=1))
        last = min(max(last, overdue), last + _RECENT // 2)
    first = max(first, (last - _RECENT).replace(day=1))
    return calendar_of(as_lines(nights.filter(pl.col("day") >= first)), first, last)

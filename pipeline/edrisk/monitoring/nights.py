"""The runs of a site that monitoring follows, and how far, kept so that old files need not be opened.

At most one run an hour is followed, so that the work does not grow with how often a site scores.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import chain, dropwhile, groupby
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import BaseModel

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json, write_json
from edrisk.runtime.clock import now
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.settings.config import Settings
from edrisk.workspace import published
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.versions.card import read_card

_HOUR, _DAY, _INSTANT = timedelta(hours=1), timedelta(days=1), timedelta.resolution


class Night(BaseModel):
    """A published night, or a day's hourly `ticks` under one model, and how far its outcomes have been followed."""

    # Of ticks, this and `run_id` are those of the one nearest to the night's hour.
    as_of: datetime
    # When its risk file was last changed. Ticks have no file of their own.
    modified_ns: int | None = None
    run_id: str
    is_live: bool
    version: str
    matured_at: datetime
    # The as-of at which its outcomes were last read.
    read_at: datetime | None = None
    # Whether that reading also stored its visits' events, which release 0.1.0 did not.
    has_events: bool = False
    ticks: list[datetime] = []

    @property
    def as_ofs(self) -> list[datetime]:
        """Every run that it stands for, oldest first."""
        return self.ticks or [self.as_of]


class _Clock:
    """The site's days, and their nights' hour."""

    def __init__(self, settings: Settings, site: str) -> None:
        self._zone, self._nights_zone = ZoneInfo(settings.timezone_of(site)), ZoneInfo(settings.timezone)
        self._nightly_at = settings.schedule.nightly_at
        self._lag = max(source.lag for source in settings.sources.values())

    def day(self, as_of: datetime) -> date:
        return as_of.astimezone(self._zone).date()

    def from_the_night(self, as_of: datetime) -> timedelta:
        started = (as_of + self._lag).astimezone(self._nights_zone)
        apart = abs(started.replace(tzinfo=None) - datetime.combine(started.date(), self._nightly_at))
        return min(apart, _DAY - apart)


def _path(workspace: Workspace, site: str) -> Path:
    return workspace.monitoring / site / "nights.json"


def outcomes_file(workspace: Workspace, site: str, night: Night) -> Path:
    """Where a night's outcomes lie, whether or not they are stored yet."""
    name = f"{stamp(night.as_ofs[0])}{'.ticks' if night.ticks else ''}.parquet"
    return workspace.monitoring / site / "outcomes" / name


def save_nights(workspace: Workspace, site: str, nights: Iterable[Night]) -> None:
    """Store how far each night has been followed, for the next `published_nights`."""
    write_json(_path(workspace, site), {"nights": [night.model_dump(mode="json") for night in nights]})


def published_nights(workspace: Workspace, site: str) -> list[Night]:
    """The site's followed runs that had a visit, oldest first. A night that was run again starts afresh."""
    stored = read_json(_path(workspace, site))["nights"] if _path(workspace, site).exists() else []
    known, files = list(map(Night.model_validate, stored)), workspace.published(site)
    of_files, clock = {night.as_of: night for night in known if not night.ticks}, _Clock(workspace.settings(), site)
    outcome_of = cache(lambda version: read_card(workspace, version).outcome)

    def describe(as_of: datetime, table: pl.DataFrame) -> Night:
        run_id, kind, version = table.select("run_id", "run_kind", "model_version").row(0)
        matured_at = as_of + outcome_of(version).horizon + outcome_of(version).recording_lag
        return Night(as_of=as_of, run_id=run_id, is_live=kind == "live", version=version, matured_at=matured_at)

    nights = []
    for as_of in _hourly(sorted(files), clock):
        before, modified_ns = of_files.get(as_of), files[as_of].stat().st_mtime_ns
        if before and before.modified_ns == modified_ns:
            nights.append(before)
        elif len(table := read_risks(workspace, site, as_of)):
            night = describe(as_of, table)
            night.modified_ns = modified_ns
            if before and before.run_id == night.run_id:
                night.read_at, night.has_events = before.read_at, before.has_events
            nights.append(night)

    # [retention] removes the oldest first.
    days = [night for night in known if night.ticks]
    days = list(dropwhile(lambda day: _table_at(workspace, site, day.ticks[-1]) is None, days))
    # Live ticks only ever come after all that was seen before.
    seen = max((night.as_ofs[-1] for night in known if night.is_live and night.as_of <= now()), default=None)
    for as_of, table in _one_an_hour(workspace, site, seen):
        if as_of not in files and len(table):
            _add_tick(days, describe(as_of, table), clock)
    return sorted([*nights, *days], key=lambda night: night.as_of)


def one_a_day(nights: Sequence[Night], settings: Settings, site: str) -> list[Night]:
    """Each date's night, or else its run nearest to the night's hour. So a day weighs the same under any schedule."""
    clock = _Clock(settings, site)
    return [
        min(same, key=lambda night: (clock.from_the_night(night.as_of) // _HOUR, bool(night.ticks), night.as_of))
        for _, same in groupby(nights, lambda night: clock.day(night.as_of))
    ]


def read_risks(workspace: Workspace, site: str, as_of: datetime) -> pl.DataFrame:
    """A published risk table. Raises EdriskError if it is damaged or gone."""
    if (table := _table_at(workspace, site, as_of)) is None:
        place = workspace.published_at(site, as_of) or f"The risk table of {site} for {stamp(as_of)}"
        raise EdriskError(f"{place} is damaged. Restore it from a backup, or run that night again.")
    return table


def followed_scores(workspace: Workspace, site: str, night: Night) -> pl.DataFrame:
    """The night's rows that have a risk. Ticks publish a departed visit again and again, and it is taken once."""
    if not night.ticks:
        return read_risks(workspace, site, night.as_of).drop_nulls("risk")
    # A night that was run later for a tick's as-of is followed by itself.
    tables = (_table_at(workspace, site, at) for at in night.ticks if not workspace.published_at(site, at))
    scores = pl.concat([polars_schema(RiskScores).to_frame(), *(table for table in tables if table is not None)])
    return once_an_hour(scores.drop_nulls("risk"))


def once_an_hour(scores: pl.DataFrame) -> pl.DataFrame:
    """A visit's first score of each hour, and of its departure."""
    return scores.filter(pl.struct("visit_id", "status", pl.col("scored_at").dt.truncate("1h")).is_first_distinct())


def _table_at(workspace: Workspace, site: str, as_of: datetime) -> pl.DataFrame | None:
    return next((table for _, table in published.tables(workspace, site, as_of - _INSTANT, as_of)), None)


def _hour(as_of: datetime) -> datetime:
    return as_of.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _hourly(as_ofs: Sequence[datetime], clock: _Clock) -> Iterator[datetime]:
    """All of a date's nights or, where there are more than it has hours, the first of each hour."""
    for _, group in groupby(as_ofs, clock.day):
        same = list(group)
        yield from same if len(same) <= _DAY // _HOUR else (next(hour) for _, hour in groupby(same, _hour))


def _one_an_hour(workspace: Workspace, site: str, seen: datetime | None) -> Iterator[tuple[datetime, pl.DataFrame]]:
    """The first table of each hour after that of `seen`. The others are not read."""
    while True:
        after = seen and _hour(seen) + _HOUR - _INSTANT
        # Bounded first, since listing all that follows at every step would take quadratic time.
        searches = (published.tables(workspace, site, after, through) for through in (after and after + _DAY, None))
        if (found := next(chain.from_iterable(searches), None)) is None:
            return
        seen = found[0]
        yield found


def _add_tick(days: list[Night], tick: Night, clock: _Clock) -> None:
    last = days[-1] if days else None
    if last and tick.as_of <= last.ticks[-1]:
        return
    if not last or (clock.day(last.as_of), last.version, last.is_live) != (
        clock.day(tick.as_of),
        tick.version,
        tick.is_live,
    ):
        days.append(tick.model_copy(update={"ticks": [tick.as_of]}))
        return
    nearest = min(last, tick, key=lambda night: clock.from_the_night(night.as_of))
    days[-1] = tick.model_copy(
        update={"as_of": nearest.as_of, "run_id": nearest.run_id, "ticks": [*last.ticks, tick.as_of]}
    )

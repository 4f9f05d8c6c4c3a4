"""When a site's past runs would have been, by the schedule in its settings."""

from datetime import UTC, datetime, time, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import polars as pl
from croniter import CroniterError, croniter

from edrisk.core.errors import EdriskError
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.settings.operations import MANUAL

# Few charts change within the hour, and replaying every five minutes would take twelve times as long.
CLOSEST_REPLAY = timedelta(hours=1)
_LEAD = timedelta(days=3)


def run_times(first: datetime, last: datetime, at: time, timezone: str) -> list[datetime]:
    """Each day's run, from a few before `first` through `last`."""
    days = pl.date_range((first - _LEAD).date(), (last + timedelta(days=1)).date(), eager=True)
    runs = (clock.instant(datetime.combine(day, at), timezone) for day in days)
    return [run for run in runs if run <= last]


def own_runs(settings: Settings, first: datetime, last: datetime) -> list[datetime] | None:
    """As `run_times` for a site that watches or has a cron schedule, at most hourly. None for one run a night."""
    if every := settings.watch.every:
        start = (first - _LEAD).astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        return pl.datetime_range(start, last.astimezone(UTC), max(every, CLOSEST_REPLAY), eager=True).to_list()
    if (cron := settings.schedule.nightly) in (None, MANUAL):
        return None
    runs = [first - _LEAD]
    try:
        times = croniter(cron, runs[0].astimezone(ZoneInfo(settings.timezone)))
        while runs[-1] <= last:
            runs.append(times.get_next(datetime).astimezone(UTC))
            times.set_current(
                (runs[-1] + CLOSEST_REPLAY - timedelta(seconds=1)).astimezone(ZoneInfo(settings.timezone))
            )
    except CroniterError:
        raise EdriskError(f"schedule.nightly in edrisk.toml, {cron!r}, is not a schedule that cron can read.") from None
    return list(takewhile(lambda run: run <= last, runs[1:]))

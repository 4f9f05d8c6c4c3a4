"""When a site's next run is due, and from when it is overdue."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter

from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.settings.operations import MANUAL

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
# Runs that a load or a person starts keep no exact time.
_UNTIMED_GRACE = 3 * _HOUR


class Deadline(NamedTuple):
    """A run is `due`, and overdue `after`. `missed` is when the first one was due that has not come, if any."""

    due: datetime
    after: datetime
    missed: datetime | None


def next_run(settings: Settings, site: str, as_ofs: Sequence[datetime], now: datetime) -> Deadline:
    """The first run that is not yet overdue, after the site's latest `as_ofs`, which are in order and not empty."""
    schedule, zone = settings.schedule, settings.timezone
    last = as_ofs[-1] + max(source.lag for source in settings.sources.values())
    is_untimed = schedule.nightly == MANUAL or bool(schedule.nightly_assets)
    at = last.astimezone(ZoneInfo(zone)) if is_untimed or _keeps_its_own_time(as_ofs) else schedule.nightly_at
    daily = f"{at.minute} {at.hour} * * *"

    def first_after(moment: datetime) -> datetime:
        # On the wall clock, so that an hour which daylight saving repeats is due once.
        local = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        with suppress(CroniterError):
            if schedule.nightly and not is_untimed:
                return clock.instant(croniter(schedule.nightly, local).get_next(datetime), zone)
        return clock.instant(croniter(daily, local).get_next(datetime), zone)

    grace = max(_UNTIMED_GRACE if is_untimed else _HOUR, 2 * schedule.night_time_limit)
    if readiness := settings.sources[site].readiness:
        grace += readiness.deadline
    first = first_after(last)
    due = first if now <= first + grace else first_after(now - grace)
    return Deadline(due, due + grace, None if due == first else first)


def _keeps_its_own_time(as_ofs: Sequence[datetime]) -> bool:
    """A site that starts its runs by cron need not have said when. Its last two lie whole days apart."""
    if len(as_ofs) < 2:
        return False
    days = (as_ofs[-1] - as_ofs[-2]) / _DAY
    return round(days) > 0 and abs(days - round(days)) <= 1.1 * _HOUR / _DAY

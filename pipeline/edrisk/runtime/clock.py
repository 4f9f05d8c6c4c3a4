"""The as-of: the moment after which nothing exists."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from edrisk.core.errors import EdriskError
from edrisk.settings.config import Settings


def now() -> datetime:
    """The present moment, in UTC."""
    return datetime.now(UTC)


def parse_time(text: str, settings: Settings, option: str = "--as-of") -> datetime:
    """An ISO time as a moment in UTC. Raises EdriskError, naming `option`, if it is no time from 1900 to 2999.

    Without an offset it is on the sites' clock if they share a zone, and otherwise on the workspace's.
    """
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or not 1900 <= moment.year <= 2999:
        raise EdriskError(f"{option} {text!r} is not a time. Write it as 2026-03-01T02:00 or 2026-03-01T02:00+01:00.")
    if moment.tzinfo is None:
        zones = {settings.timezone_of(site) for site in settings.sources}
        return instant(moment, zones.pop() if len(zones) == 1 else settings.timezone)
    return moment.astimezone(UTC)


def instant(local: datetime, timezone: str) -> datetime:
    """A zone's wall-clock time as a moment in UTC. Where daylight saving repeats or skips it, the later one."""
    return max(local.replace(tzinfo=ZoneInfo(timezone), fold=fold).astimezone(UTC) for fold in (0, 1))


def resolve_as_of(text: str | None, settings: Settings, started: datetime | None = None) -> datetime:
    """The given time, or else the start of the run less the longest lag of its sources."""
    if text:
        return parse_time(text, settings).replace(microsecond=0)
    lag = max(site.lag for site in settings.sources.values())
    return ((started or now()).astimezone(UTC) - lag).replace(microsecond=0)


def show(moment: datetime, timezone: str) -> str:
    """The moment for a message, on the zone's clock: "2026-03-01 02:00 CET"."""
    return moment.astimezone(ZoneInfo(timezone)).strftime("%Y-%m-%d %H:%M %Z")

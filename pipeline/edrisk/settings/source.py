"""Where a site's tables are and how to read them."""

from datetime import timedelta

from edrisk.settings.base import Duration, Section, Zone


class Source(Section):
    location: str
    timezone: Zone | None = None
    lag: Duration = timedelta(0)

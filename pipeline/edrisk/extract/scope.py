"""Which of a source's rows a run needs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from edrisk.settings.config import Site

# Where nobody arrived in a night's window, the last arrival is looked for this far before the as-of.
LONGEST_SILENCE = timedelta(days=30)


@dataclass(frozen=True)
class Window:
    """A night's visits: those that left at `start` or later, and open ones that arrived at `open_since` or later."""

    start: datetime
    open_since: datetime

    @classmethod
    def since(cls, start: datetime, source: Site, learned_stay: timedelta | None) -> Self:
        """A visit stays open for the site's `longest_stay` or, if that is not set, for the one its model learned."""
        longest_stay = source.longest_stay or learned_stay
        assert longest_stay
        return cls(start, open_since=start - longest_stay)


@dataclass(frozen=True)
class Scope:
    """The rows to extract: a night's `window`, or without one the whole history. Times carry a zone."""

    as_of: datetime
    window: Window | None = None

"""Which of a source's rows a run needs."""

from dataclasses import dataclass
from datetime import datetime, timedelta

# Where nobody arrived in a night's window, the last arrival is looked for this far before the as-of.
LONGEST_SILENCE = timedelta(days=30)


@dataclass(frozen=True)
class Window:
    """A night's visits: those that left at `start` or later, and open ones that arrived at `open_since` or later."""

    start: datetime
    open_since: datetime


@dataclass(frozen=True)
class Scope:
    """The rows to extract: a night's `window`, or without one the whole history. Times carry a zone."""

    as_of: datetime
    window: Window | None = None

"""How each day went at a site, month by month."""

import calendar
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from edrisk.reports.ledger import Line

ON_THE_DAY, FILLED_IN, STOPPED, MISSED = "on the day", "filled in", "stopped", "missed"


class Day(NamedTuple):
    """`fate` is None before the site's first run."""

    day: date
    fate: str | None
    run: Line | None


class Calendar(NamedTuple):
    """A site's months up to its last day, and how many of their days had each fate."""

    months: list[list[Day]]
    tally: Counter[str | None]


def calendar_of(runs: Sequence[Line], first: date, last: date) -> Calendar:
    """The months from `first` through `last`, on each of which days the site should have had one of these runs."""
    live: dict[date, Line] = {}
    backfills: dict[date, Line] = {}
    for run in sorted(runs, key=lambda run: run.started_at):
        if run.kind == "live":
            live[run.day] = run
        elif run.status == "published" or run.day not in backfills or backfills[run.day].status != "published":
            backfills[run.day] = run

    def on(day: date) -> Day:
        run, backfill = live.get(day), backfills.get(day)
        if run and run.status == "published":
            return Day(day, ON_THE_DAY, run)
        if backfill and backfill.status == "published":
            return Day(day, FILLED_IN, backfill)
        return Day(day, STOPPED if run or backfill else MISSED if first <= day <= last else None, run or backfill)

    months, start = [], first.replace(day=1)
    while start <= last:
        months.append([on(start + timedelta(days=n)) for n in range(calendar.monthrange(start.year, start.month)[1])])
        start = months[-1][-1].day + timedelta(days=1)
    if months:
        del months[-1][last.day :]
    return Calendar(months, Counter(day.fate for month in months for day in month))

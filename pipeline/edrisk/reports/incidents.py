"""What came after a night that published nothing: when risks came again, and what became of its patients."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import polars as pl

from edrisk.core import damage
from edrisk.reports.ledger import Ledger, Line, as_lines
from edrisk.settings.config import LONGEST_WINDOW
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace

SCORED, TOO_LATE, NEVER = "scored", "too late", "never"


class Sequel(NamedTuple):
    """Published nights of the stop's site: the last `before` it, and the first at or after its as-of.

    `catch_up` is the first whose window reached back to the stop, which after a week without risks takes a backfill.
    """

    before: Line | None
    end: Line | None
    catch_up: Line | None


class Unscored(NamedTuple):
    """The patients whom a stopped night would have scored, and once it is caught up, how many had each fate."""

    n_patients: int
    fates: dict[str, int]


def sequel_of(stop: Line, lines: pl.DataFrame, now: datetime) -> Sequel:
    """From the ledger's lines."""
    published, as_of = lines.filter(site=stop.site, status="published"), pl.col("as_of")
    # A night with a mistyped as-of in the future ends nothing.
    later = published.filter(as_of >= stop.as_of, (as_of <= now) | (stop.as_of > now)).sort("started_at")
    found = (
        published.filter(as_of < stop.as_of).tail(1),
        later.head(1),
        later.filter(as_of <= stop.as_of + LONGEST_WINDOW).head(1),
    )
    return Sequel(*(next(iter(as_lines(frame)), None) for frame in found))


def changed_stops(ledger: Ledger, now: datetime) -> Iterator[Line]:
    """The stopped and failed nights whose sequel has changed with the ledger, so that their pages are out of date."""
    changed = {line.run_id for line in ledger.changed}
    for site in {line.site for line in ledger.changed if line.site}:
        nights, is_new = ledger.lines.filter(site=site), pl.col("run_id").is_in(list(changed))
        is_published, as_of = pl.col("status") == "published", pl.col("as_of")
        is_near = as_of >= as_of.filter(is_new).min() - LONGEST_WINDOW
        was_open = (as_of > as_of.filter(is_published, ~is_new, as_of <= now).max()).fill_null(True)
        for stop in as_lines(nights.filter(~is_published, is_near | was_open)):
            _, end, catch_up = sequel_of(stop, nights, now)
            if end and changed & {stop.run_id, end.run_id, (catch_up or end).run_id}:
                yield stop


def unscored(workspace: Workspace, stop: Line, sequel: Sequel) -> Unscored | None:
    """None if the night ended before it knew its patients."""
    path = artifacts.DUE_VISITS.kept_in(workspace.runs / stop.run_id)
    if not path.exists():
        return None
    with damage.tolerated():
        due = damage.read_parquet(path).filter("needs_risk").select("visit_id")
        if sequel.before:
            # With several runs a day, those who left before the last one have had their final risk.
            due = due.join(_risks(workspace, sequel.before).filter(status="departed"), on="visit_id", how="anti")
        if not sequel.catch_up:
            return Unscored(len(due), {})
        later = due.join(_risks(workspace, sequel.catch_up), on="visit_id", how="left").select("risk", "status")
        fates = Counter(
            SCORED if risk is not None else TOO_LATE if status == "event_recorded" else NEVER
            for risk, status in later.iter_rows()
        )
        return Unscored(len(due), {fate: fates[fate] for fate in (TOO_LATE, NEVER, SCORED) if fates[fate]})
    return None


def n_scored(workspace: Workspace, night: Line) -> int | None:
    """How many visits a published night scored; None if its record cannot be read."""
    with damage.tolerated():
        return _risks(workspace, night)["risk"].count()
    return None


def _risks(workspace: Workspace, night: Line) -> pl.DataFrame:
    return damage.read_parquet(artifacts.RISKS.kept_in(workspace.runs / night.run_id), ["visit_id", "status", "risk"])

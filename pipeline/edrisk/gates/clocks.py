"""Signs that a table's clock, or every table's, is off by hours."""

from datetime import timedelta

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.gates.facts import Fact, rate
from edrisk.gates.previous_nights import last_arrivals
from edrisk.runtime import clock
from edrisk.schemas.profile import ClockProfile, Profile
from edrisk.workspace.run import Run

FEWEST_VISITS = 30
# A shift that began during the day shows in the latest arrivals only.
PERIODS = (24, 12, 6)


def delays(db: DuckDBPyConnection) -> dict[str, pl.DataFrame]:
    """By clock, a row per visit with the hours of `delay` to its first row, and its arrival's `hours_ago`."""
    parts = db.sql(read_sql("gates/delays")).pl().partition_by("clock", as_dict=True)
    return {name: rows for (name,), rows in parts.items()}


def learn_clocks(db: DuckDBPyConnection) -> dict[str, ClockProfile]:
    """By clock, the delays that count as early or late and how common each is, where enough visits show it."""
    clocks = {}
    for name, rows in delays(db).items():
        # A night sees no longer delays than this.
        delay = rows.filter(pl.col("delay") <= max(PERIODS))["delay"].to_numpy()
        if len(delay) >= FEWEST_VISITS:
            early, late = min(np.quantile(delay, 0.1) - 1, -0.25), np.median(delay) + 2
            clocks[name] = ClockProfile(
                early=round(early, 2),
                late=round(late, 2),
                # Recent arrivals have only their quickest rows yet, among which the early ones weigh more.
                early_share=round((delay < early).sum() / max((delay < 3).sum(), 1), 3),
                late_share=round((delay > late).mean(), 3),
            )
    return clocks


def delay_facts(db: DuckDBPyConnection, profile: Profile, window_hours: float) -> dict[str, list[Fact]]:
    """The frames `early_rows` and `late_rows`: by clock and period, the visits outside the profile's delays."""
    early, late = [], []
    for name, rows in delays(db).items():
        if baseline := profile.clocks.get(name):
            for hours in dict.fromkeys((window_hours, *PERIODS)):
                delay = rows.filter(pl.col("hours_ago") < hours)["delay"]
                unit = f"arrivals of the last {min(hours, window_hours):.3g} hours"
                before, after = int((delay < baseline.early).sum()), int((delay > baseline.late).sum())
                early.append(rate(name, before, len(delay), baseline.early_share, "dated too early", unit))
                # Waits grow for everyone at once, so late rows are never as unlikely as the history makes them look.
                late_share = max(baseline.late_share, 0.15)
                late.append(rate(name, after, len(delay), late_share, "dated hours later than usual", unit))
    return {"early_rows": early, "late_rows": late}


def future_facts(db: DuckDBPyConnection, run: Run) -> list[Fact]:
    """By table, the open visits with a row dated up to a day after the real time.

    Orders are left out, since they may be planned.
    """
    now = clock.now()
    if run.plan.as_of > now:
        return []
    counts = db.execute(
        """SELECT source_table, count(DISTINCT visit) FILTER (stamp BETWEEN $soonest AND $latest), count(DISTINCT visit)
        FROM (
            SELECT 'emg_visit' AS source_table, visit_id, departed_at AS stamp FROM emg_visit
            UNION ALL SELECT 'emg_observation', visit_id, observed_at FROM emg_observation
            UNION ALL SELECT 'lab_result', visit_id, resulted_at FROM lab_result JOIN lab_master USING (test_id)
        ) JOIN stays USING (visit_id) WHERE stays.departed_at IS NULL GROUP BY ALL ORDER BY ALL""",
        {"soonest": now + timedelta(minutes=30), "latest": now + timedelta(hours=26)},
    ).fetchall()
    return [rate(table, ahead, total, 0, "dated after the present time") for table, ahead, total in counts]


def moved_facts(db: DuckDBPyConnection, run: Run, site: str) -> list[Fact]:
    """How many of the last published night's or tick's visits now have an arrival an hour or more away.

    Even a few show a shift of every table at once.
    """
    tonight, facts = db.sql("SELECT visit_id, arrived_at::TIMESTAMPTZ AS tonight FROM stays").pl(), []
    for previous in last_arrivals(run, site):
        both = previous.join(tonight, on="visit_id")
        moved = int(((both["tonight"] - both["arrived_at"]).abs() >= timedelta(hours=1)).sum())
        what = "arrived_at has moved by an hour or more since the last night"
        facts.append(rate("emg_visit", moved, len(both), 0, what))
    return facts

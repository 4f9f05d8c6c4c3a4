"""Replays a schedule over held-out visits. Runs score other moments than the landmarks do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.evaluation.schedule import run_times
from edrisk.runtime.engine import lookups, set_variables
from edrisk.settings.config import LONGEST_WINDOW, Settings
from edrisk.snapshots import build
from edrisk.snapshots.frames import PATIENT

# The bands need only quantiles of the validation period's scores, and this many patients fix those well.
MOST_VALIDATION_PATIENTS = 30_000
HOURS_BETWEEN_RUNS = (24, 12, 6, 3, 1)


@dataclass(frozen=True)
class Replay:
    """One site's replayed runs.

    `scores` has a row for each in the table `moments`: its `period`, `as_of` and `is_mature`. `visits` are the test
    period's that a mature night listed. `warned` says whether a run scored the visit before its event, and
    `warned_<n>h` whether one every n hours would have.
    """

    scores: pl.DataFrame
    visits: pl.DataFrame


def assign_periods(db: DuckDBPyConnection, by_period: Mapping[str, pl.DataFrame], seed: int) -> pl.DataFrame:
    """The visits of the validation and test periods, from the rows of the three periods.

    Visits that gave no landmark are among them, since an event soon after arrival is one that the nights miss.
    Patients of another period are not.
    """
    starts = {
        name: pl.lit(by_period[name]["arrived_at"].min()).dt.replace_time_zone(None) for name in ("validation", "test")
    }
    own_periods = pl.concat(rows.select(PATIENT, own_period=pl.lit(name)).unique() for name, rows in by_period.items())
    arrival = pl.col("arrived_at")
    period = pl.when(arrival >= starts["test"]).then(pl.lit("test"))
    visits = (
        db.sql("SELECT visit_id, patient_id, arrived_at FROM visits")
        .pl()
        .filter(arrival >= starts["validation"])
        .select("visit_id", PATIENT, period=period.otherwise(pl.lit("validation")))
        .join(own_periods, on="patient", how="left")
        .filter(pl.col("own_period").fill_null(pl.col("period")) == pl.col("period"))
    )
    patients = visits.filter(period="validation")["patient"].unique().sort()
    sampled = patients.sample(min(len(patients), MOST_VALIDATION_PATIENTS), seed=seed).implode()
    return visits.filter((pl.col("period") == "test") | pl.col("patient").is_in(sampled)).select("visit_id", "period")


def replay(
    db: DuckDBPyConnection,
    site: str,
    periods: pl.DataFrame,
    since: datetime,
    as_of: datetime,
    settings: Settings,
    longest_stay: timedelta,
    runs: Sequence[datetime] | None = None,
) -> Replay:
    """Fill the table `moments` with what each of `runs`, or each night from `since` to `as_of`, would have scored.

    `periods` names the visits to replay, and comes from `assign_periods`.
    """
    outcome, follows_patients = settings.outcome, settings.sources[site].records_events_after_departure
    nights = run_times(since, as_of, settings.schedule.nightly_at, settings.timezone_of(site))
    runs = runs or nights
    windows = [
        (run, max(min(run - settings.scoring.window, last), run - LONGEST_WINDOW)) for last, run in pairwise(runs)
    ]
    # By the nights, so that every schedule is judged on the same events.
    mature = [run for run in nights if run + outcome.horizon + outcome.recording_lag <= as_of]
    set_variables(
        db,
        horizon=outcome.horizon,
        longest_stay=longest_stay,
        mature_through=mature[-1] if mature else nights[0],
        follows_patients=build.records_events_after_departure(db) if follows_patients is None else follows_patients,
    )
    lookups(db, periods=periods, nights=_times(windows, "as_of", "window_start"))
    db.execute(read_sql("snapshots/replay"))

    visits = db.sql(read_sql("snapshots/replayed_events")).pl()
    visits = visits.with_columns(
        warned=_is_warned(visits, _times([(run,) for run in runs], "as_of")["as_of"], settings)
    )
    for hours in HOURS_BETWEEN_RUNS:
        step = timedelta(hours=hours)
        times = _times([(run + n * step,) for run in nights for n in range(24 // hours)], "as_of").sort("as_of")
        visits = visits.with_columns(_is_warned(visits, times["as_of"], settings).alias(f"warned_{hours}h"))
    scores = db.sql("SELECT period, as_of, is_mature FROM moments ORDER BY snapshot").pl()
    in_utc = pl.col(pl.Datetime).dt.replace_time_zone("UTC")
    return Replay(scores.with_columns(in_utc), visits.with_columns(in_utc))


def _times(rows: Sequence[tuple[datetime, ...]], *names: str) -> pl.DataFrame:
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.Datetime("us", "UTC")), orient="row")
    return frame.with_columns(pl.all().dt.replace_time_zone(None))


def _is_warned(visits: pl.DataFrame, runs: pl.Series, settings: Settings) -> pl.Expr:
    """Whether a run between arrival and the event scored a moment within the horizon before it."""
    earliest = visits.select(pl.max_horizontal("arrived_at", pl.col("event_at") - settings.outcome.horizon))
    first_run = runs.extend_constant(None, 1).gather(runs.search_sorted(earliest.to_series(), "left"))
    return (pl.lit(first_run) < pl.col("event_at")).fill_null(False)

"""What a site's live alerts asked of staff, and which events they warned of."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from edrisk.evaluation.metrics import Estimate, ratios
from edrisk.monitoring.performance import PERSON, Count, patient_numbers
from edrisk.settings.config import Outcome

SHIFT = timedelta(hours=8)


@dataclass(frozen=True)
class LiveAlerts:
    """Every count comes with its number of patients, which decides whether it may be shown."""

    alerts: Count
    per_shift: float
    caught: Count
    missed: Count
    sensitivity: Estimate
    # The median and quartiles, from the first alert to the event.
    hours_of_warning: tuple[float, ...]
    # Of the alerts whose outcome is known.
    true: Count
    false: Count
    true_share: Estimate


def judge_alerts(
    alerts: pl.DataFrame,
    events: pl.DataFrame,
    outcome: Outcome,
    span: tuple[datetime, datetime],
    n_days: int,
    follows_patients: bool,
) -> LiveAlerts:
    """Hold a site's `Alerts` against its `Events`, between the first and last of its live runs, on `n_days` days.

    An alert warns of an event that comes after it was raised, and within the horizon of its last high score. Every
    other event is missed, also one that came before the patient had any score.
    """
    first, last = span
    raised_at = pl.coalesce("notified_at", pl.when(run_kind="live").then("opened_at"))
    alerts = alerts.with_columns(raised_at=raised_at, person=PERSON).filter(pl.col("raised_at") <= last)
    events = events.with_columns(person=PERSON).unique(["person", "event_at"]).sort("person", "event_at")
    # A patient may have been identified only after the alert ended.
    pairs = pl.concat(
        alerts.filter(~pl.col("is_after_event"))
        .select("alert_id", "raised_at", "last_high_at", "visit_id", key=key)
        .join(events.select("person", "event_at", filed_under="visit_id", key=key), on="key")
        for key in ("person", "visit_id")
    )
    event_at = pl.col("event_at")
    warnings = pairs.filter(event_at > pl.col("raised_at"), event_at <= pl.col("last_high_at") + outcome.horizon)
    earliest = warnings.group_by("person", "event_at").agg(pl.min("raised_at"))
    events = events.filter(event_at.is_between(first, last, closed="right")).join(
        earliest, on=["person", "event_at"], how="left", maintain_order="left"
    )
    hours = events.select((event_at - pl.col("raised_at")) / timedelta(hours=1)).to_series()

    alerts = alerts.filter(pl.col("raised_at") >= first).sort("alert_id")
    # The event had happened, and was recorded late.
    too_late = pairs.filter(event_at <= pl.col("raised_at"), filed_under=pl.col("visit_id"))
    judged = alerts.filter(
        ~pl.col("is_after_event"),
        ~pl.col("alert_id").is_in(too_late["alert_id"].implode()),
        pl.col("last_high_at") + outcome.horizon + outcome.recording_lag <= last,
        (pl.col("status") != "departed") | follows_patients,
    )
    is_true, is_caught = judged["alert_id"].is_in(warnings["alert_id"].implode()), hours.is_not_null()
    return LiveAlerts(
        alerts=Count.of(alerts),
        per_shift=len(alerts) / (n_days * timedelta(days=1) / SHIFT),
        caught=Count.of(events.filter(is_caught)),
        missed=Count.of(events.filter(~is_caught)),
        sensitivity=_share(is_caught, events),
        hours_of_warning=tuple(np.quantile(hours.drop_nulls(), [0.5, 0.25, 0.75])) if hours.count() else (),
        true=Count.of(judged.filter(is_true)),
        false=Count.of(judged.filter(~is_true)),
        true_share=_share(is_true, judged),
    )


def _share(hits: pl.Series, rows: pl.DataFrame) -> Estimate:
    return ratios([(hits.to_numpy(), np.ones(len(rows)))], patient_numbers(rows))[0]

"""Counts what a replayed schedule's alerts would have asked of staff and what they would have caught."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from edrisk.evaluation.metrics import figures, ratios
from edrisk.evaluation.replay import HOURS_BETWEEN_RUNS
from edrisk.safety.episodes import IS_HIGH, mark
from edrisk.settings.config import BandCuts
from edrisk.snapshots.frames import PATIENT

# The usual triggers for an urgent review.
NEWS2_TRIGGER, TRIAGE_TRIGGER = 5, 2
IS_FLAGGED = pl.col("has_red_flag")
VISIT = ["site", "visit_id"]
_EVENT = ["site", "patient", "event_at"]


@dataclass(frozen=True)
class Trigger:
    """A way to alert, as a filter on scores. With a `cut`, a risk must fall clearly below it for an alert to end."""

    rule: pl.Expr
    cut: float | None = None


def triggers(cuts: BandCuts, scores: pl.DataFrame) -> dict[str, Trigger]:
    """The bands, the red flags, and triage and NEWS2 where recorded."""
    found = {band: Trigger(pl.col("risk") >= cut, cut) for band, cut in reversed(list(cuts))}
    found |= {
        "red_flag": Trigger(IS_FLAGGED),
        "red_flag_alone": Trigger(IS_FLAGGED & ~found["high"].rule),
        "either": Trigger(IS_FLAGGED | found["high"].rule, cuts.high),
    }
    if scores["triage_level"].count():
        found["triage"] = Trigger(pl.col("triage_level") <= TRIAGE_TRIGGER)
    if scores["news2"].count():
        found["news2"] = Trigger(pl.col("news2") >= NEWS2_TRIGGER)
    return found


def episodes(scores: pl.DataFrame, trigger: Trigger, settle: timedelta) -> pl.DataFrame:
    """The scores that meet the trigger, each with the number of the `episode` that staff would have seen it in."""
    banded = scores.with_columns(risk_band=pl.when(trigger.rule).then(pl.lit("high")), high_cut=trigger.cut or np.inf)
    return mark(banded, settle, by=VISIT).filter(IS_HIGH)


def alert_figures(
    scores: pl.DataFrame, visits: pl.DataFrame, alerts: Mapping[str, Trigger], settle: timedelta, seed: int
) -> dict[str, Any]:
    """Each trigger's number of alerts, sensitivity, PPV and lead time, beside the totals.

    `scores` are the test period's, from mature runs. An alert is an episode, however many scores it spans, and an event
    that several visits share is counted once.
    """
    scores, visits = scores.with_columns(PATIENT), visits.with_columns(PATIENT)
    events = (
        visits.drop_nulls("event_at")
        .group_by(_EVENT)
        .agg(pl.col("^warned.*$").any(), is_at_arrival=(pl.col("event_at") <= pl.col("arrived_at")).all())
        .sort(_EVENT)
    )
    labelled = scores.drop_nulls("has_event")
    return {
        "n_visits": len(visits),
        "n_scores": len(scores),
        "n_unlabelled": len(scores) - len(labelled),
        "n_events": len(events),
        "n_events_at_arrival": events["is_at_arrival"].sum(),
        "n_followed": labelled["has_event"].sum(),
        "figures": figures(labelled["has_event"].to_numpy(), labelled["risk"].to_numpy()),
        "n_scored_in_time": events["warned"].sum(),
        "scored_before": [{"hours": n, "n_events": events[f"warned_{n}h"].sum()} for n in HOURS_BETWEEN_RUNS],
        "alerts": [
            {"name": name} | _trigger(episodes(scores, trigger, settle), events, seed)
            for name, trigger in alerts.items()
        ],
    }


def _trigger(alerts: pl.DataFrame, events: pl.DataFrame, seed: int) -> dict[str, Any]:
    by_episode = alerts.drop_nulls("has_event").group_by("episode", maintain_order=True)
    labelled = by_episode.agg(pl.first("patient"), pl.any("has_event"))
    first = alerts.filter("has_event").group_by(_EVENT).agg(pl.col("as_of").min())
    lead = (pl.col("event_at") - pl.col("as_of")) / timedelta(hours=1)
    leads = events.join(first, on=_EVENT, how="left", maintain_order="left").select(lead).to_series()

    def share(hits: pl.Series, frame: pl.DataFrame) -> tuple[float, ...]:
        return ratios([(hits.to_numpy(), np.ones(len(frame)))], frame["patient"].rank("dense").to_numpy(), seed)[0]

    return {
        "n_alerts": alerts["episode"].n_unique(),
        "n_visits": alerts.n_unique(VISIT),
        "n_labelled": len(labelled),
        "n_true": labelled["has_event"].sum(),
        "n_caught": leads.count(),
        "sensitivity": share(leads.is_not_null(), events),
        "ppv": share(labelled["has_event"], labelled),
        "lead_hours": [leads.quantile(q, "linear") for q in (0.5, 0.25, 0.75)],
    }

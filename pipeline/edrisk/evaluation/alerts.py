"""Sets the bands, and counts what their alerts would have asked of staff and what they would have caught."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from edrisk.evaluation.metrics import figures, ratios
from edrisk.evaluation.replay import HOURS_BETWEEN_RUNS
from edrisk.models.calibration import Calibrator, to_risk
from edrisk.settings.config import BandCuts, Bands
from edrisk.snapshots.frames import PATIENT

# The usual triggers for an urgent review.
NEWS2_TRIGGER, TRIAGE_TRIGGER = 5, 2
_EVENT = ["site", "patient", "event_at"]


def band_cuts(bands: Bands, risks: np.ndarray) -> BandCuts:
    """The settings' fixed thresholds, or else cuts that keep these risks within the alert budget.

    Each such cut lies just above the highest risk that its budget cannot take, so that ties never overspend it.
    """
    if bands.thresholds:
        return bands.thresholds
    falling = np.sort(risks)[::-1]
    above = {band: falling[int(share * len(risks))] for band, share in bands.alert_budget}
    return BandCuts(**{band: float(expit(logit(risk) + 1e-6)) for band, risk in above.items()})


def recalibrated(cuts: BandCuts, before: Calibrator, after: Calibrator) -> BandCuts:
    """The same raw scores as risks under another calibrator, so that each band keeps its share."""
    scores = (logit([cut for _, cut in cuts]) - before.intercept_) / before.slope_
    return BandCuts(**dict(zip(BandCuts.model_fields, to_risk(after.transform(scores)).tolist(), strict=True)))


def triggers(cuts: BandCuts, scores: pl.DataFrame) -> dict[str, pl.Expr]:
    """Each way to alert, as a filter on `scores`: the bands, the red flags, and triage and NEWS2 where recorded."""
    found = {band: pl.col("risk") >= cut for band, cut in reversed(list(cuts))}
    is_flagged = pl.col("has_red_flag")
    found |= {
        "red_flag": is_flagged,
        "red_flag_alone": is_flagged & ~found["high"],
        "either": is_flagged | found["high"],
    }
    if scores["triage_level"].count():
        found["triage"] = pl.col("triage_level") <= TRIAGE_TRIGGER
    if scores["news2"].count():
        found["news2"] = pl.col("news2") >= NEWS2_TRIGGER
    return found


def alert_figures(
    scores: pl.DataFrame, visits: pl.DataFrame, alerts: Mapping[str, pl.Expr], seed: int
) -> dict[str, Any]:
    """Each trigger's number of alerts, sensitivity, PPV and lead time, beside the totals.

    `scores` are the test period's, from mature nights. An event that several visits share is counted once.
    """
    scores, visits = scores.with_columns(PATIENT), visits.with_columns(PATIENT)
    events = (
        visits.drop_nulls("event_at")
        .group_by(_EVENT)
        .agg(pl.col(r"^warned_\d+h$").any(), is_at_arrival=(pl.col("event_at") <= pl.col("arrived_at")).all())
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
        "scored_before": [{"hours": n, "n_events": events[f"warned_{n}h"].sum()} for n in HOURS_BETWEEN_RUNS],
        "alerts": [{"name": name} | _trigger(scores.filter(rule), events, seed) for name, rule in alerts.items()],
    }


def _trigger(alerts: pl.DataFrame, events: pl.DataFrame, seed: int) -> dict[str, Any]:
    labelled = alerts.drop_nulls("has_event")
    first = labelled.filter("has_event").group_by(_EVENT).agg(pl.col("as_of").min())
    lead = (pl.col("event_at") - pl.col("as_of")) / timedelta(hours=1)
    leads = events.join(first, on=_EVENT, how="left", maintain_order="left").select(lead).to_series()

    def share(hits: pl.Series, frame: pl.DataFrame) -> tuple[float, ...]:
        return ratios([(hits.to_numpy(), np.ones(len(frame)))], frame["patient"].rank("dense").to_numpy(), seed)[0]

    return {
        "n_alerts": len(alerts),
        "n_visits": alerts.n_unique(["site", "visit_id"]),
        "n_labelled": len(labelled),
        "n_true": labelled["has_event"].sum(),
        "n_caught": leads.count(),
        "sensitivity": share(leads.is_not_null(), events),
        "ppv": share(labelled["has_event"], labelled),
        "lead_hours": [leads.quantile(q, "linear") for q in (0.5, 0.25, 0.75)],
    }

"""The alerts that staff would have seen: who got them, and what NEWS2 and triage catch with as many."""

from bisect import bisect_left
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from edrisk.evaluation.alerts import Trigger, episodes
from edrisk.evaluation.metrics import ratios
from edrisk.evaluation.performance import NOT_RECORDED, age_band
from edrisk.snapshots.frames import PATIENT

_EVENT = ["site", "patient", "event_at"]
# Higher is more urgent.
_STAFF_SCORES = {"news2": pl.col("news2"), "triage": -pl.col("triage_level")}


def staff_alerts(
    scores: pl.DataFrame, visits: pl.DataFrame, shown: Trigger, settle: timedelta, seed: int
) -> dict[str, Any]:
    """`groups` and `at_same_alerts` for the alerts of `shown`. The totals are those of `alert_figures`."""
    if scores.is_empty():
        return {}
    scores = scores.with_columns(PATIENT)
    visits = visits.with_columns(PATIENT, sex=pl.col("sex").fill_null(NOT_RECORDED))
    visits = visits.with_columns(age=age_band().fill_null(NOT_RECORDED))
    # An event that several visits share belongs to the last of them.
    events = visits.drop_nulls("event_at").sort(*_EVENT, "arrived_at").unique(_EVENT, keep="last", maintain_order=True)
    alerts, is_caught = _outcomes(episodes(scores, shown, settle), events)
    events = events.with_columns(is_caught=is_caught)
    return {
        "groups": {column: _by_group(column, visits, events, alerts) for column in ("sex", "age", "site")},
        "at_same_alerts": [
            {"name": name} | _with_as_many(len(alerts), score, scores, events, settle, seed)
            for name, score in _STAFF_SCORES.items()
            if len(alerts) and scores.select(score.count()).item()
        ],
    }


def _outcomes(alerted: pl.DataFrame, events: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """A row for each alert, whose `is_true` is null if its outcome cannot be known; and whether each event had one."""
    alerts = alerted.group_by("episode").agg(pl.first("site", "visit_id"), is_true=pl.max("has_event"))
    warned = alerted.filter("has_event").select(_EVENT).unique().with_columns(is_warned=True)
    is_caught = events.join(warned, on=_EVENT, how="left", maintain_order="left")["is_warned"].is_not_null()
    return alerts, is_caught.to_numpy()


def _by_group(column: str, visits: pl.DataFrame, events: pl.DataFrame, alerts: pl.DataFrame) -> list[dict[str, Any]]:
    alerts = alerts.join(visits, on=["site", "visit_id"])
    counts = visits.group_by(column).agg(n_visits=pl.len())
    for each in (
        events.group_by(column).agg(n_events=pl.len(), n_caught=pl.sum("is_caught")),
        alerts.group_by(column).agg(n_labelled=pl.count("is_true"), n_true=pl.sum("is_true")),
    ):
        counts = counts.join(each, on=column, how="left")
    return counts.fill_null(0).sort(column).rename({column: "name"}).to_dicts()


def _with_as_many(
    n_alerts: int, score: pl.Expr, scores: pl.DataFrame, events: pl.DataFrame, settle: timedelta, seed: int
) -> dict[str, Any]:
    """What a score in whole points catches with `n_alerts`, or with all that it can raise if that is fewer.

    No threshold gives just that many, so this is the mean result of drawing lots among the patients on the borderline.
    `lead` is the share of all events that the model catches more.
    """
    thresholds = [np.inf, *scores.select(score.drop_nulls().unique().sort(descending=True)).to_series()]

    @cache
    def at(place: int) -> tuple[np.ndarray, np.ndarray]:
        alerts, is_caught = _outcomes(episodes(scores, Trigger(score >= thresholds[place]), settle), events)
        return np.array([len(alerts), alerts["is_true"].count(), alerts["is_true"].sum()]), is_caught

    place = bisect_left(range(len(thresholds)), n_alerts, lo=1, hi=len(thresholds) - 1, key=lambda n: at(n)[0][0])
    (fewer, caught_by_fewer), (more, caught_by_more) = at(place - 1), at(place)
    weight = 1 if more[0] <= n_alerts else (n_alerts - fewer[0]) / (more[0] - fewer[0])
    counts, caught = (1 - weight) * fewer + weight * more, (1 - weight) * caught_by_fewer + weight * caught_by_more
    gains = events["is_caught"].to_numpy() - caught
    (lead,) = ratios([(gains, np.ones(len(events)))], events["patient"].rank("dense").to_numpy(), seed)
    names = ("n_alerts", "n_labelled", "n_true")
    return dict(zip(names, counts.tolist(), strict=True)) | {"n_caught": caught.sum(), "lead": lead}

"""Everything that monitoring shows of a site, from its live nights only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from edrisk.core import damage
from edrisk.evaluation.metrics import Estimate
from edrisk.monitoring.drift import Drift, measure_drift
from edrisk.monitoring.live_alerts import LiveAlerts, judge_alerts
from edrisk.monitoring.nights import Night, once_an_hour, one_a_day
from edrisk.monitoring.outcomes import follows_patients, stored_outcomes
from edrisk.monitoring.performance import PERSON, Performance, Yield, auroc_of, by_status, merged_yields
from edrisk.monitoring.summary import Summary
from edrisk.monitoring.verdict import OUTGROWN, reasons_to_retrain
from edrisk.settings.config import LONGEST_WINDOW, Settings
from edrisk.workspace import alerts, published
from edrisk.workspace.events import read_events
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, read_card, read_evidence

# Long enough to gather events, short enough for a recent fault to show, and a bound on the work.
PERIOD = timedelta(days=365)


@dataclass(frozen=True)
class Findings:
    """What a site's monitoring page shows.

    `card` is the model of the last live night; `current` is its performance, and `replaced` that of the others.
    """

    summary: Summary
    card: Card
    current: dict[str, Performance]
    replaced: dict[str, Performance]
    auroc: Estimate | None
    # That of the model's replayed runs, whose scores are of the same moments as the live ones.
    tested_auroc: float | None
    # By status and month. Months that are too small to show stand together, under the last of them.
    monthly: dict[str, dict[date, Yield]]
    unknown: dict[str, int]
    drift: Drift
    # None if the events cannot be read.
    alerts: LiveAlerts | None


def find(workspace: Workspace, site: str, live: Sequence[Night], as_of: datetime) -> Findings:
    """Judge the stored outcomes that matured in the last PERIOD, and the drift.

    `live` is oldest first and not empty.
    """
    card, settings = read_card(workspace, max(live, key=lambda night: night.as_ofs[-1]).version), workspace.settings()
    matured = [night for night in live if as_of - PERIOD < night.matured_at <= as_of]
    outcomes, daily = once_an_hour(stored_outcomes(workspace, site, matured)), one_a_day(live, settings, site)
    known, is_current = outcomes.drop_nulls("has_event"), pl.col("model_version") == card.version
    current, auroc = by_status(known.filter(is_current)), auroc_of(known.filter(is_current))
    tested_auroc, drift = _replayed_auroc(workspace, card), measure_drift(workspace, site, daily, card)

    monthly: dict[str, dict[date, Yield]] = {}
    months = known.with_columns(month=pl.col("as_of").dt.strftime("%Y-%m-01"))
    for (status,), rows in sorted(months.partition_by("status", as_dict=True).items()):
        merged = merged_yields(rows, pl.col("month"), rows["month"].unique().sort().to_list())
        monthly[status] = {date.fromisoformat(names[-1]): each for names, each in merged.items()}
    return Findings(
        summary=Summary(
            as_of=as_of,
            reasons=reasons_to_retrain(current, auroc, tested_auroc, drift.shifts, card.as_of, as_of)
            + ([OUTGROWN] if card.provisional and auroc else []),
            has_enough_events=any(figures.auroc for figures in current.values()),
            model_version=card.version,
        ),
        card=card,
        current=current,
        replaced=by_status(known.filter(~is_current)),
        auroc=auroc,
        tested_auroc=tested_auroc,
        monthly=monthly,
        unknown=dict(
            sorted(outcomes.drop_nulls("unknown_because").group_by("unknown_because").agg(PERSON.n_unique()).rows())
        ),
        drift=drift,
        alerts=_live_alerts(workspace, settings, site, live, card, as_of),
    )


def _replayed_auroc(workspace: Workspace, card: Card) -> float | None:
    if card.provisional:
        return None
    auroc = read_evidence(workspace, card.version)["nights"]["figures"]["auroc"]
    return auroc if auroc and math.isfinite(auroc) else None


def _live_alerts(
    workspace: Workspace, settings: Settings, site: str, live: Sequence[Night], card: Card, as_of: datetime
) -> LiveAlerts | None:
    runs = [at for night in live for at in night.as_ofs if at <= as_of]
    last = max(runs)
    first = min(at for at in runs if at > last - PERIOD)
    n_days = len(one_a_day([night for night in live if night.as_ofs[-1] >= first], settings, site))
    with damage.tolerated():
        # Only one run an hour is followed, and the alerts go on to the newest.
        since = published.tables(workspace, site, last, as_of)
        last = max((at for at, table in since if table["run_kind"].first() == "live"), default=last)
        # An earlier alert can have warned of the period's first events.
        episodes = alerts.episodes(workspace, site, first - card.outcome.horizon - LONGEST_WINDOW, last)
        events, follows = read_events(workspace, site), follows_patients(settings, site, card)
        return judge_alerts(episodes, events, card.outcome, (first, last), n_days, follows)
    return None

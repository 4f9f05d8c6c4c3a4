"""Everything that monitoring shows of a site, from its live nights only."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from edrisk.evaluation.metrics import Estimate
from edrisk.monitoring.drift import Drift, measure_drift
from edrisk.monitoring.nights import Night
from edrisk.monitoring.outcomes import stored_outcomes
from edrisk.monitoring.performance import Performance, Yield, auroc_of, by_status, yield_of
from edrisk.monitoring.summary import Summary
from edrisk.monitoring.verdict import OUTGROWN, reasons_to_retrain
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, read_card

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
    tested_auroc: float | None
    monthly: dict[str, dict[date, Yield]]
    unknown: dict[str, int]
    drift: Drift


def find(workspace: Workspace, site: str, live: Sequence[Night], as_of: datetime) -> Findings:
    """Judge the stored outcomes that matured in the last PERIOD, and the drift.

    `live` is oldest first and not empty.
    """
    card = read_card(workspace, live[-1].version)
    matured = [night for night in live if as_of - PERIOD < night.matured_at <= as_of]
    outcomes = stored_outcomes(workspace, site, matured)
    known, is_current = outcomes.drop_nulls("has_event"), pl.col("model_version") == card.version
    current, auroc = by_status(known.filter(is_current)), auroc_of(known.filter(is_current))
    tested_auroc, drift = card.tested("auroc"), measure_drift(workspace, site, live, card)

    monthly: dict[str, dict[date, Yield]] = {}
    months = known.with_columns(month=pl.col("as_of").dt.date().dt.month_start())
    for (status, month), rows in sorted(months.partition_by("status", "month", as_dict=True).items()):
        monthly.setdefault(status, {})[month] = yield_of(rows)
    return Findings(
        summary=Summary(
            as_of=as_of,
            reasons=reasons_to_retrain(current, auroc, tested_auroc, drift.shifts, card.as_of, as_of)
            + ([OUTGROWN] if card.provisional and auroc else []),
            has_enough_events=any(figures.auroc for figures in current.values()),
        ),
        card=card,
        current=current,
        replaced=by_status(known.filter(~is_current)),
        auroc=auroc,
        tested_auroc=tested_auroc,
        monthly=monthly,
        unknown=dict(sorted(outcomes["unknown_because"].drop_nulls().value_counts().rows())),
        drift=drift,
    )

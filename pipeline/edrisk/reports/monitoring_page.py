"""A site's monitoring page."""

import math
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TypeVar

import polars as pl
from markupsafe import Markup

from edrisk.monitoring import drift, verdict
from edrisk.monitoring.backdating import Backdating
from edrisk.monitoring.findings import PERIOD, Findings
from edrisk.monitoring.performance import FEWEST_EVENTS, Yield
from edrisk.monitoring.summary import Summary
from edrisk.reports.charts import Axis, Series, plot
from edrisk.reports.page import is_small, write_page
from edrisk.settings.base import format_duration
from edrisk.settings.config import Settings
from edrisk.workspace import Workspace

_N_CHARTED, _N_LISTED = 4, 12
K = TypeVar("K")


def withheld(parts: Mapping[K, Yield]) -> tuple[set[K], set[K]]:
    """The parts whose size, and those whose events, may not be shown beside their total."""

    def with_cover(small: set[K], counts: dict[K, int]) -> set[K]:
        # One hidden count would follow from the total, so the next smallest goes too.
        others = sorted((name for name in counts if name not in small), key=lambda name: counts[name] or math.inf)
        return small | set(others[:1]) if len(small) == 1 else small

    scores, events = ({name: getattr(each, n) for name, each in parts.items()} for n in ("n_scores", "n_events"))
    sizes = with_cover({name for name in parts if is_small(scores[name])}, scores)
    # A rate and its events would give the size away.
    small = {name for name in parts if is_small(events[name], scores[name] - events[name])}
    return sizes, with_cover(small | {name for name in sizes if events[name]}, events)


def _months_chart(status: str, months: dict[date, Yield]) -> Markup:
    _, hidden = withheld(months)
    shown = [each.observed if each.n_events and month not in hidden else None for month, each in months.items()]
    value, low, high = ([each[part] if each else None for each in shown] for part in range(3))
    predicted = [None if is_small(each.n_scores) else each.predicted for each in months.values()]
    return plot(
        verdict.WHO[status].capitalize(),
        [Series("observed", list(months), value, "points", low, high), Series("predicted", list(months), predicted)],
        Axis("Month", "date"),
        Axis("Scores followed by an event", "percent", low=0),
    )


def _weeks_chart(title: str, weekly: pl.DataFrame, subjects: pl.DataFrame, column: str, axis: Axis) -> Markup:
    series = []
    for kind, subject, name in subjects.select("kind", "subject", "name").iter_rows():
        rows = weekly.filter(kind=kind, subject=subject).sort("week")
        series.append(Series(name, rows["week"].to_list(), rows[column].to_list(), "both"))
    return plot(title, series, Axis("Week ending", "date"), axis)


def write_monitoring_page(
    workspace: Workspace,
    settings: Settings,
    site: str,
    summary: Summary,
    findings: Findings,
    backdating: Backdating | None,
) -> Path:
    card, weekly = findings.card, findings.drift.weekly
    items = {key: f"{item.name} ({item.unit})" if item.unit else item.name for key, item in card.items.items()}
    subject = pl.col("subject")
    shifts = findings.drift.shifts.filter("is_compared").with_columns(
        name=pl.when(kind="item")
        .then(subject.replace(items))
        .otherwise(subject.replace({status: f"Risk of {who}" for status, who in verdict.WHO.items()}))
        .replace({"age": "Age", "triage_level": "Triage level", "hours_since_arrival": "Hours since arrival"})
    )
    risks, inputs = shifts.filter(kind="risk").sort("subject", descending=True), shifts.filter(pl.col("kind") != "risk")
    charted = inputs.drop_nulls("shift").head(_N_CHARTED)
    weeks = (
        ("Scores", risks, "typical", Axis("Typical risk", "percent", low=0)),
        ("The inputs that moved most", charted, "shift", Axis("Shift, in standard deviations")),
    )
    return write_page(
        workspace.reports / "monitoring" / f"{site}.html",
        "monitoring.html",
        is_synthetic=settings.is_synthetic,
        site=site,
        timezone=settings.timezone_of(site),
        summary=summary,
        findings=findings,
        backdating=backdating,
        horizon=format_duration(card.outcome.horizon),
        period=PERIOD,
        fewest_events=FEWEST_EVENTS,
        limits=verdict,
        smallest_shift=drift.SMALLEST_SHIFT,
        withheld=withheld,
        month_charts=[_months_chart(*each) for each in reversed(findings.monthly.items()) if len(each[1]) > 1],
        week_charts=[
            _weeks_chart(title, weekly, rows, column, axis) for title, rows, column, axis in weeks if len(rows)
        ],
        shifts=pl.concat([risks, inputs.head(max(_N_LISTED, int(inputs["has_drifted"].sum())))]).to_dicts(),
        n_inputs=len(inputs),
        n_drifted=inputs["has_drifted"].sum(),
    )

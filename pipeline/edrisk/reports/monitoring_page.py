"""A site's monitoring page."""

from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from markupsafe import Markup

from edrisk.core.small_counts import MISSING, is_small, withheld_sizes_and_events
from edrisk.monitoring import drift, verdict
from edrisk.monitoring.backdating import Backdating
from edrisk.monitoring.findings import PERIOD, Findings
from edrisk.monitoring.live_alerts import SHIFT
from edrisk.monitoring.performance import FEWEST_EVENTS, Yield
from edrisk.monitoring.summary import Summary
from edrisk.reports.charts import Axis, Series, plot
from edrisk.reports.page import write_page
from edrisk.settings.base import format_duration
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace

_N_CHARTED, _N_LISTED = 4, 12


def hidden_groups(groups: Mapping[str, Yield]) -> tuple[set[str], set[str]]:
    """The groups whose size, and those whose events, may not be shown beside their total."""
    return withheld_sizes_and_events({name: (each.n_patients, each.n_cases) for name, each in groups.items()})


def _months_chart(status: str, months: dict[date, Yield]) -> Markup | None:
    _, hidden = hidden_groups({str(month): each for month, each in months.items()})
    shown = [each.observed if each.n_cases and str(month) not in hidden else None for month, each in months.items()]
    if len(months) < 2 or not any(shown):
        return None
    value, low, high = ([each[part] if each else None for each in shown] for part in range(3))
    predicted = [None if is_small(each.n_patients) else each.predicted for each in months.values()]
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
    """Write reports/monitoring/SITE.html and return its path. `backdating` is None if it was not measured."""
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
        ("The inputs that moved most clearly", charted, "shift", Axis("Shift, in standard deviations")),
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
        shift=SHIFT // timedelta(hours=1),
        fewest_events=FEWEST_EVENTS,
        limits=verdict,
        smallest_shift=drift.SMALLEST_SHIFT,
        hidden_groups=hidden_groups,
        three_figures=lambda value: MISSING if value is None else f"{float(f'{value:.3g}'):,g}",
        month_charts=[chart for each in reversed(findings.monthly.items()) if (chart := _months_chart(*each))],
        week_charts=[
            _weeks_chart(title, weekly, rows, column, axis) for title, rows, column, axis in weeks if len(rows)
        ],
        shifts=pl.concat([risks, inputs.head(max(_N_LISTED, int(inputs["has_drifted"].sum())))]).to_dicts(),
        n_inputs=len(inputs),
        n_drifted=inputs["has_drifted"].sum(),
    )

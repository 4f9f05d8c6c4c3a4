"""A site's monitoring page."""

from datetime import date, timedelta
from pathlib import Path

import polars as pl
from markupsafe import Markup

from edrisk.core.small_counts import MISSING, Group, is_small
from edrisk.monitoring import drift, verdict
from edrisk.monitoring.backdating import Backdating
from edrisk.monitoring.findings import PERIOD, Findings
from edrisk.monitoring.live_alerts import SHIFT
from edrisk.monitoring.performance import FEWEST_EVENTS, Yield
from edrisk.monitoring.summary import Summary
from edrisk.reports import wording
from edrisk.reports.charts import Axis, Series, plot
from edrisk.reports.page import write_page
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace

_N_CHARTED, _N_LISTED = 4, 12


def _months_chart(status: str, months: dict[date, Yield]) -> Markup | None:
    # Months are merged until their events can be shown, unless there are too few in all.
    if len(months) < 2 or not any(each.n_cases for each in months.values()):
        return None
    if any(is_small(each.n_cases, each.n_patients - each.n_cases) for each in months.values()):
        return None
    value, low, high = ([each.observed[part] for each in months.values()] for part in range(3))
    predicted = [each.predicted for each in months.values()]
    return plot(
        verdict.WHO[status].capitalize(),
        [Series("happened", list(months), value, "points", low, high), Series("predicted", list(months), predicted)],
        Axis("Month", "date"),
        Axis("Risks followed by an event", "percent", low=0),
    )


def _weeks_chart(weekly: pl.DataFrame, title: str, subjects: pl.DataFrame, column: str, axis: Axis) -> Markup | None:
    """None unless something has a value in two weeks, since one point shows no change."""
    series = []
    for kind, subject, name in subjects.select("kind", "subject", "name").iter_rows():
        rows = weekly.filter(kind=kind, subject=subject).sort("week")
        if rows[column].count() > 1:
            series.append(Series(name, rows["week"].to_list(), rows[column].to_list(), "both"))
    return plot(title, series, Axis("Week ending", "date"), axis) if series else None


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
        ("Risks, week by week", risks, "typical", Axis("Typical risk", "percent", low=0)),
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
        horizon=card.outcome.horizon,
        period=PERIOD,
        shift=SHIFT // timedelta(hours=1),
        fewest_events=FEWEST_EVENTS,
        limits=verdict,
        smallest_shift=drift.SMALLEST_SHIFT,
        label=lambda bands: Group(bands, ()).label(wording.band),
        three_figures=lambda value: MISSING if value is None else f"{float(f'{value:.3g}'):,g}",
        month_charts=[chart for each in reversed(findings.monthly.items()) if (chart := _months_chart(*each))],
        week_charts=[chart for each in weeks if (chart := _weeks_chart(weekly, *each))],
        uncompared=[who for status, who in verdict.WHO.items() if status not in risks.drop_nulls("shift")["subject"]],
        shifts=pl.concat([risks, inputs.head(max(_N_LISTED, int(inputs["has_drifted"].sum())))]).to_dicts(),
        n_inputs=len(inputs),
        n_drifted=inputs["has_drifted"].sum(),
    )

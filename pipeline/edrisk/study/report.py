"""A study's page."""

from pathlib import Path
from typing import Any

from edrisk.evaluation.performance import curve, sizes
from edrisk.reports.charts import Axis, Series, bars, plot
from edrisk.reports.model import TITLES
from edrisk.reports.page import write_page
from edrisk.study import associations, ed_paper, held_out
from edrisk.study.conduct import Study
from edrisk.study.cross_validation import Scores
from edrisk.study.strata import risk_bands, strata

_CURVES_PER_CHART = 4
_MOST_BARS = 25
_VARIABLES = {"has_departed": "has left the department"}


def write_report(study: Study, path: Path) -> None:
    """Write the study as one HTML file, with its charts inside."""
    cohort, figures, best = study.cohort, study.figures, study.ranked[0]
    y, patients, scores = figures.validation.y, figures.validation.patients, figures.validation.scores

    def words(key: str) -> str:
        """A variable's name, or a feature's: "item:thal = 7"."""
        if key in cohort.item_names:
            return cohort.item_names[key]
        return key.removeprefix("item:") if key.startswith("item:") else _VARIABLES.get(key, key.replace("_", " "))

    models = [
        {
            "name": variant.model,
            "figures": figures.of[variant],
            "confusion": figures.confusion(variant),
            "less_best": None if variant == best else figures.difference(variant, best),
            "bands": risk_bands(cohort.bands, scores[variant].risks[0], y, patients),
        }
        for variant in study.ranked
    ]
    context: dict[str, Any] = {
        "study": study,
        "cohort": cohort,
        "design": study.design,
        "size": sizes(y, patients),
        "is_synthetic": cohort.is_synthetic,
        "is_warehouse": cohort.hindsight is not None,
        "models": models,
        "findings": [held_out.findings(each, study.ranked, figures) for each in study.assessments],
        "roc_curves": _roc_curves(study),
        "loss_curves": [_losses(each.model, scores[each]) for each in study.ranked if scores[each].losses],
        "selections": [],
        "rule_levels": {},
        "ratios": ed_paper.ratio_table(figures),
        "skipped_ratios": sorted({each.ratio for each in figures.validation.skipped if each.ratio}),
        "resamples": (associations.N_RESAMPLES, associations.RESAMPLED_SHARE),
    }
    for variant in study.ranked:
        if chosen := sorted(scores[variant].selections.items(), key=lambda pair: (-pair[1], pair[0])):
            names, shares = [words(name) for name, _ in chosen], [n / _n_fits(study) for _, n in chosen]
            axis = Axis("Folds that selected it", "percent", 0, 1)
            chart = bars(f"{variant.model}: the Lasso's choice", names[:_MOST_BARS], shares[:_MOST_BARS], axis)
            context["selections"].append({"chart": chart, "features": list(zip(names, shares, strict=True))})
        if scores[variant].levels[0, 0]:
            context["rule_levels"][variant.model] = strata(scores[variant].levels[0], ("low", "high"), y, patients)
    write_page(
        path,
        "study.html",
        **context,
        words=words,
        labels=lambda variables: [words(each["variable"]) for each in variables],
        title_of=TITLES.get,
    )


def _n_fits(study: Study) -> int:
    return study.design.folds * study.design.repeats


def _roc_curves(study: Study) -> list[str]:
    validation, series = study.figures.validation, []
    for variant in study.ranked:
        points = curve(validation.y, validation.scores[variant].risks[0])
        series.append(Series(variant.model, [0, *points["false_alarms"]], [0, *points["sensitivity"]]))
    return [
        plot(
            "ROC curves" + (f", ranks {start + 1} to {start + len(some)}" if len(some) < len(series) else ""),
            [*some, Series("Chance", [0, 1], [0, 1], "reference")],
            Axis("Controls called cases (false-positive rate)", "percent", 0, 1),
            Axis("Cases caught (recall)", "percent", 0, 1),
        )
        for start in range(0, len(series), _CURVES_PER_CHART)
        if (some := series[start : start + _CURVES_PER_CHART])
    ]


def _losses(name: str, scores: Scores) -> str:
    first = scores.losses[0]
    series = [Series(rows, range(1, len(losses) + 1), losses) for rows, losses in first.items()]
    return plot(f"{name}: loss by epoch", series, Axis("Epoch"), Axis("Log-loss"))

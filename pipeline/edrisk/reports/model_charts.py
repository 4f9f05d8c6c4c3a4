"""The four charts of a model's report, from its stored evidence."""

from collections.abc import Mapping
from typing import Any

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.reports.charts import Axis, Series, plot

_OURS = "This model"


def pictures(evidence: Mapping[str, Any], titles: Mapping[str, str]) -> dict[str, str]:
    """By name. Nothing is drawn from a handful of events, since each step of a curve would be one patient."""
    test = evidence["periods"][-1]
    if test["n_cases"] < FEWEST_SHOWN:
        return {}
    rate = test["n_followed"] / test["n_snapshots"]
    curves = {_OURS: evidence["models"][0]["curve"]} | {
        titles[score["name"]]: score["curve"]
        for score in reversed(evidence["staff"]["scores"])
        if "curve" in score and score["n_cases"] >= FEWEST_SHOWN
    }
    sensitivity = Axis("Flagged, of those with an event", "percent", 0, 1)
    return {
        "roc": plot(
            "Ranking: the nearer the top left, the better",
            [Series(name, [0, *c["false_alarms"]], [0, *c["sensitivity"]]) for name, c in curves.items()]
            + [Series("Chance", [0, 1], [0, 1], "reference")],
            Axis("Flagged, of those without an event", "percent", 0, 1),
            sensitivity,
        ),
        "calibration": _calibration(evidence["calibration"]),
        "precision": plot(
            "Precision and recall: the higher, the better",
            [Series(name, c["sensitivity"], c["ppv"]) for name, c in curves.items()]
            + [Series("Chance", [0, 1], [rate, rate], "reference")],
            sensitivity,
            Axis("Flags followed by an event", "percent", 0, 1),
        ),
        "decisions": _decisions(evidence["decisions"], rate),
    }


def _calibration(bins: list[dict[str, Any]]) -> str:
    predicted = [each["risk"] for each in bins]
    observed, low, high = ([each["observed"][n] for each in bins] for n in range(3))
    least = min([*predicted, *observed, 0.02]) / 2
    return plot(
        "Risks: on the diagonal, they came true",
        [
            Series(f"{_OURS}, with 95% intervals", predicted, observed, "both", low, high),
            Series("Perfect", [least, 1], [least, 1], "reference"),
        ],
        Axis("Predicted risk", "log", least, 1),
        Axis("Followed by an event", "log", least, 1),
    )


def _decisions(curve: dict[str, list[float]], rate: float) -> str:
    thresholds, floor = curve["threshold"], -20 * rate

    def per_100(benefits: list[float]) -> list[float | None]:
        return [100 * benefit if 100 * benefit >= floor else None for benefit in benefits]

    return plot(
        "Decision curve: the highest line is best",
        [
            Series("Act on this model", thresholds, per_100(curve["model"])),
            Series("Act on everyone", thresholds, per_100(curve["everyone"])),
            Series("Act on nobody", [0, thresholds[-1]], [0, 0], "reference"),
        ],
        Axis("Risk from which acting is worth it", "percent", 0, thresholds[-1]),
        Axis("Net events caught per 100 scores", low=floor),
    )

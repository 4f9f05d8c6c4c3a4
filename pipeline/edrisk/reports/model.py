"""A model version's report, written from its card, its stored evidence and the promotion log alone."""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Any

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import FEWEST_SHOWN, withheld
from edrisk.reports.charts import Axis, Series, plot
from edrisk.reports.page import write_page
from edrisk.settings.base import format_duration
from edrisk.training.level import LOWEST_BELIEVED_RATE, RISK_WITHOUT_FINDINGS
from edrisk.training.split import FEWEST_EVENTS, FEWEST_TO_ADAPT
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card, read_evidence

log = logging.getLogger("edrisk")
_WORDS = {
    "train": "Training",
    "validation": "Validation",
    "test": "Test",
    "F": "Female",
    "M": "Male",
    "triage": "Triage level",
    "news2": "NEWS2",
    "has_departed": "Has left the department",
    "lr": "Logistic regression",
    "gbm": "Gradient boosting",
    "rf": "Random forest",
    "fuzzy_xgb_rf": "Fuzzy stack",
    "trend_xgb": "Boosted trees on trends",
    "clinical": "Clinical prior",
    "blend": "Blend of trend models",
    "tree": "Decision tree",
    "knn": "Nearest neighbours",
    "xgb": "Boosted trees",
    "xgb_rf": "Stack without fuzzy features",
    "mlp": "Dense network",
    "cnn": "Convolutional network",
    "lstm": "Recurrent network",
    "fuzzy_cnn": "Convolutional network with fuzzy rules",
    "embedding_ensemble": "Ensemble of networks with embeddings",
    "hybrid_vote": "Vote of two networks, neighbours and trees",
}
_PROVISIONAL_TERMS: dict[str, Any] = {
    "fewest_events": FEWEST_EVENTS,
    "fewest_to_adapt": FEWEST_TO_ADAPT,
    "risk_without_findings": RISK_WITHOUT_FINDINGS,
    "lowest_believed_rate": LOWEST_BELIEVED_RATE,
    # One digit, since more would claim precision, and would give a small count of events away.
    "one_in": lambda risk: f"{float(f'{1 / risk:.1g}'):,.0f}",
}


def write_model_report(workspace: Workspace, version: str) -> Path:
    """Write reports/models/VERSION.html and return its path. Raises EdriskError if the version cannot be read."""
    card = read_card(workspace, version)
    evidence = read_evidence(workspace, version)

    def words(key: str) -> str:
        if key.startswith("item:"):
            item = card.items.get(key := key.removeprefix("item:"))
            return item.name if item else key
        return _WORDS.get(key) or key[:1].upper() + key[1:].replace("_", " ")

    return write_page(
        _path(workspace, version),
        "model_provisional.html" if card.provisional else "model.html",
        **evidence,
        **(_PROVISIONAL_TERMS if card.provisional else {"pictures": _pictures(card, evidence)}),
        card=card,
        is_synthetic=card.is_synthetic,
        status=promotions.statuses(workspace)[version],
        decisions_taken=[entry for entry in promotions.entries(workspace) if entry.version == version],
        horizon=_in_words(card.outcome.horizon),
        recording_lag=_in_words(card.outcome.recording_lag),
        words=words,
        labels=lambda variables: [words(each["variable"]) for each in variables],
        withheld=withheld,
        by_name=lambda groups, count: {group["name"]: group[count] for group in groups},
    )


def refresh_model_reports(workspace: Workspace) -> None:
    """Write again each report that is missing or states another status than its model now has."""
    for version, status in promotions.statuses(workspace).items():
        path = _path(workspace, version)
        try:
            is_stale = not path.exists() or f'data-status="{status}"'.encode() not in path.read_bytes()
            # A report here is taken as a sign that the model was trained here.
            if is_stale and status != promotions.FOREIGN:
                write_model_report(workspace, version)
        except (EdriskError, OSError) as error:
            log.warning("The report of model %s could not be written. %s", version, error)


def _path(workspace: Workspace, version: str) -> Path:
    return workspace.reports / "models" / f"{version}.html"


def _in_words(span: timedelta) -> str:
    text = format_duration(span)
    unit = {"m": "minute", "h": "hour", "d": "day"}[text[-1]]
    return f"{text[:-1]} {unit}{'' if text[:-1] == '1' else 's'}"


def _pictures(card: Card, evidence: dict[str, Any]) -> list[str]:
    """Nothing is drawn from a handful of events, since each step of a curve would be one patient."""
    test = evidence["periods"][-1]
    if test["n_cases"] < FEWEST_SHOWN:
        return []
    rate, champion = test["n_followed"] / test["n_snapshots"], evidence["models"][0]
    curves = {card.champion: champion["curve"]} | {
        _WORDS[score["name"]]: score["curve"]
        for score in evidence["staff"]["scores"]
        if "curve" in score and score["n_cases"] >= FEWEST_SHOWN
    }
    curves |= {model["name"]: model["curve"] for model in evidence["models"] if model["name"] == "lr"}
    sensitivity = Axis("Events caught (sensitivity)", "percent", 0, 1)
    return [
        plot(
            "ROC curve: the nearer the top left, the better",
            [Series(name, [0, *c["false_alarms"]], [0, *c["sensitivity"]]) for name, c in curves.items()]
            + [Series("Chance", [0, 1], [0, 1], "reference")],
            Axis("Flagged among those without an event", "percent", 0, 1),
            sensitivity,
        ),
        plot(
            "Precision and recall: the higher, the better",
            [Series(name, c["sensitivity"], c["ppv"]) for name, c in curves.items()]
            + [Series("Chance", [0, 1], [rate, rate], "reference")],
            sensitivity,
            Axis("Flags followed by an event", "percent", 0, 1),
        ),
        _calibration(card.champion, evidence["calibration"]),
        _decisions(card.champion, evidence["decisions"], rate),
    ]


def _calibration(name: str, bins: list[dict[str, Any]]) -> str:
    predicted = [each["risk"] for each in bins]
    observed, low, high = ([each["observed"][n] for each in bins] for n in range(3))
    least = min([*predicted, *observed, 0.02]) / 2
    return plot(
        "Calibration: on the diagonal, risks come true",
        [
            Series(f"{name}, with 95% intervals", predicted, observed, "both", low, high),
            Series("Perfect", [least, 1], [least, 1], "reference"),
        ],
        Axis("Predicted risk", "log", least, 1),
        Axis("Followed by an event", "log", least, 1),
    )


def _decisions(name: str, curve: dict[str, list[float]], rate: float) -> str:
    thresholds, floor = curve["threshold"], -20 * rate

    def per_100(benefits: list[float]) -> list[float | None]:
        return [100 * benefit if 100 * benefit >= floor else None for benefit in benefits]

    return plot(
        "Decision curve: the highest line is the best policy",
        [
            Series(f"Act on {name}", thresholds, per_100(curve["model"])),
            Series("Act on everyone", thresholds, per_100(curve["everyone"])),
            Series("Act on nobody", [0, thresholds[-1]], [0, 0], "reference"),
        ],
        Axis("Risk from which acting is worth it", "percent", 0, thresholds[-1]),
        Axis("Net events caught per 100 scores", low=floor),
    )

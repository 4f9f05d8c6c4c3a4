"""A model version's report, written from its card, its stored evidence and the promotion log alone."""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Any

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import about, merged_counts
from edrisk.reports import model_groups
from edrisk.reports.model_charts import pictures
from edrisk.reports.model_standing import Standing, standing_of
from edrisk.reports.page import write_page
from edrisk.settings.base import format_duration
from edrisk.training.level import LOWEST_BELIEVED_RATE, RISK_WITHOUT_FINDINGS
from edrisk.training.split import FEWEST_EVENTS, FEWEST_TO_ADAPT
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card, read_evidence

log = logging.getLogger("edrisk")
TITLES = {
    "train": "Training",
    "validation": "Validation",
    "test": "Test",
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
    return _write(workspace, card, standing_of(workspace, card, promotions.statuses(workspace)[version]))


def refresh_model_reports(workspace: Workspace) -> None:
    """Write again each report that is missing, or that a decision has overtaken."""
    for version, status in promotions.statuses(workspace).items():
        path = _path(workspace, version)
        try:
            card = read_card(workspace, version)
            # Unless it was imported, a report here is taken as a sign that the model was trained here.
            if status == promotions.FOREIGN and card.sites:
                continue
            standing = standing_of(workspace, card, status)
            if not path.exists() or f'data-standing="{standing.mark}"'.encode() not in path.read_bytes():
                _write(workspace, card, standing)
        except (EdriskError, OSError) as error:
            log.warning("The report of model %s could not be written. %s", version, error)


def _write(workspace: Workspace, card: Card, standing: Standing) -> Path:
    def words(key: str) -> str:
        if key.startswith("item:"):
            item = card.items.get(key := key.removeprefix("item:"))
            return item.name if item else key
        return TITLES.get(key) or key[:1].upper() + key[1:].replace("_", " ")

    if not card.sites:
        template, content = "model_imported.html", {"timezone": workspace.settings().timezone}
    elif card.provisional:
        template, content = "model_provisional.html", read_evidence(workspace, card.version) | _PROVISIONAL_TERMS
    else:
        template, content = "model.html", _with_findings(read_evidence(workspace, card.version))
    return write_page(
        _path(workspace, card.version),
        template,
        **content,
        card=card,
        is_synthetic=card.is_synthetic,
        standing=standing,
        horizon=_in_words(card.outcome.horizon),
        recording_lag=_in_words(card.outcome.recording_lag),
        words=words,
        labels=lambda variables: [words(each["variable"]) for each in variables],
        about=about,
        merged_counts=merged_counts,
    )


def _with_findings(evidence: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 had no red flags, and stored neither the alerts' groups nor the scores at the same alerts."""
    nights = evidence["nights"]
    alerts = {alert["name"]: alert for alert in nights["alerts"]}
    return evidence | {
        "shown": alerts.get("either", alerts["high"]),
        "rivals": nights.get("at_same_alerts"),
        "shares": model_groups.shares(nights.get("groups", {})),
        "levels": model_groups.levels(evidence),
        "pictures": pictures(evidence, TITLES),
    }


def _path(workspace: Workspace, version: str) -> Path:
    return workspace.reports / "models" / f"{version}.html"


def _in_words(span: timedelta) -> str:
    text = format_duration(span)
    unit = {"m": "minute", "h": "hour", "d": "day"}[text[-1]]
    return f"{text[:-1]} {unit}{'' if text[:-1] == '1' else 's'}"

"""How a stored version does at a site before any adaptation, and where the site's data differ from what it knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from edrisk.evaluation import metrics
from edrisk.evaluation.performance import sizes
from edrisk.features.screen import IS_SHARED
from edrisk.features.severities import USUAL_SHARE
from edrisk.models.scorer import Scorer
from edrisk.settings.base import format_duration
from edrisk.settings.config import Settings
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.versions import lineage
from edrisk.workspace.versions.card import Card

# An item is listed as unused if this share of the site's visits has it.
_COMMON_SHARE = 0.05


def judged(rows: pl.DataFrame, risks: np.ndarray, seed: int) -> dict[str, Any]:
    """The counts and figures of these snapshot rows' risks, with observed over predicted events."""
    snapshots = Snapshots.of_rows(rows)
    y, patients = snapshots.labels, snapshots.patients
    (ratio,) = metrics.ratios([(y, risks)], patients, seed)
    return sizes(y, patients) | {
        "figures": metrics.intervals(y, risks, patients, seed),
        "observed_over_predicted": ratio,
    }


def differences(card: Card, scorer: Scorer, history: Snapshots) -> dict[str, list[Any]]:
    """The model's usual items that the site lacks, the site's that it does not know, and those on another scale."""
    visits = history.latest()
    items = (
        visits.with_patients(visits.values)
        .group_by("item")
        .agg(share=pl.len() / len(visits), median=pl.median("number"), is_shared=IS_SHARED)
        .sort("share", "item", descending=[True, False])
    )
    shared, learned = items.filter("is_shared"), lineage.ranges(card)
    usual = scorer.recipe.screen.variables_.filter("is_kept", pl.col("missing_share") <= 1 - USUAL_SHARE)["variable"]
    return {
        "lacking": [key for key in card.items if f"item:{key}" in usual and key not in items["item"]],
        "unused": [key for key in shared.filter(pl.col("share") >= _COMMON_SHARE)["item"] if key not in card.items],
        "shifted": [
            {"item": key, "median": median, "learned": learned[key]}
            for key, median in shared.drop_nulls("median")["item", "median"].iter_rows()
            # Where nearly every value was the same, any other median lies outside the range.
            if key in learned and learned[key][0] < learned[key][2] and not learned[key][0] <= median <= learned[key][2]
        ],
    }


def transfer_warnings(card: Card, settings: Settings, found: Mapping[str, list[Any]]) -> list[str]:
    """What a person should look into before a version adapted from `card` is put in service under these settings."""
    warnings = [
        f"Check the unit of {card.items[each['item']].name}: its median here is {each['median']:.3g}, and the model "
        f"learned from values of {each['learned'][0]:.3g} to {each['learned'][2]:.3g}. The site's item_mappings can "
        "rescale it."
        for each in found["shifted"]
    ]
    if found["lacking"]:
        lacking = ", ".join(card.items[key].name for key in found["lacking"])
        warnings.append(
            f"The model relies on items that this site lacks, so it cannot see a patient's danger in them: {lacking}. "
            "If the site has one under another name, say so in item_mappings and validate again."
            + " The report lists the site's items that the model does not know."
            * bool(found["unused"])
        )
    if not card.sites:
        warnings += card.warnings
    if settings.outcome.horizon != card.outcome.horizon:
        warnings.append(
            f"The model's risks are of an event within {format_duration(card.outcome.horizon)}, and not within the "
            f"{format_duration(settings.outcome.horizon)} of outcome.horizon. It was judged and adapted on its own."
        )
    if card.is_synthetic and not settings.is_synthetic:
        warnings.append("The model learned from synthetic patients, and knows nothing of real ones beyond its prior.")
    return warnings

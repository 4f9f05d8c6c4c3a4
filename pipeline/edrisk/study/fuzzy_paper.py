"""The fuzzy paper's comparison: XGBoost, the forest, and their stack without and with the fuzzy features."""

from dataclasses import replace
from typing import Any

import numpy as np

from edrisk.features.fuzzy_rules import LEVELS
from edrisk.study.cohort import Cohort
from edrisk.study.design import Design, Variant
from edrisk.study.figures import Figures
from edrisk.study.strata import strata

CORRECTED, PUBLISHED = Variant("fuzzy_xgb_rf"), Variant("fuzzy_xgb_rf", heart_rate="published")
PLAIN_STACK = Variant("xgb_rf")
_COMPARATORS = (PLAIN_STACK, Variant("xgb"), Variant("rf"))
_LEVELS = (*LEVELS[::-1], "none")


def extra_variants(cohort: Cohort, design: Design) -> list[Variant]:
    """The fuzzy stack with the published heart-rate functions, if the study has the fuzzy stack at all."""
    return [PUBLISHED] if CORRECTED.model in design.models and not cohort.why_not_fuzzy else []


def four_way(cohort: Cohort, figures: Figures) -> dict[str, Any] | None:
    """The comparison's variants, their paired tests, and the outcome by fuzzy level; None without the fuzzy stack."""
    if CORRECTED not in figures.of:
        return None
    snapshots, others = cohort.snapshots, [variant for variant in _COMPARATORS if variant in figures.of]
    pairs = [(stack, other) for stack in (CORRECTED, PUBLISHED) for other in others] + [(CORRECTED, PUBLISHED)]
    results = {
        stack.heart_rate: replace(cohort.evaluator, heart_rate=stack.heart_rate).evaluate(
            snapshots.rows, snapshots.values, snapshots.terms
        )
        for stack in (CORRECTED, PUBLISHED)
    }
    known = results["corrected"]
    return {
        "variants": [*others[::-1], PUBLISHED, CORRECTED],
        "tests": [
            {"variant": one, "other": other, "difference": figures.difference(one, other)} for one, other in pairs
        ],
        "n_known": dict(zip(known.indicators, np.sum(known.is_known, axis=0).tolist(), strict=True)),
        "levels": {
            name: strata(result.level.fill_null("none").to_numpy(), _LEVELS, snapshots.labels, snapshots.patients)
            for name, result in results.items()
        },
    }

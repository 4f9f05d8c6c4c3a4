"""The ED paper's tables: the cohort, its preparation, the ratios, and the published protocol beside ours."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from edrisk.evaluation.performance import sizes
from edrisk.evaluation.population import preparation
from edrisk.features.diagnoses import conditions
from edrisk.snapshots.frames import Snapshots
from edrisk.study import associations
from edrisk.study.baseline import baseline
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort, fewest_of_an_outcome
from edrisk.study.cross_validation import cross_validate
from edrisk.study.design import Design, Variant
from edrisk.study.figures import Figures
from edrisk.training.fit import fit_inputs, fit_reduction

MODELS = ("lr", "rf", "gbm")
BLOCKS = ("labs", "diagnoses")


def ratio_variants(cohort: Cohort, design: Design) -> list[Variant]:
    """Each of the paper's models that the design has, at each undersampling ratio."""
    return [Variant(name, ratio) for name in MODELS if name in design.models for ratio in cohort.settings.ratios]


def describe(cohort: Cohort, seed: int) -> dict[str, Any]:
    """The baseline table, the preparation and the odds ratios.

    They are fitted on every row, and the cross-validation uses none of them.
    """
    snapshots = cohort.snapshots
    inputs = fit_inputs(snapshots, cohort.settings, cohort.evaluator, cohort.prior)
    patients = inputs.take(associations.one_per_patient(snapshots, seed))
    visits, prepared = snapshots.latest(), preparation(inputs.recipe, snapshots, cohort.spellings)
    # The screen also lists what only a warehouse has, such as the triage level.
    prepared["n_variables"] = int((inputs.recipe.screen.variables_["missing_share"] < 1).sum())
    return {
        "sides": [int(visits.labels.sum()), int((visits.labels == 0).sum())],
        "baseline": baseline(visits, inputs.recipe.screen),
        "preparation": prepared,
        "medians": dict(inputs.recipe.imputer.quality_.group_by("metric").agg(pl.median("score")).iter_rows()),
        "odds": associations.of_values(patients),
        "diagnoses": associations.of_diagnoses(patients.snapshots, inputs.recipe.reducer, seed),
    }


def ratio_table(figures: Figures) -> list[dict[str, Any]]:
    """A row for each of the paper's models at each ratio that was fitted, from the natural ratio down."""
    fitted = [variant for variant in figures.of if variant.model in MODELS]
    return [
        {
            "variant": variant,
            "figures": figures.of[variant],
            "confusion": figures.confusion(variant),
            "mean_risk": figures.validation.scores[variant].risks.mean(),
        }
        for variant in sorted(fitted, key=lambda each: (MODELS.index(each.model), -(each.ratio or np.inf)))
    ]


def block_of(snapshots: Snapshots, block: str, lab_items: list[str]) -> Snapshots:
    """As the paper fits them: labs or diagnoses, with age and sex, for those who have any."""
    rows = snapshots.rows.with_columns(
        triage_level=pl.lit(None, pl.Float32), hours_since_arrival=pl.lit(0, pl.Float32), has_departed=False
    )
    if block == "labs":
        alone = Snapshots(rows, snapshots.values.filter(pl.col("item").is_in(lab_items)), snapshots.terms.clear())
        having = alone.values["snapshot"]
    else:
        alone = Snapshots(rows, snapshots.values.clear(), snapshots.terms)
        having = conditions(alone)["snapshot"]
    return alone.take(np.unique(having.to_numpy()))


def protocols(cohort: Cohort, design: Design) -> dict[str, Any] | None:
    """For each block, the paper's models with hindsight and at our landmarks; and what hindsight finds associated."""
    variants = [Variant(name) for name in MODELS if name in design.models]
    if cohort.hindsight is None or not variants:
        return None
    found: dict[str, Any] = {"blocks": {}, "odds": None, "diagnoses": None}
    for block in BLOCKS:
        found["blocks"][block] = {}
        for protocol, everything in {"hindsight": cohort.hindsight, "point in time": cohort.snapshots}.items():
            snapshots = block_of(everything, block, cohort.lab_items)
            if fewest_of_an_outcome(snapshots) < max(FEWEST_PATIENTS, design.folds):
                continue
            once, title = replace(design, repeats=1), f"{block.capitalize()}, {protocol}"
            validation = cross_validate(
                snapshots, cohort.evaluator, cohort.prior, cohort.settings, variants, once, title
            )
            figures = {variant.model: own for variant, own in Figures(validation, design.seed).of.items()}
            found["blocks"][block][protocol] = sizes(snapshots.labels, snapshots.patients) | {"figures": figures}
            if protocol == "hindsight":
                found |= _associations(
                    snapshots.take(associations.one_per_patient(snapshots, design.seed)), block, cohort
                )
    return found


def _associations(patients: Snapshots, block: str, cohort: Cohort) -> dict[str, Any]:
    if block == "labs":
        return {"odds": associations.of_values(fit_inputs(patients, cohort.settings, cohort.evaluator, cohort.prior))}
    reducer = fit_reduction(patients, cohort.settings)
    return {"diagnoses": associations.of_diagnoses(patients, reducer, cohort.settings.seed)}

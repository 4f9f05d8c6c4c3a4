"""Runs a study on a cohort, and gathers what its outputs show."""

from dataclasses import dataclass
from typing import Any

from edrisk.core.errors import EdriskError
from edrisk.study import ed_paper, fuzzy_paper, held_out
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort, fewest_of_an_outcome
from edrisk.study.cross_validation import cross_validate
from edrisk.study.design import Design, Variant
from edrisk.study.figures import Figures
from edrisk.study.held_out import Assessment
from edrisk.study.sites import site_splits

# Honest cohorts seldom reach this.
TOO_GOOD_AUROC = 0.98
# With fewer patients of an outcome, an AUROC's interval is about 0.2 wide. Below the share, accuracy flatters.
FEW_PATIENTS, RARE_SHARE = 30, 0.1


@dataclass(frozen=True)
class Study:
    """All that the outputs show. `skipped` gives the reason for each model that could not be fitted."""

    cohort: Cohort
    design: Design
    figures: Figures
    # By AUROC, the best first.
    ranked: list[Variant]
    skipped: dict[str, str]
    warnings: list[str]
    description: dict[str, Any]
    protocols: dict[str, Any] | None
    four_way: dict[str, Any] | None
    # The cross-validation's, and then that of the test file or the held-out sites.
    assessments: list[Assessment]


def conduct(cohort: Cohort, design: Design) -> Study:
    """Cross-validate the models, and make the papers' tables.

    Raises EdriskError if either outcome has too few patients, or if no model applies.
    """
    _require_patients(cohort, design)
    by_site = site_splits(cohort) if design.by_site else None
    skipped = {}
    if cohort.why_not_fuzzy and fuzzy_paper.CORRECTED.model in design.models:
        skipped[fuzzy_paper.CORRECTED.model] = cohort.why_not_fuzzy
    models = [Variant(name) for name in design.models if name not in skipped]
    variants = [*models, *ed_paper.ratio_variants(cohort, design), *fuzzy_paper.extra_variants(cohort, design)]
    validation = cross_validate(
        cohort.snapshots,
        cohort.evaluator,
        cohort.prior,
        cohort.settings,
        variants,
        design,
        leak_screen=cohort.leak_screen,
    )
    skipped |= {variant.model: validation.skipped[variant] for variant in models if variant in validation.skipped}
    if len(skipped) == len(design.models):
        raise EdriskError(" ".join(["No model applies.", *(f"{name}: {why}." for name, why in skipped.items())]))

    figures = Figures(validation, design.seed)
    ranked = sorted((each for each in models if each in figures.of), key=lambda each: -figures.of[each]["auroc"].value)
    warnings = _scarcity_warnings(cohort)
    assessments = [held_out.of_cross_validation(cohort, figures, ranked, design.seed)]
    if cohort.test:
        assessments.append(held_out.of_test_file(cohort, cohort.test, ranked, design.seed))
    if by_site:
        assessments.append(held_out.of_sites(cohort, *by_site, ranked, design.seed))
    warnings += [warning for each in assessments[1:] for warning in held_out.reversal_warnings(each, ranked)]
    disputed = validation.disputed + assessments[-1].validation.disputed if by_site else validation.disputed
    warnings += [
        f"The leak screen reads only each fit's training rows, and in {n} of the fits it judged “{name}” otherwise "
        "than on the whole file. Settle it with --ignore or --keep."
        for name, n in sorted(disputed.items())
    ]
    if figures.of[ranked[0]]["auroc"].value >= TOO_GOOD_AUROC and not cohort.is_synthetic:
        warnings.append(
            f"An AUROC above {TOO_GOOD_AUROC} usually means a leak. Check that every input was known before the "
            "outcome, and that no patient is in the data twice under different ids."
        )
    return Study(
        cohort,
        design,
        figures,
        ranked,
        skipped,
        warnings,
        description=ed_paper.describe(cohort, design.seed),
        protocols=ed_paper.protocols(cohort, design),
        four_way=fuzzy_paper.four_way(cohort, figures),
        assessments=assessments,
    )


def _scarcity_warnings(cohort: Cohort) -> list[str]:
    warnings, share = [], cohort.snapshots.labels.mean()
    if (fewest := fewest_of_an_outcome(cohort.snapshots)) < FEW_PATIENTS:
        warnings.append(f"Only {fewest} patients have the rarer outcome, so the order of the models is mostly luck.")
    if share < RARE_SHARE:
        warnings.append(
            f"Cases are rare: calling nobody a case has accuracy {1 - share:.3f}. Few risks pass the 50% at which a "
            "row is called one, so judge by AUROC, AUPRC and the risk bands."
        )
    return warnings


def _require_patients(cohort: Cohort, design: Design) -> None:
    fewest = fewest_of_an_outcome(cohort.snapshots)
    if fewest < FEWEST_PATIENTS:
        remedy = (
            "Check --target, --positive and --group; duplicates count once."
            if cohort.hindsight is None
            else "Supply a longer history, or check --as-of, --most-rows and the events that `edrisk check` finds."
        )
        raise EdriskError(f"A study needs {FEWEST_PATIENTS} patients with the outcome and as many without it. {remedy}")
    if fewest < design.folds:
        raise EdriskError(f"--folds {design.folds} is more than the {fewest} patients of the rarer outcome. Lower it.")

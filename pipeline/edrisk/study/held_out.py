"""The figures on a second file, on each held-out site, and of each site within the cross-validation."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from edrisk.core.small_counts import HIDDEN, count
from edrisk.snapshots.frames import Snapshots
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort, SecondFile
from edrisk.study.cross_validation import Split, Validation, validate
from edrisk.study.design import Variant
from edrisk.study.figures import SIGNIFICANCE, Figures
from edrisk.study.sites import NO_SITE
from edrisk.study.strata import Stratum, strata

Scheme = Literal["cross_validation", "test_file", "held_out_site"]

TOO_FEW = f"too few to judge: fewer than {FEWEST_PATIENTS} patients with the outcome, or without it"
# Risks whose level is off by more than this factor mislead.
_CALIBRATED = 1.25
_CLEAR_GAP = 0.02


class Group(NamedTuple):
    """One site's rows, or all rows if `site` is None. A count is None where it is hidden."""

    site: str | None
    n_rows: int | None
    n_cases: int | None
    figures: Figures | None
    why_not: str | None = None

    @property
    def counts(self) -> list[str]:
        """The rows and the cases, as text."""
        return [HIDDEN if n is None else count(n) for n in (self.n_rows, self.n_cases)]


@dataclass(frozen=True)
class Assessment:
    """The figures of one way to keep rows from the models: over all the rows scored, and by site."""

    scheme: Scheme
    validation: Validation
    pooled: Group
    sites: list[Group]
    notes: list[str] = field(default_factory=list)

    def first_of(self, ranked: list[Variant]) -> Variant | None:
        """The best model in the cross-validation that could be fitted here too."""
        return next((variant for variant in ranked if variant in self.validation.scores), None)


def of_cross_validation(cohort: Cohort, figures: Figures, models: list[Variant], seed: int) -> Assessment:
    """The cross-validation's own figures, and the models' at each site if there are several."""
    validation = figures.validation
    pooled = Group(None, len(validation.y), int(validation.y.sum()), figures)
    sites = _by_site(cohort, validation.only(models), seed) if len(cohort.sites) > 1 else []
    return Assessment("cross_validation", validation, pooled, sites)


def of_test_file(cohort: Cohort, test: SecondFile, models: list[Variant], seed: int) -> Assessment:
    """Fit the models on the whole cohort, and judge them once on the second file."""
    both = Snapshots.pool([cohort.snapshots, test.snapshots])
    is_test = np.arange(len(both)) >= len(cohort.snapshots)
    splits = [Split(0, ~is_test, is_test)]
    validation = validate(both, cohort.evaluator, cohort.prior, cohort.settings, models, splits, seed, "Testing", None)
    validation = validation.take(is_test)
    pooled = Group(None, len(validation.y), int(validation.y.sum()), Figures(validation, seed))
    return Assessment("test_file", validation, pooled, [])


def of_sites(
    cohort: Cohort, splits: dict[str, Split], notes: list[str], models: list[Variant], seed: int
) -> Assessment:
    """Judge the models on each site of `splits`, fitted without it."""
    fitting = cohort.snapshots, cohort.evaluator, cohort.prior, cohort.settings
    validation = validate(*fitting, models, list(splits.values()), seed, "Holding out sites", cohort.leak_screen)
    is_scored = validation.folds[0] >= 0
    # Beside the cohort's counts, those of a part would give the rest away.
    n_rows, n_cases = (len(validation.y), int(validation.y.sum())) if is_scored.all() else (None, None)
    pooled = Group(None, n_rows, n_cases, *_judged(validation.take(is_scored), seed))
    return Assessment("held_out_site", validation, pooled, _by_site(cohort, validation, seed), notes)


def _by_site(cohort: Cohort, validation: Validation, seed: int) -> list[Group]:
    sites = cohort.snapshots.rows["site"].to_numpy()

    def apart(y: np.ndarray) -> dict[str, Stratum]:
        found = strata(sites, cohort.sites, y, validation.patients, ordered=False)
        return {each.names[0]: each for each in found if len(each.names) == 1}

    # Each site keeps a row for its figures, but has no count where a table would have merged it with another.
    sizes, outcomes = apart(np.zeros_like(validation.y)), apart(validation.y)

    def group(site: str) -> Group:
        own = validation.take(sites == site)
        n_rows = sizes[site].n_rows if site in sizes else None
        counts = n_rows, outcomes[site].n_cases if n_rows and site in outcomes else None
        if not len(own.y):
            return Group(site, 0, 0, None, "not judged: it has no rows of its own to study")
        if (own.folds < 0).any():
            why = "their site is unknown" if site == NO_SITE else "the other sites have too few patients of an outcome"
            return Group(site, *counts, None, f"not held out: {why}")
        return Group(site, *counts, *_judged(own, seed))

    return list(map(group, cohort.sites))


def _judged(validation: Validation, seed: int) -> tuple[Figures | None, str | None]:
    sizes = [len(np.unique(validation.patients[validation.y == side])) for side in (0, 1)]
    return (None, TOO_FEW) if min(sizes) < FEWEST_PATIENTS else (Figures(validation, seed), None)


def findings(assessment: Assessment, ranked: list[Variant], cross_validated: Figures) -> list[str]:
    """What the figures of the best model say, in plain sentences."""
    best, sentences = assessment.first_of(ranked), []
    if best and assessment.scheme != "cross_validation" and assessment.pooled.figures:
        own = assessment.pooled.figures.of[best]
        where = "the test file" if assessment.scheme == "test_file" else "the held-out sites together"
        ratio, low, high = own["observed_over_predicted"]
        level = "low" if low > 1 and ratio > _CALIBRATED else "high" if high < 1 and ratio < 1 / _CALIBRATED else None
        sentences.append(
            f"{best.model}, which the cross-validation chose, has an AUROC of {own['auroc'].value:.3f} on {where}, "
            f"against {cross_validated.of[best]['auroc'].value:.3f} cross-validated. There are {ratio:.2f} times "
            f"as many cases as it predicts{f', so its risks are too {level} there' if level else ''}."
        )
    if best and assessment.sites:
        sentences.append(_variation(assessment.sites, best))
        pooled, *own_aurocs = (
            each.figures.of[best]["auroc"].value if each.figures else np.nan
            for each in (assessment.pooled, *assessment.sites)
        )
        gaps = [pooled - each for each in own_aurocs if np.isfinite(each)]
        if len(gaps) > 1 and (min(gaps) > _CLEAR_GAP or max(gaps) < -_CLEAR_GAP):
            sentences.append(
                "The pooled AUROC lies outside every site's own, because it also ranks one site's patients against "
                "another's. The sites' own say how well a hospital's patients are ranked."
            )
    if assessment.scheme != "cross_validation":
        sentences += [f"{variant.model} was skipped: {why}." for variant, why in assessment.validation.skipped.items()]
    return sentences + assessment.notes


def _variation(sites: list[Group], best: Variant) -> str:
    judged = {group.site: group.figures.of[best] for group in sites if group.figures and group.site != NO_SITE}
    if len(judged) < 2:
        return "Fewer than two sites can be judged, so nothing can be said of how much they vary."
    clauses = []
    for metric, title in (("auroc", "AUROC"), ("observed_over_predicted", "observed over predicted cases")):
        names = sorted(judged, key=lambda name: judged[name][metric].value)
        values, lows, highs = np.array([judged[name][metric] for name in names]).T
        # Cochran's Q, with each site's standard error taken from its interval.
        weights = (2 * stats.norm.ppf(0.975) / np.maximum(highs - lows, 0.01)) ** 2
        p = stats.chi2.sf(weights @ (values - np.average(values, weights=weights)) ** 2, len(names) - 1)
        verdict = "more than chance explains" if p < SIGNIFICANCE else "which chance could explain"
        clauses.append(f"{title} from {values[0]:.2f} at {names[0]} to {values[-1]:.2f} at {names[-1]}, {verdict}")
    return f"Across {len(judged)} sites, {best.model} varies in {'; and in '.join(clauses)}."


def reversal_warnings(assessment: Assessment, ranked: list[Variant]) -> list[str]:
    """A warning for each file or site on which the best model is clearly worse than chance."""
    best = assessment.first_of(ranked)
    return [
        f"{f'At {group.site}' if group.site else 'On the test file'}, {best.model} is clearly worse than chance. The "
        "outcome or a strong column may be coded the other way round there"
        + ("." if group.site else ": see --test-positive.")
        for group in assessment.sites or [assessment.pooled]
        if best and group.figures and group.figures.of[best]["auroc"].high < 0.5
    ]

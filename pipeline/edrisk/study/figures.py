"""A validation's figures: each repeat's are taken over all rows, and averaged. Intervals resample patients."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from edrisk.core.small_counts import FEWEST_SHOWN, is_small
from edrisk.evaluation import metrics
from edrisk.evaluation.metrics import Estimate
from edrisk.models.auroc import auroc
from edrisk.runtime.threads import side_by_side
from edrisk.study.cross_validation import Validation
from edrisk.study.design import Variant

METRICS = ("auroc", "auprc", "accuracy", "precision", "recall", "f1", "fpr", "brier")
SIGNIFICANCE = 0.05


class Confusion(NamedTuple):
    """The confusion matrix, in rows, on average over the repeats."""

    caught: int
    missed: int
    false_alarms: int
    cleared: int

    def bounds(self, metric: str) -> tuple[float, float]:
        """The least and greatest accuracy, precision or F1 of all the matrices that a page shows as it does this."""

        def span(part: int, rest: int) -> tuple[int, int]:
            whole = part + rest
            if not is_small(part, rest):
                return part, part
            if whole < 2 * FEWEST_SHOWN:
                return 1, whole - 1
            return (1, FEWEST_SHOWN - 1) if is_small(part) else (whole - FEWEST_SHOWN + 1, whole - 1)

        def figure(caught: int, false_alarms: int) -> float:
            n_cases, n_controls = self.caught + self.missed, self.false_alarms + self.cleared
            return {
                "accuracy": (caught + n_controls - false_alarms) / (n_cases + n_controls),
                "precision": caught / max(caught + false_alarms, 1),
                "f1": 2 * caught / (caught + false_alarms + n_cases),
            }[metric]

        caught, false_alarms = span(self.caught, self.missed), span(self.false_alarms, self.cleared)
        return figure(caught[0], false_alarms[1]), figure(caught[1], false_alarms[0])


class Difference(NamedTuple):
    """One variant's figures less another's. `p` is of the difference in AUROC."""

    figures: dict[str, Estimate]
    p: float

    @property
    def verdict(self) -> str:
        """Whether the AUROC is better or worse, which takes both the t-test and the interval, or not clearly either."""
        _, low, high = self.figures["auroc"]
        if self.p < SIGNIFICANCE and (low > 0 or high < 0):
            return "better" if low > 0 else "worse"
        return "no clear difference"


class Figures:
    """A cross-validation's figures. `of[variant][metric]` is an `Estimate`, for each of `METRICS` and more."""

    def __init__(self, validation: Validation, seed: int) -> None:
        self.validation, self._seed = validation, seed
        y, patients, scores = validation.y, validation.patients, validation.scores

        def resample(variant: Variant) -> np.ndarray:
            return metrics.resample(y, list(scores[variant].risks), patients, seed).mean(axis=0)

        self._resampled = dict(zip(scores, side_by_side(resample, list(scores), "Resampling"), strict=True))
        self.of = {
            variant: metrics.summarise(each) | self._of_calls(variant) for variant, each in self._resampled.items()
        }

    def _of_calls(self, variant: Variant) -> dict[str, Estimate]:
        y, called = self.validation.y, self.validation.scores[variant].calls.mean(axis=0)
        pairs = {
            "accuracy": (self._is_right(variant), np.ones(len(y))),
            "precision": (called * y, called),
            "recall": (called * y, y),
            "f1": (2 * called * y, called + y),
            "fpr": (called * (1 - y), 1 - y),
            "observed_over_predicted": (y, self.validation.scores[variant].risks.mean(axis=0)),
        }
        estimates = metrics.ratios(list(pairs.values()), self.validation.patients, self._seed)
        # As is customary, a model that calls nobody a case has precision 0.
        return {name: Estimate(*np.nan_to_num(each).tolist()) for name, each in zip(pairs, estimates, strict=True)}

    def _is_right(self, variant: Variant) -> np.ndarray:
        return (self.validation.scores[variant].calls == self.validation.y).mean(axis=0)

    def confusion(self, variant: Variant) -> Confusion:
        """The variant's calls against the outcomes."""
        is_case, called = self.validation.y == 1, self.validation.scores[variant].calls.mean(axis=0)
        caught, false_alarms = round(called[is_case].sum()), round(called[~is_case].sum())
        return Confusion(caught, int(is_case.sum()) - caught, false_alarms, int((~is_case).sum()) - false_alarms)

    def difference(self, variant: Variant, other: Variant) -> Difference:
        """`variant` less `other`, paired on the same resamples and folds."""
        gained = self._is_right(variant) - self._is_right(other)
        (accuracy,) = metrics.ratios([(gained, np.ones(len(gained)))], self.validation.patients, self._seed)
        figures = metrics.summarise(self._resampled[variant] - self._resampled[other]) | {"accuracy": accuracy}
        n_folds = self.validation.folds.max() + 1
        return Difference(figures, corrected_t_test(self._fold_aurocs(variant) - self._fold_aurocs(other), n_folds))

    def _fold_aurocs(self, variant: Variant) -> np.ndarray:
        y = self.validation.y == 1
        return np.array(
            [
                auroc(y[folds == fold], risks[folds == fold])
                for folds, risks in zip(self.validation.folds, self.validation.scores[variant].risks, strict=True)
                for fold in np.unique(folds)
            ]
        )


def corrected_t_test(differences: np.ndarray, n_folds: int) -> float:
    """The two-sided p of Nadeau and Bengio's paired t-test. The plain one overlooks that folds share training rows."""
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2 or not differences.any():
        return 1.0
    variance = (1 / len(differences) + 1 / (n_folds - 1)) * differences.var(ddof=1)
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(max(variance, 1e-30)), len(differences) - 1))

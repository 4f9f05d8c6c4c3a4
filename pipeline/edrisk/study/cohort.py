"""What a study is run on, wherever it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.prior import Prior
from edrisk.settings.config import Bands, Training
from edrisk.snapshots.frames import Snapshots

# Of each outcome. With fewer, every figure would be noise and would point at somebody.
FEWEST_PATIENTS = FEWEST_SHOWN

# From snapshots and which of them are for training: the snapshots with the columns that pass on those rows alone, and
# the columns on which that verdict differs from the whole cohort's.
LeakScreen = Callable[[Snapshots, np.ndarray], tuple[Snapshots, set[str]]]


class SecondFile(NamedTuple):
    """A file that is only judged on. None of its patients is in the cohort."""

    name: str
    snapshots: Snapshots


@dataclass(frozen=True)
class Cohort:
    """Labelled snapshots, the settings to fit them with, and what the report says about where they came from."""

    name: str
    # What a case is, as a sentence.
    outcome: str
    snapshots: Snapshots
    evaluator: FuzzyEvaluator
    settings: Training
    bands: Bands
    # What may make the figures wrong, and what else was done to the data.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_synthetic: bool = False
    why_not_fuzzy: str | None = None
    # A flat file's columns: name, role and placeholders.
    columns: list[dict[str, Any]] = field(default_factory=list)
    # A warehouse's: what items are called, which are labs, how terms were spelled, and the visits seen with hindsight.
    item_names: dict[str, str] = field(default_factory=dict)
    lab_items: list[str] = field(default_factory=list)
    spellings: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"term": pl.String, "n_texts": pl.Int64, "is_known": pl.Boolean})
    )
    hindsight: Snapshots | None = None
    # A flat file's columns have no known units, so there the prior knows nothing.
    prior: Prior = field(default_factory=Prior)
    # Every site, also one that has no row left. A file has none without --site.
    sites: list[str] = field(default_factory=list)
    leak_screen: LeakScreen | None = None
    test: SecondFile | None = None

    def shuffled(self, seed: int) -> Self:
        """With the outcomes dealt out at random, so that there is nothing to learn."""
        random = np.random.default_rng(seed)

        def shuffle(snapshots: Snapshots) -> Snapshots:
            labels = pl.Series(random.permutation(snapshots.labels) == 1)
            return replace(snapshots, rows=snapshots.rows.with_columns(has_event=labels))

        warning = "The outcomes were shuffled. Every AUROC should be near 0.5; one that is well above shows a leak."
        return replace(
            self,
            snapshots=shuffle(self.snapshots),
            hindsight=None if self.hindsight is None else shuffle(self.hindsight),
            test=self.test and self.test._replace(snapshots=shuffle(self.test.snapshots)),
            warnings=[warning, *self.warnings],
        )


def fewest_of_an_outcome(snapshots: Snapshots) -> int:
    """The patients with an event or those without one, whichever are fewer."""
    if not len(snapshots):
        return 0
    with_event = len(np.unique(snapshots.patients[snapshots.labels == 1]))
    return min(with_event, len(np.unique(snapshots.patients[snapshots.labels == 0])))

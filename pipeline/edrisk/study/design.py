"""Which models a study compares, and on how many splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edrisk.core.errors import EdriskError
from edrisk.features.fuzzy import HeartRate
from edrisk.settings.model_names import MODELS
from edrisk.snapshots.frames import Snapshots

# Repeats steady a small cohort's figures, and add only time to a large one's.
MOST_REPEATS = 3
ROWS_FOR_REPEATS, VALUES_FOR_REPEATS = 4_000, 200_000


class Variant(NamedTuple):
    """A model, its controls per case (None for the natural ratio), and the heart-rate functions that it is given."""

    model: str
    ratio: int | None = None
    heart_rate: HeartRate = "corrected"


@dataclass(frozen=True)
class Design:
    """The models to compare, in `repeats` rounds of cross-validation with `folds` folds each."""

    models: tuple[str, ...]
    folds: int
    repeats: int
    seed: int
    # Whether each site is also held out in turn.
    by_site: bool = False


def model_names(given: Sequence[str]) -> tuple[str, ...]:
    """The models that the texts name, in the registry's order. Raises EdriskError for an unknown one.

    A text may name several, with commas between. No text means all.
    """
    names = {name.strip() for text in given for name in text.split(",")}
    if unknown := sorted(names - set(MODELS)):
        raise EdriskError(f"--model: there is no model {unknown[0]!r}. The models are {', '.join(MODELS)}.")
    return tuple(name for name in MODELS if name in names or not names)


def default_repeats(snapshots: Snapshots) -> int:
    """The default number of repeats: `MOST_REPEATS` for a small cohort, falling to 1 for a large one."""
    affordable = min(ROWS_FOR_REPEATS // max(len(snapshots), 1), VALUES_FOR_REPEATS // max(len(snapshots.values), 1))
    return min(max(affordable, 1), MOST_REPEATS)

"""How many rows fall in each band or level, and how many of them had the outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edrisk.core.small_counts import Group, merge_overlapping
from edrisk.evaluation.bands import cuts_by_share
from edrisk.schemas.frames import BANDS
from edrisk.settings.config import Bands


class Stratum(NamedTuple):
    """One level, or several that are too small to show apart. A count is None if it is small even in all of them."""

    names: tuple[str, ...]
    n_rows: int | None
    n_cases: int | None

    @property
    def label(self) -> str:
        """As in "high or very high"."""
        return Group(self.names, ()).label(lambda name: name.replace("_", " "))


def strata(
    levels: np.ndarray, names: Sequence[str], y: np.ndarray, patients: np.ndarray, *, ordered: bool = True
) -> list[Stratum]:
    """The strata of `names`, which go from low to high if `ordered`. `levels` gives each row's name."""

    def people(some: Sequence[str]) -> list[int]:
        # By patients, since a few of them may have many rows.
        inside = np.isin(levels, some)
        return [len(np.unique(patients[rows])) for rows in (inside, inside & (y == 1))]

    def stratum(group: Group) -> Stratum:
        inside, (n_patients, n_cases) = np.isin(levels, group.names), group.counts
        return Stratum(group.names, n_patients and int(inside.sum()), n_cases and int(y[inside].sum()))

    return list(map(stratum, merge_overlapping(names, people, ordered=ordered)))


def risk_bands(bands: Bands, risks: np.ndarray, y: np.ndarray, patients: np.ndarray) -> list[Stratum]:
    """The strata of the bands, from the lowest. An alert budget is cut on these very risks."""
    cuts = [cut for _, cut in bands.thresholds or cuts_by_share(bands.alert_budget, risks)]
    return strata(np.array(BANDS)[np.searchsorted(cuts, risks, side="right")], BANDS, y, patients)

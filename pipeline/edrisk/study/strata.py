"""How many rows fall in each band or level, and how many of them had the outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edrisk.core.small_counts import withheld
from edrisk.evaluation.bands import cuts_by_share
from edrisk.schemas.frames import BANDS
from edrisk.settings.config import Bands


class Stratum(NamedTuple):
    """One level's exact counts, and whether to hide them for being small or for giving a small count away."""

    name: str
    n_rows: int
    n_cases: int
    are_rows_hidden: bool
    is_rate_hidden: bool


def strata(levels: np.ndarray, names: Sequence[str], y: np.ndarray, patients: np.ndarray) -> list[Stratum]:
    """A stratum for each of `names`, in order. `levels` gives each row's name."""
    inside = {name: levels == name for name in names}

    def hidden(among: np.ndarray) -> set[str]:
        # By patients, since a few of them may have many rows.
        return withheld({name: len(np.unique(patients[rows & among])) for name, rows in inside.items()})

    hidden_rows = hidden(y >= 0)
    hidden_rates = hidden_rows | hidden(y == 1) | hidden(y == 0)
    return [
        Stratum(name, int(rows.sum()), int(y[rows].sum()), name in hidden_rows, name in hidden_rates)
        for name, rows in inside.items()
    ]


def risk_bands(bands: Bands, risks: np.ndarray, y: np.ndarray, patients: np.ndarray) -> list[Stratum]:
    """A stratum for each band, from the lowest. An alert budget is cut on these very risks."""
    cuts = [cut for _, cut in bands.thresholds or cuts_by_share(bands.alert_budget, risks)]
    return strata(np.array(BANDS)[np.searchsorted(cuts, risks, side="right")], BANDS, y, patients)

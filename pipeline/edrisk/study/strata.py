"""How many rows fall in each band or level, and how many of them had the outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edrisk.evaluation.alerts import band_cuts
from edrisk.reports.model import withheld
from edrisk.schemas import BANDS
from edrisk.settings.config import Bands


class Stratum(NamedTuple):
    """What is hidden is small, or would give a small count away by subtraction."""

    name: str
    n_rows: int
    n_cases: int
    are_rows_hidden: bool
    is_rate_hidden: bool


def strata(levels: np.ndarray, names: Sequence[str], y: np.ndarray) -> list[Stratum]:
    cases, controls = ({name: int(((levels == name) & (y == side)).sum()) for name in names} for side in (1, 0))
    rows = {name: cases[name] + controls[name] for name in names}
    hidden_rows = withheld(rows)
    hidden_rates = hidden_rows | withheld(cases) | withheld(controls)
    return [Stratum(name, rows[name], cases[name], name in hidden_rows, name in hidden_rates) for name in names]


def risk_bands(bands: Bands, risks: np.ndarray, y: np.ndarray) -> list[Stratum]:
    cuts = [cut for _, cut in band_cuts(bands, risks)]
    return strata(np.array(BANDS)[np.searchsorted(cuts, risks, side="right")], BANDS, y)

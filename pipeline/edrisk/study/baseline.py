"""The baseline table: each kept variable among the cases and among the controls, before imputing."""

from typing import Any

import numpy as np
import polars as pl

from edrisk.core.small_counts import merge_groups
from edrisk.features.screen import FEWEST_VISITS, MissingnessScreen
from edrisk.snapshots.frames import Snapshots


def baseline(visits: Snapshots, screen: MissingnessScreen) -> list[dict[str, Any]]:
    """Counts or quartiles for each variable that varies. Each pair gives the cases first, and then the controls."""
    is_case = visits.labels == 1
    rows = []
    for column in screen.transform(visits):
        if column.drop_nulls().n_unique() < 2:
            continue
        sides = [column.filter(side).drop_nulls() for side in (is_case, ~is_case)]
        row: dict[str, Any] = {"variable": column.name, "n_known": [len(side) for side in sides]}
        if isinstance(column.dtype, pl.Enum):
            names = sorted(column.dtype.categories)
            counts = {name: [int((side == name).sum()) for side in sides] for name in names}
            row["groups"] = merge_groups({name: (sum(each), each[0]) for name, each in counts.items()}, ordered=False)
        else:
            # Among a few values each quartile is somebody's own.
            row["quartiles"] = [
                np.quantile(side.to_numpy(), [0.5, 0.25, 0.75]).tolist() if len(side) >= FEWEST_VISITS else None
                for side in sides
            ]
            size = float(np.median(np.abs(column.drop_nulls().to_numpy())))
            row["digits"] = 0 if size >= 100 else 1 if size >= 10 else 2 if size >= 0.1 or not size else 4
        rows.append(row)
    return rows

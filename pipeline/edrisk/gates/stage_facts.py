"""What must hold of the features, in a training and at night alike."""

import numpy as np
import polars as pl

from edrisk.gates.facts import Fact, fault


def unusable(numbers: np.ndarray) -> int:
    return int((~np.isfinite(numbers)).sum())


def imputation_faults(table: pl.DataFrame, completed: pl.DataFrame) -> list[Fact]:
    before, after = (frame.select(pl.all().to_physical().cast(pl.Float32)).to_numpy() for frame in (table, completed))
    if before.shape != after.shape:
        return [fault("imputation", max(before.size, after.size), "Values in a table that changed its shape")]
    changed = int((~np.isnan(before) & (before != after)).sum())
    return [fault("imputation", unusable(after) + changed, "Values left missing, or measured and then changed")]

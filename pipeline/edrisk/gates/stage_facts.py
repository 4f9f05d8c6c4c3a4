"""What must hold of the features, in a training and at night alike."""

import numpy as np
import polars as pl

from edrisk.gates.facts import Fact, fault


def unusable(numbers: np.ndarray) -> int:
    """How many of the numbers are NaN or infinite."""
    return int((~np.isfinite(numbers)).sum())


def imputation_faults(table: pl.DataFrame, completed: pl.DataFrame) -> list[Fact]:
    """One fact that counts the values left missing or changed in `completed`, or its rows if its shape differs."""
    if (table.columns, table.height) != (completed.columns, completed.height):
        return [fault("imputation", max(table.height, completed.height, 1), "Rows of a table that changed its shape")]
    before, after = (frame.select(pl.all().to_physical().cast(pl.Float32)).to_numpy() for frame in (table, completed))
    spoiled = unusable(after) + int((~np.isnan(before) & (before != after)).sum())
    return [fault("imputation", spoiled, "Values left missing, or measured and then changed")]

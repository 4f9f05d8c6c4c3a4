"""The last-lab rule in pandas and in Polars: for each moment and item, the latest collected number that was known."""

from pathlib import Path

import pandas as pd
import polars as pl


def in_pandas(moments: Path, results: Path) -> pd.DataFrame:
    numbers = pd.read_parquet(results, columns=["visit", "item", "taken_at", "known_at", "replaced_at", "number"])
    rows = pd.read_parquet(moments, columns=["snapshot", "visit", "moment"]).merge(numbers.dropna(subset="number"))
    rows = rows[(rows["known_at"] <= rows["moment"]) & ~(rows["replaced_at"] <= rows["moment"])]
    last = rows.sort_values("taken_at").drop_duplicates(["snapshot", "item"], keep="last")
    return last[["snapshot", "item", "number"]]


def in_polars(moments: Path, results: Path) -> pl.DataFrame:
    moment = pl.col("moment")
    return (
        pl.scan_parquet(results)
        .drop_nulls("number")
        .with_columns(pl.col("item").cast(pl.Categorical))
        .join(pl.scan_parquet(moments), on="visit")
        .filter(pl.col("known_at") <= moment, (pl.col("replaced_at") > moment).fill_null(True))
        .group_by("snapshot", "item")
        .agg(pl.col("number").max_by("taken_at"))
        .collect(engine="streaming")
    )

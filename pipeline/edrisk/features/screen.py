"""Widens snapshots to their last values, and drops the variables that are mostly missing."""

from typing import Self

import polars as pl

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.features.estimator import Estimator
from edrisk.snapshots.frames import Snapshots

VISIT_VARIABLES = ("age", "sex", "triage_level", "hours_since_arrival", "has_departed")
FEWEST_VISITS = FEWEST_SHOWN
# A wording that fewer patients have teaches nothing and might identify someone, so no model stores it.
IS_SHARED = pl.n_unique("patient") >= FEWEST_SHOWN
MOST_CATEGORIES = 12


class MissingnessScreen(Estimator, stored_as="screen"):
    """Keeps the variables whose missing share is below `limit`.

    The share is counted per visit, as in the paper, so that early landmarks do not screen the labs out.
    """

    def __init__(self, limit: float = 0.8) -> None:
        self.limit = limit

    def fit(self, snapshots: Snapshots, y: object = None) -> Self:
        """List every variable in `variables_`, with its missing share, its common categories and `is_kept`.

        An item that too few patients share is listed without its name.
        """
        visits = snapshots.latest()
        values = visits.with_patients(visits.values)
        items = values.group_by("item").agg(numbers=pl.count("number"), words=pl.count("category"), is_shared=IS_SHARED)
        known = pl.concat(
            [
                pl.DataFrame(
                    {
                        "variable": VISIT_VARIABLES,
                        "is_numeric": [name != "sex" for name in VISIT_VARIABLES],
                        "n_known": [visits.rows[name].count() for name in VISIT_VARIABLES],
                    }
                ),
                items.sort("item").select(
                    variable=pl.when("is_shared").then("item:" + pl.col("item")),
                    is_numeric=pl.col("numbers") >= pl.col("words"),
                    n_known=pl.max_horizontal("numbers", "words").cast(pl.Int64),
                ),
            ]
        )
        words = pl.concat(
            [
                values.select("patient", variable="item:" + pl.col("item"), category="category"),
                visits.with_patients(visits.rows).select("patient", variable=pl.lit("sex"), category="sex"),
            ]
        )
        common = (
            words.drop_nulls()
            .group_by("variable", "category")
            .agg(pl.len(), is_shared=IS_SHARED)
            .filter("is_shared")
            .sort("len", "category", descending=[True, False])
            .group_by("variable")
            .agg(categories=pl.col("category").head(MOST_CATEGORIES))
        )
        missing = pl.Series((len(visits) - known["n_known"].to_numpy()) / len(visits))
        is_usable = pl.col("is_numeric") | pl.col("categories").is_not_null()
        self.variables_ = known.join(common, on="variable", how="left", maintain_order="left").select(
            "variable",
            "is_numeric",
            missing_share=missing,
            is_kept=(missing < self.limit) & pl.col("variable").is_not_null() & is_usable,
            categories=pl.when(~pl.col("is_numeric")).then("categories"),
        )
        return self

    def keeps_the_same(self, other: Self) -> bool:
        """Whether both keep the same variables, each with the same categories in whatever order."""
        own, others = (
            each.variables_.filter("is_kept").select("variable", pl.col("categories").list.sort())
            for each in (self, other)
        )
        return own.equals(others)

    def transform(self, snapshots: Snapshots) -> pl.DataFrame:
        """A column per kept variable: Float32 or Enum. A category that training did not see counts as missing."""
        kept = self.variables_.filter("is_kept")["variable", "categories"]
        return snapshots.once((MissingnessScreen, kept.write_json()), lambda: self._widen(snapshots, kept))

    @staticmethod
    def _widen(snapshots: Snapshots, kept: pl.DataFrame) -> pl.DataFrame:
        wanted = kept["variable"].str.strip_prefix("item:").implode()
        values = snapshots.values.select("snapshot", "item", "number", "category").filter(pl.col("item").is_in(wanted))
        by_item, blank = values.partition_by("item", as_dict=True), values.clear(len(snapshots))
        columns = []
        for variable, categories in kept.iter_rows():
            if variable in VISIT_VARIABLES:
                column = snapshots.rows[variable]
            else:
                field = "category" if categories else "number"
                column = blank[field]
                if (results := by_item.get((variable.removeprefix("item:"),))) is not None:
                    column.scatter(results["snapshot"], results[field])
            columns.append(column.cast(pl.Enum(categories) if categories else pl.Float32, strict=False).alias(variable))
        return pl.DataFrame(columns)

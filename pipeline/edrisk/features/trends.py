"""Each item's course up to the moment, with missing values left missing, beside terms and derived values."""

from typing import Self

import polars as pl
from scipy import sparse

from edrisk.estimator import Estimator
from edrisk.features.bedside import derived_values
from edrisk.features.screen import FEWEST_VISITS
from edrisk.snapshots.frames import Snapshots

_VISIT_COLUMNS = (
    *("age", "triage_level", "hours_since_arrival", "has_departed"),
    *("visits_past_year", "days_since_visit", "has_past_event"),
)
_COURSE = ("first", "lowest", "highest", "mean", "spread", "slope", "mean_6h", "mean_24h", "lowest_24h", "highest_24h")
# An item's course is described only where enough visits have one.
FEWEST_COURSES = 50
MOST_FEATURES = 3_000
_KEY = ["subject", "aspect"]


def _cells(snapshots: Snapshots) -> list[pl.LazyFrame]:
    """Every candidate feature in long form: snapshot, subject, aspect, value."""

    def cells(frame: pl.LazyFrame, subject: pl.Expr, aspect: pl.Expr, value: pl.Expr) -> pl.LazyFrame:
        return frame.select("snapshot", subject=subject, aspect=aspect, value=value.cast(pl.Float32)).drop_nulls()

    derived = {
        f"derived:{name}": pl.Series(values).fill_nan(None) for name, values in derived_values(snapshots).items()
    }
    rows = snapshots.rows.with_columns(**derived, sex=pl.col("sex") == "M").lazy()
    values, terms = snapshots.values.lazy(), snapshots.terms.lazy()
    item = "item:" + pl.col("item")
    return [
        *(cells(rows, pl.lit(name), pl.lit(""), pl.col(name)) for name in (*_VISIT_COLUMNS, "sex", *derived)),
        *(cells(values, item, pl.lit(name), pl.col(name)) for name in ("number", "count", "hours_since", *_COURSE)),
        cells(values, item, pl.lit("change"), pl.col("number") - pl.col("first")),
        cells(values, item, "is " + pl.col("category"), pl.lit(1)),
        cells(terms, pl.format("term:{}:{}", "kind", "term"), pl.lit(""), pl.lit(1)),
    ]


class TrendFeatures(Estimator):
    def fit(self, snapshots: Snapshots, y: object = None) -> Self:
        visits = snapshots.latest()
        counted = pl.concat(
            part.group_by(_KEY).agg(n=pl.len(), is_varied=pl.col("value").n_unique() > 1) for part in _cells(visits)
        ).collect()
        courses = counted.filter(pl.col("aspect") == "slope", pl.col("n") >= FEWEST_COURSES)["subject"].implode()
        needs_course = pl.col("aspect").is_in([*_COURSE, "change", "count", "hours_since"])
        self.features_ = (
            counted.filter(pl.col("n") >= FEWEST_VISITS, ~needs_course | pl.col("subject").is_in(courses))
            .sort("n", *_KEY, descending=[True, False, False])
            .head(MOST_FEATURES)
            .select(_KEY)
        )
        return self

    def transform(self, snapshots: Snapshots) -> sparse.csr_array:
        """A cell that is absent is missing. A stored zero is a zero."""
        columns = self.features_.with_row_index("column").lazy()
        found = pl.concat(part.join(columns, on=_KEY).drop(_KEY) for part in _cells(snapshots)).collect()
        positions = found["snapshot"].cast(pl.Int32).to_numpy(), found["column"].cast(pl.Int32).to_numpy()
        return sparse.csr_array((found["value"].to_numpy(), positions), shape=(len(snapshots), len(self.features_)))

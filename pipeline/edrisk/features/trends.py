"""Each item's course up to the moment, with missing values left missing, beside terms and derived values."""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
import polars as pl

from edrisk.features.derived_values import RETIRED, derived_values
from edrisk.features.estimator import Estimator
from edrisk.features.screen import FEWEST_VISITS, IS_SHARED
from edrisk.snapshots.frames import Snapshots

_VISIT_COLUMNS = (
    *("age", "sex", "triage_level", "hours_since_arrival", "has_departed"),
    *("visits_past_year", "days_since_visit", "has_past_event"),
)
COURSE = (
    *("first", "lowest", "highest", "mean", "spread", "slope", "change"),
    *("mean_6h", "mean_24h", "count", "hours_since", "rate"),
)
MEASURED, SITE = "measured", "site"
CHECKS = ("count", "hours_since", "rate", MEASURED)
# An item's course is described where this many visits, and this share of them, have one. Others give a last value.
FEWEST_COURSES, SMALLEST_COURSE_SHARE = 50, 0.05
MOST_FEATURES = 2_500


def enough_courses(visits: Snapshots) -> float:
    """How many of these visits must have several values of an item for its course to be described."""
    return max(FEWEST_COURSES, SMALLEST_COURSE_SHARE * len(visits))


def _indicators(snapshots: Snapshots) -> pl.DataFrame:
    """snapshot, subject and aspect of each term, of each item's last result in words, and of the site."""
    words = snapshots.values.select("snapshot", "item", "category").drop_nulls()
    return pl.concat(
        [
            words.select("snapshot", subject="item:" + pl.col("item"), aspect="is " + pl.col("category")),
            snapshots.terms.select("snapshot", subject=pl.format("term:{}:{}", "kind", "term"), aspect=pl.lit("")),
            snapshots.rows.select("snapshot", subject=pl.lit(SITE), aspect=pl.col("site")),
        ]
    )


class TrendFeatures(Estimator, stored_as="trends"):
    """The trend models' matrix. A feature is a subject, such as an item, and an aspect of it, such as its slope."""

    def fit(self, snapshots: Snapshots, y: np.ndarray | None = None) -> Self:
        """Choose the features that at least `FEWEST_VISITS` visits have: the commonest, up to `MOST_FEATURES`."""
        visits = snapshots.latest()
        enough = enough_courses(visits)
        items = (
            visits.with_patients(visits.values)
            .group_by(subject="item:" + pl.col("item"))
            .agg(numbers=pl.count("number"), courses=pl.count("slope"), is_shared=IS_SHARED)
            .filter("is_shared")
        )
        indicators = visits.with_patients(_indicators(visits)).group_by("subject", "aspect")
        derived = {f"derived:{name}": np.isfinite(values).sum() for name, values in derived_values(visits).items()}
        del derived[f"derived:{RETIRED}"]
        whole = {name: visits.rows[name].count() for name in _VISIT_COLUMNS} | derived
        candidates = [
            pl.DataFrame({"subject": list(whole), "aspect": "", "n": [int(n) for n in whole.values()]}),
            items.select("subject", aspect=pl.lit("number"), n="numbers"),
            *(
                items.filter(pl.col("courses") >= enough).select("subject", aspect=pl.lit(aspect), n="courses")
                for aspect in COURSE
            ),
            indicators.agg(n=pl.len() * IS_SHARED),
        ]
        self.features_ = (
            pl.concat(candidates, how="vertical_relaxed")
            .filter(pl.col("n") >= FEWEST_VISITS, (pl.col("subject") != SITE) | (visits.rows["site"].n_unique() > 1))
            .sort("n", "subject", "aspect", descending=[True, False, False])
            .head(MOST_FEATURES)
            .drop("n")
        )
        return self

    def subjects_of(self, snapshots: Snapshots, matrix: np.ndarray) -> tuple[list[str], np.ndarray]:
        """What the matrix is about: names such as "item:lactate", and each cell's place among them."""
        subjects = self.features_["subject"].to_list()
        # How closely a patient is watched says nothing of the value, so it is a subject of its own.
        is_about_checks = self.features_["aspect"].is_in(CHECKS).to_numpy()
        checks = [subject.replace("item:", "checks:", 1) for subject in subjects]
        return subjects + checks, np.arange(len(subjects)) + len(subjects) * (is_about_checks & ~np.isnan(matrix))

    def transform(self, snapshots: Snapshots) -> np.ndarray:
        """A snapshot × feature matrix. NaN is a value that was not measured, or a term that is not there."""
        matrix = np.full((len(snapshots), len(self.features_)), np.nan, dtype=np.float32)
        features = self.features_.with_row_index("column")

        rows = snapshots.rows.with_columns(sex=pl.col("sex") == "M")
        whole = {name: rows[name].cast(pl.Float32).to_numpy() for name in _VISIT_COLUMNS}
        if features["subject"].str.starts_with("derived:").any():
            whole |= {f"derived:{name}": values for name, values in derived_values(snapshots).items()}
        of_the_visit = features.filter(pl.col("subject").is_in(list(whole)), aspect="")
        for column, subject in of_the_visit["column", "subject"].iter_rows():
            matrix[:, column] = whole[subject]

        stay = rows["hours_since_arrival"].gather(snapshots.values["snapshot"])
        values = snapshots.values.with_columns(
            change=pl.col("number") - pl.col("first"), rate=pl.col("count") / (stay + 1)
        )
        items = values["item"].unique()
        item_numbers, positions = (
            values["item"].cast(pl.Enum(items)).to_physical().to_numpy(),
            values["snapshot"].to_numpy(),
        )
        subjects = [f"item:{item}" for item in items]
        for aspect in ("number", *COURSE):
            column_of = dict(features.filter(aspect=aspect)["subject", "column"].iter_rows())
            columns = np.array([column_of.get(subject, -1) for subject in subjects], dtype=int)[item_numbers]
            is_used = columns >= 0
            matrix[positions[is_used], columns[is_used]] = values[aspect].to_numpy()[is_used]

        found = _indicators(snapshots).join(features, on=["subject", "aspect"])
        matrix[found["snapshot"].to_numpy(), found["column"].to_numpy()] = 1
        return matrix

    def for_one_night(self, snapshots: Snapshots) -> Self:
        """The features for all of a night's patients, who together can show that an item is no longer supplied."""
        return self

    def usually_unmeasured(self, snapshots: Snapshots) -> float:
        """The share of patients who usually lack the items that this night has lost. It is 0 if it has lost none."""
        return 0.0

    def for_site(self, history: Snapshots, is_new: bool) -> Self:
        """The features at the one site of `history`. Unless it `is_new`, they were fitted on its rows too."""
        changed = copy(self)
        if is_new:
            # Another hospital's site may have the same name, and no site has an empty one.
            aspect = pl.when(subject=SITE).then(pl.lit("")).otherwise("aspect")
            changed.features_ = self.features_.with_columns(aspect=aspect)
        return changed

    def in_batches(self, snapshots: Snapshots) -> Iterator[np.ndarray]:
        """`transform`, in bounded memory."""
        return map(self.transform, snapshots.batches())

"""The champion's features: the prior's values as distances from the middle of normal, beside the trends of the rest.

No `RISING` column falls as a last value moves away from normal, and no other column depends on that value. A model that
rises with those columns therefore never reads a worse value as a better one.
"""

from collections.abc import Callable, Iterator
from copy import copy
from enum import StrEnum
from typing import Self

import numpy as np
import polars as pl
from typing_extensions import override

from edrisk.features.prior import DEADLY, Prior
from edrisk.features.screen import FEWEST_VISITS, IS_SHARED
from edrisk.features.trends import CHECKS, MEASURED, TrendFeatures, enough_courses
from edrisk.snapshots.frames import Snapshots

TOTAL = "system:whole patient"
# An item is usual if this share of a site's snapshots has it. The site has stopped supplying it if nobody on a night
# has it, and that is less likely than `_BY_CHANCE`.
USUAL_SHARE, _BY_CHANCE = 0.5, 0.01
# Where a site measures a usual item less than half as often as the model has learned, its absence says nothing.
_MUCH_RARER = 0.5
# In the prior's log-odds. A deadly value has a fixed weight, so what lies well short of one is left to the events.
DEADLY_RAMP = 0.25
_MOST_SAMPLED = 2_500
_SUBJECT, _ASPECT = pl.col("subject"), pl.col("aspect")
_IS_WORD = _ASPECT.str.starts_with("is ")


class Role(StrEnum):
    """How a model may use a column. Only those in `MAY_FALL` may lower a risk."""

    FREE = "free"
    # The time since arrival, which sets the level of risk that the findings then move.
    BASELINE = "baseline"
    RISING = "rising"
    # A system's prior log-odds.
    SYSTEM = "system"
    # Goes from 0 to 1 over the last `DEADLY_RAMP` before a system's worst value is deadly.
    DEADLY = "deadly"


MAY_FALL = (Role.FREE, Role.BASELINE)


def _of_a_side(side: str, extreme: str, sign: int, distance: Callable[[str], pl.Expr]) -> dict[str, pl.Expr]:
    last = distance("")
    # A mean or slope counts only while the last value is on its side, or a value far on the other would lower it.
    return {
        side: last,
        f"{side} at first": distance("_first"),
        f"{side} at worst": distance(f"_{extreme}"),
        f"{side} throughout": pl.min_horizontal(last, distance("_mean")),
        f"{side} all day": pl.min_horizontal(last, distance("_mean_24h")),
        f"{side} lately": pl.min_horizontal(last, distance("_mean_6h")),
        f"{side} and worsening": (sign * pl.col("slope")).fill_null(0).clip(0) * (last > 0),
    }


_ASPECTS = {
    **_of_a_side("under", "lowest", -1, lambda of: pl.col(f"off{of}").neg().clip(0)),
    **_of_a_side("over", "highest", 1, lambda of: pl.col(f"off{of}").clip(0)),
}
# Measured from the ends of normal, to which all normal values are alike. Only models stored with these are given them.
_RETIRED_ASPECTS = {
    **_of_a_side("below", "lowest", -1, lambda of: pl.col(f"below{of}")),
    **_of_a_side("above", "highest", 1, lambda of: pl.col(f"above{of}")),
}


def _shares(snapshots: Snapshots) -> pl.DataFrame:
    """By `site` and `subject`, the `share` of snapshots that have each item that enough patients have."""
    values = snapshots.with_patients(snapshots.values["snapshot", "item"])
    counts = values.with_columns(site=snapshots.rows["site"].gather(values["snapshot"])).group_by("site", "item")
    shared = counts.agg(n=pl.len(), is_shared=IS_SHARED).filter("is_shared")
    sized = shared.join(snapshots.rows["site"].value_counts(), on="site")
    return sized.select("site", subject="item:" + pl.col("item"), share=pl.col("n") / pl.col("count")).sort("*")


def _is_lost(night: Snapshots) -> pl.Expr:
    """Whether a row of `supply_` is of an item that this night's site has stopped supplying."""
    is_absent = ~_SUBJECT.is_in(("item:" + night.values["item"].unique()).implode())
    is_expected = (pl.col("share") >= USUAL_SHARE) & ((1 - pl.col("share")) ** len(night) < _BY_CHANCE)
    return is_absent & is_expected & pl.col("site").is_in(night.rows["site"].unique().implode())


class SeverityFeatures(TrendFeatures, stored_as="severities"):
    """`features_` has a `role` for each column. `supply_` has each usual item's `share` of each site's snapshots,
    and the share that the model `learned` from.

    Where such an item is missing and `is_unknown`, its columns take their `stand_in`, and its prior the `log_odds` in
    `usual_`.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    @override
    def fit(self, snapshots: Snapshots, y: np.ndarray | None = None) -> Self:
        # An index such as pulse over pressure falls as some of its parts grow worse.
        is_of_prior = _SUBJECT.is_in(list(self.prior.curves)) | _SUBJECT.str.starts_with("derived:")
        free = super().fit(snapshots, y).features_.filter(~is_of_prior | _ASPECT.is_in(CHECKS))
        systems = [f"system:{name}" for name in sorted(set(self.prior.systems.values()))]
        wholes = [(name, role.value, role.value) for role in (Role.SYSTEM, Role.DEADLY) for name in systems]
        role = pl.when(subject="hours_since_arrival").then(pl.lit(Role.BASELINE.value))
        self.features_ = pl.concat(
            [
                free.with_columns(role=role.otherwise(pl.lit(Role.FREE.value))),
                self._distances(snapshots.latest()),
                pl.DataFrame([*wholes, (TOTAL, "", Role.RISING.value)], ["subject", "aspect", "role"], orient="row"),
            ]
        ).with_columns(stand_in=np.nan)
        usual = _shares(snapshots).filter(pl.max("share").over("subject") >= USUAL_SHARE)
        self.supply_ = usual.with_columns(learned="share", is_unknown=False)
        self._learn_stand_ins(snapshots, snapshots.labels if y is None else y)
        return self

    def _distances(self, visits: Snapshots) -> pl.DataFrame:
        """The features of the prior's subjects that enough visits have."""
        counts = (
            self.prior.deviations(visits)
            .group_by("subject")
            .agg(
                pl.len().alias(MEASURED),
                has_course=pl.count("slope") >= enough_courses(visits),
                **{name: (value > 0).sum() for name, value in _ASPECTS.items()},
            )
            .unpivot(index=["subject", "has_course"], variable_name="aspect")
        )
        is_known = pl.col("has_course") | _ASPECT.is_in([MEASURED, "under", "over"])
        role = pl.when(aspect=MEASURED).then(pl.lit(Role.FREE.value)).otherwise(pl.lit(Role.RISING.value))
        return (
            counts.filter(pl.col("value") >= FEWEST_VISITS, is_known).select("subject", "aspect", role=role).sort("*")
        )

    def _learn_stand_ins(self, snapshots: Snapshots, y: np.ndarray) -> None:
        """Cases and controls weigh alike. A plain mean would lower the mean risk, which the worst values carry."""
        parts = [rows[:: len(rows) // _MOST_SAMPLED + 1] for rows in (np.flatnonzero(y == label) for label in (0, 1))]
        sample = snapshots.take(np.concatenate(parts))
        weights = np.concatenate([np.full(len(rows), 0.5 / len(rows)) for rows in parts])
        items = sample.values.select("snapshot", subject="item:" + pl.col("item")).sort("snapshot")
        had = items.join(self.prior.deviations(sample), on=["snapshot", "subject"], how="left", maintain_order="left")
        self.usual_ = (
            had.with_columns(weight=weights[had["snapshot"].to_numpy()])
            .join(self.supply_, on="subject", how="semi", maintain_order="left")
            .group_by("subject")
            .agg(log_odds=pl.col("log_odds").fill_null(0).dot("weight") / pl.sum("weight"))
            .sort("subject")
        )
        matrix, stand_ins = self.transform(sample), np.full(len(self.features_), np.nan)
        is_free_number = (pl.col("role") == Role.FREE.value) & ~_IS_WORD
        for column, is_skewed in self._of_usual_items().select("column", is_free_number).iter_rows():
            if (is_known := ~np.isnan(matrix[:, column])).any():
                known, weight = matrix[is_known, column], weights[is_known]
                median = np.quantile(known, 0.5, weights=weight, method="inverted_cdf")
                stand_ins[column] = median if is_skewed else np.average(known, weights=weight)
        self.features_ = self.features_.with_columns(stand_in=stand_ins)

    def _of_usual_items(self) -> pl.DataFrame:
        """Their features, with each one's `column`. An item with one word, such as "yes", says no by its absence."""
        features = self.features_.with_row_index("column").filter(_SUBJECT.is_in(self.usual_["subject"].implode()))
        return features.filter(~_IS_WORD | (_IS_WORD.sum().over("subject") > 1))

    @override
    def for_one_night(self, snapshots: Snapshots) -> Self:
        return self._supplied(self.supply_.with_columns(pl.col("is_unknown") | _is_lost(snapshots)))

    @override
    def usually_unmeasured(self, snapshots: Snapshots) -> float:
        lost = self.supply_.filter(_is_lost(snapshots), ~pl.col("is_unknown"))
        return float(lost.select((1 - pl.mean("share")).fill_null(0)).item())

    @override
    def for_site(self, history: Snapshots, is_new: bool) -> Self:
        site = history.rows["site"][0]
        learned = (
            (self.supply_ if is_new else self.supply_.filter(site=site)).group_by("subject").agg(pl.max("learned"))
        )
        supply = learned.join(_shares(history).drop("site"), on="subject", how="left").fill_null(0).sort("subject")
        is_unknown = (pl.col("learned") >= USUAL_SHARE) & (pl.col("share") < _MUCH_RARER * pl.col("learned"))
        return (
            super().for_site(history, is_new)._supplied(supply.with_columns(site=pl.lit(site), is_unknown=is_unknown))
        )

    def _supplied(self, supply: pl.DataFrame) -> Self:
        changed = copy(self)
        changed.supply_ = supply
        return changed

    def _unknown(self, snapshots: Snapshots) -> pl.DataFrame:
        """`snapshot`, `subject` and `log_odds` of each usual item that is unknown wherever it is missing."""
        unknown = self.supply_.filter("is_unknown").join(self.usual_, on="subject")
        return snapshots.rows["snapshot", "site"].join(unknown, on="site")["snapshot", "subject", "log_odds"]

    @override
    def transform(self, snapshots: Snapshots) -> np.ndarray:
        matrix, features = super().transform(snapshots), self.features_.with_row_index("column")
        matrix[:, features["subject"].str.starts_with("system:").to_numpy()] = 0
        deviations = self.prior.deviations(snapshots)
        self._fill_distances(matrix, deviations)
        for cells in self._cells(snapshots, deviations):
            cells = cells.join(features, on=["subject", "aspect"])
            matrix[cells["snapshot"].to_numpy(), cells["column"].to_numpy()] = cells["value"].to_numpy()
        if self.supply_["is_unknown"].any():
            items = snapshots.values.select("snapshot", subject="item:" + pl.col("item"))
            gaps = self._unknown(snapshots).join(items, on=["snapshot", "subject"], how="anti")
            gaps = gaps.join(features, on="subject")
            matrix[gaps["snapshot"].to_numpy(), gaps["column"].to_numpy()] = gaps["stand_in"].to_numpy()
        return matrix

    def _fill_distances(self, matrix: np.ndarray, deviations: pl.DataFrame) -> None:
        column_of = {feature: column for column, feature in enumerate(self.features_["subject", "aspect"].iter_rows())}
        subjects = deviations["subject"].cast(pl.Enum(list(self.prior.curves))).to_physical().to_numpy()
        positions = deviations["snapshot"].to_numpy()
        used = {aspect for _, aspect in column_of}
        aspects = {name: value for name, value in (_ASPECTS | _RETIRED_ASPECTS).items() if name in used}
        for values in deviations.select(**aspects, **{MEASURED: pl.repeat(1, pl.len())}):
            columns = np.array([column_of.get((each, values.name), -1) for each in self.prior.curves], int)[subjects]
            is_used = columns >= 0
            matrix[positions[is_used], columns[is_used]] = values.to_numpy()[is_used]

    def _cells(self, snapshots: Snapshots, deviations: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Frames of `snapshot`, `subject`, `aspect` and `value`, of the words and the systems."""
        # A usual word is 2 and its absence 1, so that a stand-in can lie between. Trees would read all above 0 as yes.
        said = snapshots.values["snapshot", "item", "category"].drop_nulls()
        said = said.select("snapshot", subject="item:" + pl.col("item"), word="is " + pl.col("category"))
        words = said.join(self._of_usual_items().filter(_IS_WORD)["subject", "aspect"], on="subject")
        yield words.with_columns(value=1 + (pl.col("word") == _ASPECT).cast(int))

        known = deviations["snapshot", "subject", "log_odds"]
        unknown = self._unknown(snapshots).join(known, on=["snapshot", "subject"], how="anti")
        findings = self.prior.findings(snapshots, pl.concat([known, unknown]))
        by_system = findings.with_columns(
            deadliness=(1 + (pl.col("log_odds") - DEADLY) / DEADLY_RAMP).clip(0, 1) * _SUBJECT.str.starts_with("item:"),
            subject="system:" + pl.col("system"),
        ).group_by("snapshot", "subject")
        yield by_system.agg(value=pl.sum("counted"), aspect=pl.lit(Role.SYSTEM.value))
        yield by_system.agg(value=pl.max("deadliness"), aspect=pl.lit(Role.DEADLY.value))
        yield findings.group_by("snapshot").agg(value=pl.sum("counted"), subject=pl.lit(TOTAL), aspect=pl.lit(""))

    @override
    def subjects_of(self, snapshots: Snapshots, matrix: np.ndarray) -> tuple[list[str], np.ndarray]:
        """A system's columns are about its worst finding, and the total about the worst of all."""
        subjects, chosen = super().subjects_of(snapshots, matrix)
        worst = self.prior.findings(snapshots).filter("is_worst").with_columns(whole="system:" + pl.col("system"))
        overall = worst.unique("snapshot", keep="first").with_columns(whole=pl.lit(TOTAL))
        columns = self.features_.with_row_index("column").select("column", whole="subject")
        cells = pl.concat([worst, overall]).join(columns, on="whole")
        chosen[cells["snapshot"].to_numpy(), cells["column"].to_numpy()] = len(subjects) + np.arange(len(cells))
        return subjects + cells["subject"].to_list(), chosen

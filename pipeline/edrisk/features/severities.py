"""The champion's features: the prior's values as distances from normal, beside the trends of everything else.

No `RISING` column falls as a last value moves away from normal, and no other column depends on that value. A model that
rises with those columns therefore never reads a worse value as a better one.
"""

from enum import StrEnum
from typing import Self

import numpy as np
import polars as pl
from typing_extensions import override

from edrisk.features.prior import DEADLY, Prior
from edrisk.features.screen import FEWEST_VISITS
from edrisk.features.trends import CHECKS, TrendFeatures, enough_courses
from edrisk.snapshots.frames import Snapshots

UNMEASURED, TOTAL = "unmeasured", "system:whole patient"
# An item that this share of snapshots has is so seldom missing that its absence may well be the feed's.
USUAL_SHARE = 0.75


class Role(StrEnum):
    """How a model may use a column. Only `FREE` ones may lower a risk."""

    FREE = "free"
    RISING = "rising"
    # A system's prior log-odds.
    SYSTEM = "system"
    # Goes from 0 to 1 over the last unit of log-odds before a system's worst value is deadly.
    DEADLY = "deadly"


def _of_a_side(side: str, extreme: str, sign: int) -> dict[str, pl.Expr]:
    last = pl.col(side)
    # A mean or slope counts only while the last value is on its side, or a value far on the other would lower it.
    return {
        side: last,
        f"{side} at first": pl.col(f"{side}_first"),
        f"{side} at worst": pl.col(f"{side}_{extreme}"),
        f"{side} throughout": pl.min_horizontal(last, f"{side}_mean"),
        f"{side} all day": pl.min_horizontal(last, f"{side}_mean_24h"),
        f"{side} and worsening": (sign * pl.col("slope")).fill_null(0).clip(0) * (last > 0),
    }


_ASPECTS = _of_a_side("below", "lowest", -1) | _of_a_side("above", "highest", 1)
_MEASURED = "measured"


class SeverityFeatures(TrendFeatures, stored_as="severities"):
    """`features_` has a `role` for each column, and the `usual` value that stands in where its item is missing."""

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    @override
    def fit(self, snapshots: Snapshots, y: object = None) -> Self:
        subject, aspect, visits = pl.col("subject"), pl.col("aspect"), snapshots.latest()
        trends = super().fit(snapshots).features_
        # An index such as pulse over pressure falls as some of its parts grow worse.
        is_of_prior = subject.is_in(list(self.prior.curves)) | subject.str.starts_with("derived:")
        free = trends.filter(~is_of_prior | aspect.is_in(CHECKS))
        counts = (
            self.prior.deviations(visits)
            .group_by("subject")
            .agg(
                (pl.count("slope") >= enough_courses(visits)).alias("has_course"),
                pl.len().alias(_MEASURED),
                **{name: (value > 0).sum() for name, value in _ASPECTS.items()},
            )
        )
        of_prior = counts.unpivot(index=["subject", "has_course"], variable_name="aspect").filter(
            pl.col("value") >= FEWEST_VISITS, pl.col("has_course") | aspect.is_in([_MEASURED, "below", "above"])
        )
        systems = [f"system:{name}" for name in sorted(set(self.prior.systems.values()))]
        wholes = [(name, role.value, role.value) for role in (Role.SYSTEM, Role.DEADLY) for name in systems]
        wholes += [(TOTAL, "", Role.RISING.value), (UNMEASURED, "", Role.RISING.value)]
        role = pl.when(aspect == _MEASURED).then(pl.lit(Role.FREE.value)).otherwise(pl.lit(Role.RISING.value))
        self.features_ = pl.concat(
            [
                free.with_columns(role=pl.lit(Role.FREE.value)),
                of_prior.select("subject", "aspect", role=role).sort("subject", "aspect"),
                pl.DataFrame(wholes, ["subject", "aspect", "role"], orient="row"),
            ]
        ).with_columns(usual=np.nan)
        self._learn_usual_values(snapshots)
        return self

    def _learn_usual_values(self, snapshots: Snapshots) -> None:
        sample = snapshots.take(np.unique(np.linspace(0, len(snapshots) - 1, 5_000).astype(int)))
        deviations = self.prior.deviations(sample)
        items = sample.values.select("snapshot", subject="item:" + pl.col("item"))
        had = pl.concat([items, deviations["snapshot", "subject"]]).unique()["subject"].value_counts()
        usual = had.filter(pl.col("count") >= USUAL_SHARE * len(sample))["subject"].implode()
        typical = deviations.filter(pl.col("subject").is_in(usual)).sort("snapshot")
        self.usual_log_odds_ = typical.group_by("subject").agg(pl.mean("log_odds")).sort("subject")
        matrix, values = self.transform(sample), np.full(len(self.features_), np.nan)
        is_usual = pl.col("subject").is_in(usual) & ~pl.col("aspect").str.starts_with("is ")
        for column, role in self.features_.with_row_index().filter(is_usual)["index", "role"].iter_rows():
            if len(known := matrix[~np.isnan(matrix[:, column]), column]):
                values[column] = np.median(known) if role == Role.FREE else known.mean()
        self.features_ = self.features_.with_columns(usual=values)

    def has_role(self, *roles: Role) -> np.ndarray:
        """A mask of the columns."""
        return self.features_["role"].is_in([role.value for role in roles]).to_numpy()

    @override
    def transform(self, snapshots: Snapshots) -> np.ndarray:
        """A snapshot × feature matrix. NaN is a value that was not measured, unless nearly everyone has it."""
        matrix, features = super().transform(snapshots), self.features_.with_row_index("column")
        deviations = self.prior.deviations(snapshots)
        for (aspect,), own in features.filter(pl.col("aspect").is_in([*_ASPECTS, _MEASURED])).group_by("aspect"):
            cells = deviations.join(own["subject", "column"], on="subject")
            cells = cells.select("snapshot", "column", value=_ASPECTS.get(str(aspect), pl.lit(1)))
            matrix[cells["snapshot"].to_numpy(), cells["column"].to_numpy()] = cells["value"].to_numpy()

        matrix[:, self.has_role(Role.SYSTEM, Role.DEADLY)] = 0
        unknown = snapshots.rows.select("snapshot").join(self.usual_log_odds_, how="cross")
        unknown = unknown.join(deviations, on=["snapshot", "subject"], how="anti")
        known = pl.concat([deviations.select(unknown.columns), unknown])
        systems = _by_system(self.prior.findings(snapshots, known)).unpivot(
            [Role.SYSTEM.value, Role.DEADLY.value], index=["snapshot", "subject"], variable_name="aspect"
        )
        cells = systems.join(features, on=["subject", "aspect"])
        matrix[cells["snapshot"].to_numpy(), cells["column"].to_numpy()] = cells["value"].to_numpy()
        matrix[:, -2] = matrix[:, self.has_role(Role.SYSTEM)].cumsum(axis=1)[:, -1:].sum(axis=1)
        # One system can be missing for a whole site. Several are missing for a patient who is too ill to be measured.
        lacking = unknown.select("snapshot", pl.col("subject").replace(self.prior.systems)).unique()["snapshot"]
        matrix[:, -1] = np.maximum(np.bincount(lacking.to_numpy(), minlength=len(snapshots)) - 1, 0)
        return np.where(np.isnan(matrix), self.features_["usual"].to_numpy().astype(np.float32), matrix)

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


def _by_system(findings: pl.DataFrame) -> pl.DataFrame:
    is_item = pl.col("subject").str.starts_with("item:")
    return (
        findings.group_by("snapshot", "system")
        .agg(
            pl.col("counted").sum().alias("total"),
            ((pl.col("log_odds") - DEADLY + 1).clip(0, 1) * is_item).max().alias(Role.DEADLY.value),
        )
        .select(
            "snapshot",
            Role.DEADLY.value,
            pl.col("total").alias(Role.SYSTEM.value),
            subject="system:" + pl.col("system"),
        )
    )

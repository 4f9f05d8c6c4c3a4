"""The clinical prior: how far each value is from normal, and the log-odds that published scores give that."""

import json
from typing import Any

import numpy as np
import polars as pl

from edrisk.features.derived_values import OFF_THE_CHART, news2_points
from edrisk.features.estimator import Estimator
from edrisk.snapshots.frames import Snapshots
from edrisk.values.consciousness import consciousness_level

# Beside its worst finding, each other finding of a system counts for this share.
OTHERS_SHARE = 0.25
# A value whose prior log-odds reach this is deadly.
DEADLY = 2.5
# What a deadly value adds at least to calibrated log-odds: a little over threefold odds.
DEADLY_RISE = 1.125
_NUMBERS = ("number", "first", "lowest", "highest", "mean", "mean_6h", "mean_24h", "slope")
# Stands for a reading beyond the instrument's range.
_FARTHEST = 1e6


class Prior(Estimator, stored_as="prior"):
    """priors.toml in standard units. Nothing in it is fitted, and with no arguments it knows nothing.

    `curves` has, by subject: its `system`; its `normal` range in each band that `age_ends` ends, and last an adult's;
    for `below` and `above`, distances from normal and their log-odds; and perhaps `words`. `terms` has, by subject, a
    system and log-odds.
    """

    def __init__(
        self,
        age_ends: list[float] | None = None,
        curves: dict[str, dict[str, Any]] | None = None,
        terms: dict[str, list[Any]] | None = None,
    ) -> None:
        self.age_ends = age_ends or []
        self.curves = curves or {}
        self.terms = terms or {}

    @property
    def systems(self) -> dict[str, str]:
        """Each subject's system."""
        of_terms = {subject: system for subject, (system, _) in self.terms.items()}
        return {subject: curve["system"] for subject, curve in self.curves.items()} | of_terms

    def age_bands(self, snapshots: Snapshots) -> np.ndarray:
        """Each snapshot's place among a curve's `normal` ranges. An unknown age counts as an adult's."""
        return np.searchsorted(self.age_ends, snapshots.rows["age"].fill_null(np.inf).to_numpy(), side="right")

    def deviations(self, snapshots: Snapshots) -> pl.DataFrame:
        """A row per snapshot and subject of `curves` that has a value.

        `below` and `above` are the last value's distances from normal, and `log_odds` what the prior gives them.
        `below_first`, `above_highest` and the like are those of the item's course, and `slope` is as it was.
        `off`, `off_first` and so on are signed distances from the middle of normal, on an adult's scale.
        """
        # By content, since each model has a copy of its own.
        return snapshots.once((Prior, json.dumps([self.age_ends, self.curves])), lambda: self._deviations(snapshots))

    def _deviations(self, snapshots: Snapshots) -> pl.DataFrame:
        readings = self._readings(snapshots)
        subjects = readings["subject"].cast(pl.Enum(list(self.curves))).to_physical().to_numpy()
        bands = self.age_bands(snapshots)[readings["snapshot"].to_numpy()]
        normals = np.array([curve["normal"] for curve in self.curves.values()], np.float32)
        normals = normals.reshape(len(self.curves), len(self.age_ends) + 1, 2)
        low, high = normals[subjects, bands].T
        adult_low, adult_high = normals[subjects, -1].T
        # A pulse that has halved is as bad at any age.
        scale = np.divide(adult_low, low, out=np.ones_like(low), where=(low > 0) & (adult_low > 0))
        middle, adult_reach = (low + high) / 2, (adult_high - adult_low) / 2
        per_reach = np.divide(2, high - low, out=np.zeros_like(low), where=high > low)

        columns: dict[str, np.ndarray] = {}
        for name in _NUMBERS[:-1]:
            values, suffix = readings[name].to_numpy(), "" if name == "number" else f"_{name}"
            below, above = np.maximum((low - values) * scale, 0), np.maximum(values - high, 0)
            # Rounded, so that the middle itself lies on neither side.
            within = ((values - middle) * per_reach).clip(-1, 1).round(3) * adult_reach
            columns |= {f"below{suffix}": below, f"above{suffix}": above, f"off{suffix}": within + above - below}
        log_odds = np.zeros(len(readings))
        order, ends = np.argsort(subjects), np.cumsum(np.bincount(subjects, minlength=len(self.curves)))
        for curve, rows in zip(self.curves.values(), np.split(order, ends), strict=False):
            log_odds[rows] = np.add(*(np.interp(columns[side][rows], *curve[side]) for side in ("below", "above")))
        return readings.select("snapshot", "subject", "slope", log_odds=log_odds, **columns)

    def findings(self, snapshots: Snapshots, deviations: pl.DataFrame | None = None) -> pl.DataFrame:
        """`snapshot`, `subject`, `system`, `log_odds` and `counted` of each value and term that raises the prior.

        `counted` is what the finding adds beside the rest of its system, and `is_worst` marks the one that leads it.
        """
        deviations = self.deviations(snapshots) if deviations is None else deviations
        heights = {subject: log_odds for subject, (_, log_odds) in self.terms.items()}
        terms = (
            snapshots.terms.select("snapshot", "term", subject=pl.format("term:{}:{}", "kind", "term"))
            .filter(pl.col("subject").is_in(list(heights)))
            .sort("subject")
            .unique(["snapshot", "term"], keep="first")
            .with_columns(log_odds=pl.col("subject").replace_strict(heights, default=None, return_dtype=pl.Float64))
        )
        is_worst = pl.struct("snapshot", "system").is_first_distinct()
        return (
            pl.concat(part.select("snapshot", "subject", "log_odds") for part in (deviations, terms))
            .filter(pl.col("log_odds") > 0)
            .with_columns(system=pl.col("subject").replace_strict(self.systems, default=None, return_dtype=pl.String))
            .sort("snapshot", "log_odds", "subject", descending=[False, True, False])
            .with_columns(
                is_worst=is_worst, counted=pl.col("log_odds") * pl.when(is_worst).then(1).otherwise(OTHERS_SHARE)
            )
        )

    def _readings(self, snapshots: Snapshots) -> pl.DataFrame:
        """`snapshot`, `subject` and `_NUMBERS`, with every word as a number."""
        items = [subject.removeprefix("item:") for subject in self.curves if subject.startswith("item:")]
        values = snapshots.values.select("snapshot", "item", "category", *_NUMBERS).filter(pl.col("item").is_in(items))
        values = values.with_columns(subject="item:" + pl.col("item"))
        in_words = {subject: curve["words"] for subject, curve in self.curves.items() if "words" in curve}
        ends = {word: float(np.sign(end)) * _FARTHEST for word, end in OFF_THE_CHART.items()}
        number = pl.coalesce(pl.col("category").replace_strict(ends, default=None), "number")
        parts = [values.filter(~pl.col("subject").is_in(list(in_words))).with_columns(number=number)]
        for subject, words in in_words.items():
            level = pl.col("word").replace_strict({"no": 0.0, "alert": 0.0} | words, default=None)
            parts.append(_words(snapshots, values, subject).select("snapshot", subject=pl.lit(subject), number=level))
        for subject in {"age", "triage_level"} & self.curves.keys():
            parts.append(snapshots.rows.select("snapshot", subject=pl.lit(subject), number=subject))
        return (
            pl.concat(parts, how="diagonal_relaxed")
            .drop_nulls("number")
            .with_columns(
                pl.col("first", "mean", "mean_6h", "mean_24h").fill_null(pl.col("number")),
                lowest=pl.min_horizontal("lowest", "number"),
                highest=pl.max_horizontal("highest", "number"),
            )
            .select("snapshot", "subject", pl.col(_NUMBERS).cast(pl.Float32))
        )


def _words(snapshots: Snapshots, values: pl.DataFrame, subject: str) -> pl.DataFrame:
    """`snapshot` and `word`: a level of consciousness, or else the result itself, with numbers as "yes" and "no"."""
    if subject == "item:supplemental oxygen":
        # A device, a flow or an FiO2 says it too.
        given = pl.Series(news2_points(snapshots)["supplemental oxygen"]).fill_nan(None) > 0
        return snapshots.rows.select("snapshot", word=given.replace_strict({True: "yes", False: "no"}, default=None))
    own = values.filter(subject=subject)
    if subject == "item:consciousness":
        levels = own.select(pl.col("category").unique()).with_columns(word=consciousness_level(pl.col("category")))
        return own.join(levels, on="category")
    answer = pl.when(pl.col("number") > 0).then(pl.lit("yes")).when(pl.col("number") == 0).then(pl.lit("no"))
    return own.with_columns(word=pl.coalesce("category", answer))

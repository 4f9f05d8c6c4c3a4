"""Tells which results a clinician would call abnormal. It chooses words and reasons, and never moves a risk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from edrisk.clean.rules import value_rules
from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.features.prior import Prior
from edrisk.features.prior_rules import load_prior
from edrisk.schemas.profile import LEVELS, Profile
from edrisk.snapshots.frames import Snapshots
from edrisk.values.consciousness import consciousness_level
from edrisk.values.results import TOO_HIGH, TOO_LOW, UNMEASURABLE
from edrisk.values.vocabulary import Vocabulary

# The prior's normal range is where risk is least, which is narrower than what a ward calls normal. A value is abnormal
# once the prior gives it these log-odds.
ABNORMAL_LOG_ODDS = 0.2
# Where wards draw the line elsewhere: the unit, and the lowest and highest value that an adult may have without remark.
_WARD_RANGES = {
    "heart rate": ("/min", 50, 100),
    "systolic pressure": ("mmHg", 100, 179),
    "diastolic pressure": ("mmHg", 55, 109),
    "mean arterial pressure": ("mmHg", 65, 125),
    "respiratory rate": ("/min", 12, 20),
    "oxygen saturation": ("%", 95, 100),
    "temperature": ("°C", 36, 38),
    "sodium": ("mmol/L", 135, 145),
    "potassium": ("mmol/L", 3.5, 5.1),
    "urea": ("mmol/L", 0, 8),
    "albumin": ("g/L", 35, 55),
    "troponin t": ("ng/L", 0, 14),
}
_HIGHEST_MILD_PAIN = 6
_SIGNS = ["positive", "abnormal", "1+", "2+", "3+", "4+", "small", "moderate", "large"]
_REASSURING = r"^(?:no|not|non|negative|trace|clear|regular|nsr|sr|sinus(?: rhythm)?$)\b|\bnormal\b|正常"
_LIMITS = {"item": pl.String, "band": pl.Int64, "low": pl.Float32, "high": pl.Float32}


@dataclass(frozen=True)
class Norms:
    """The limits of normal: the clinical prior's for the patient's age, and for other items the site's own."""

    prior: Prior
    # A row per `item` and `band`, with the `low` and `high` that are still normal.
    limits: pl.DataFrame
    # The items of which too little is dangerous, and those that are recorded as yes or no.
    dangerous_if_low: list[str]
    yes_or_no: list[str]
    # By item, the site's commonest result in words.
    usual_words: dict[str, str]

    @classmethod
    def load(cls, rules: Path, profile: Profile) -> Self:
        """From a model's folder of rules. Where that has no usable prior, the one that ships with edrisk stands in."""
        vocabulary = value_rules(rules)[1]
        try:
            prior, units = load_prior(rules), vocabulary
        except EdriskError:
            prior, units = load_prior(RULES), value_rules(RULES)[1]
        curves = {name.removeprefix("item:"): curve for name, curve in prior.curves.items() if "words" not in curve}
        limits = {
            item: list(_of_the_site(own.quantiles, prior)) for item, own in profile.items.items() if own.quantiles
        }
        limits["pain score"] = [(0, _HIGHEST_MILD_PAIN)] * (len(prior.age_ends) + 1)
        for item in curves.keys() & vocabulary.entries.keys():
            if converted := _converted(list(_of_the_prior(item, curves[item], units)), item, units, vocabulary):
                limits[item] = converted
        limits |= {
            twin: limits[item] for twin, item in vocabulary.venous_twins.items() if item in curves and item in limits
        }
        rows = [(item, band, *ends) for item, bands in limits.items() for band, ends in enumerate(bands)]
        return cls(
            prior,
            pl.DataFrame(rows, _LIMITS, orient="row"),
            [item for item, curve in curves.items() if curve["below"][1][-1] > 0],
            [item for item, entry in vocabulary.entries.items() if not entry.is_numeric and item not in curves],
            {item: own.categories[0] for item, own in profile.items.items() if own.categories},
        )

    def judge(self, snapshots: Snapshots) -> pl.DataFrame:
        """The snapshots' values, with four more columns. An unknown age counts as an adult's.

        `side` is "low" or "high" for an abnormal last number, and `is_abnormal` says so of a number or of words.
        `earlier` is the abnormal extreme of an item that is normal now. `level` is that of a consciousness in words.
        """
        bands = self.prior.age_bands(snapshots)[snapshots.values["snapshot"].to_numpy()]
        item, number, word, low, high = map(pl.col, ("item", "number", "category", "low", "high"))
        levels = snapshots.values.filter(item="consciousness").select("item", "category").drop_nulls().unique()
        # "<50" is not known to be high, nor ">60" to be low.
        side = (
            pl.when(number < low, pl.col("bound").ne_missing(">"))
            .then(pl.lit("low"))
            .when(number > high, pl.col("bound").ne_missing("<"))
            .then(pl.lit("high"))
        )
        earlier = pl.coalesce(
            pl.when(pl.col("lowest") < pl.min_horizontal(low, number), low.is_not_null()).then("lowest"),
            pl.when(pl.col("highest") > pl.max_horizontal(high, number), high.is_not_null()).then("highest"),
        )
        is_yes = item.is_in(self.yes_or_no) & (number == 1) & (item != "consciousness") & word.is_null()
        return (
            snapshots.values.with_columns(band=bands, category=pl.when(is_yes).then(pl.lit("yes")).otherwise(word))
            .join(self.limits, on=["item", "band"], how="left")
            .join(levels.with_columns(level=consciousness_level(word)), on=["item", "category"], how="left")
            .with_columns(side=side, is_abnormal=(side.is_not_null() | self._is_abnormal_word()).fill_null(False))
            .with_columns(earlier=pl.when(~pl.col("is_abnormal")).then(earlier))
        )

    def _is_abnormal_word(self) -> pl.Expr:
        item, word = pl.col("item"), pl.col("category")
        usual = item.replace_strict(self.usual_words, default=None, return_dtype=pl.String)
        return (
            pl.when(item == "consciousness")
            .then(pl.col("level") != "alert")
            .when(word == TOO_LOW)
            .then(item.is_in(self.dangerous_if_low))
            .when(word.is_in([UNMEASURABLE, TOO_HIGH, "yes"]))
            .then(True)
            # Most people are RhD positive.
            .when(word.is_in(_SIGNS))
            .then(word.ne_missing(usual) | item.is_in(self.yes_or_no) | (word != "positive"))
            .otherwise(usual.str.contains(_REASSURING) & ~word.str.contains(_REASSURING))
        )


def _of_the_prior(item: str, curve: dict[str, Any], units: Vocabulary) -> Iterator[tuple[float, float]]:
    """Each band's limits: its normal range in the prior, and a margin."""
    adult = adult_low, adult_high = curve["normal"][-1]
    below, above = (
        float(np.interp(ABNORMAL_LOG_ODDS, heights, distances)) if heights[-1] else (adult_high - adult_low) / 4
        for distances, heights in (curve["below"], curve["above"])
    )
    if item in _WARD_RANGES and (step := units.conversion(item, _WARD_RANGES[item][0])):
        lowest, highest = (end * step.factor + step.offset for end in _WARD_RANGES[item][1:])
        below, above = max(adult_low - lowest, 0), max(highest - adult_high, 0)
    for normal in curve["normal"]:
        low, high = normal
        # A child's own range is already close to a ward's.
        share = 1 if normal == adult else 0.5
        yield low - share * below * (low / adult_low if adult_low > 0 else 1), high + share * above


def _converted(
    limits: list[tuple[float, float]], item: str, source: Vocabulary, target: Vocabulary
) -> list[tuple[float, float]] | None:
    """The limits in the model's unit, which its site may have changed. None if they do not convert."""
    unit = source.entries[item].unit
    if unit == target.entries[item].unit:
        return limits
    if not unit or not (step := target.conversion(item, unit)):
        return None
    return [(low * step.factor + step.offset, high * step.factor + step.offset) for low, high in limits]


def _of_the_site(quantiles: list[float], prior: Prior) -> list[tuple[float, float]]:
    """Each band's limits: all but the site's outermost values. Those are adults', so a child must far exceed them."""
    low, high = quantiles[0], quantiles[-1]
    if set(quantiles) == {0, 1} and not quantiles[LEVELS.index(0.5)]:
        # A yes or no that is written as a number.
        high = 0
    return [(-math.inf, high + (high - low))] * len(prior.age_ends) + [(low, high)]

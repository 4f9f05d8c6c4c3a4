"""Fuzzy comprehensive evaluation: indicators' memberships in four risk levels, their weighted sum, and its level."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from edrisk.core.by_contents import by_contents
from edrisk.features.fuzzy_evidence import Evidence, Positions
from edrisk.features.fuzzy_rules import LEVELS, Band, FuzzyRules, Indicator
from edrisk.settings.base import read_toml

HeartRate = Literal["corrected", "published"]


@dataclass(frozen=True)
class FuzzyResult:
    """The evaluation of some snapshots. `b` is the paper's B: the weighted sum of the indicators' memberships.

    `level` is the grade nearest to `b`, or null where too few indicators are known.
    """

    indicators: tuple[str, ...]
    memberships: NDArray[np.float32]  # snapshot × indicator × level
    b: NDArray[np.float64]  # snapshot × level
    is_known: NDArray[np.bool_]  # snapshot × indicator
    level: pl.Series


def band_membership(band: Band, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """A number × level matrix: `inside` within the normal range, fading to `outside` along a Gaussian."""
    distance = np.maximum((band.normal[0] - numbers) / band.widths[0], (numbers - band.normal[1]) / band.widths[1])
    nearness = np.exp(-(distance.clip(min=0) ** 2))[:, None]
    return nearness * band.inside + (1 - nearness) * band.outside


def published_heart_rate(rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """The paper's equations 14 to 17, which tell no rate from another unless it is within two beats of 60."""
    wide, narrow = np.exp(-((rates - 60) ** 2)), np.exp(-3 * (rates - 60) ** 2)
    return np.column_stack([1 - wide, 1 - narrow, narrow + 0.3, wide + 0.1])


@dataclass(frozen=True)
class FuzzyEvaluator:
    """Applies the rules of fuzzy.toml, and learns nothing. `heart_rate` chooses their band or the paper's equations."""

    rules: FuzzyRules
    heart_rate: HeartRate = "corrected"

    @staticmethod
    @by_contents("fuzzy.toml")
    def load(folder: Path) -> "FuzzyEvaluator":
        """Read fuzzy.toml in `folder`. Raises EdriskError if it is missing or invalid."""
        return FuzzyEvaluator(read_toml(folder / "fuzzy.toml", FuzzyRules))

    @property
    def indicators(self) -> tuple[str, ...]:
        """Their names, in the order of a result's columns."""
        return tuple(self.rules.indicators)

    def evaluate(self, rows: pl.DataFrame, values: pl.DataFrame, terms: pl.DataFrame) -> FuzzyResult:
        """Evaluate `rows` (snapshot, age, sex), in their order.

        `values` has snapshot, item, number and category; `terms` has snapshot, kind and term.
        """
        evidence = Evidence(self.rules, rows, values, terms)
        ages = rows["age"].cast(pl.Float64).to_numpy()
        memberships = np.empty((rows.height, len(self.indicators), len(LEVELS)), np.float32)
        is_known = np.zeros(memberships.shape[:2], bool)
        b = np.zeros((rows.height, len(LEVELS)))
        for column, indicator in enumerate(self.rules.indicators.values()):
            membership = np.tile(self.rules.unknown, (rows.height, 1))
            # Backwards, so that the first state that holds is the last one written.
            for positions, value in reversed(list(self._findings(indicator, evidence, ages))):
                membership[positions] = value
                is_known[positions, column] = True
            memberships[:, column] = membership
            b += self.rules.groups[indicator.group] * indicator.weight * membership
        return FuzzyResult(self.indicators, memberships, b, is_known, self._level(b, is_known))

    def distances(self, b: NDArray[np.float64]) -> NDArray[np.float64]:
        """From each row of `b` to each grade, from very high to low."""
        return np.column_stack([np.linalg.norm(b - self.rules.grades[level], axis=1) for level in LEVELS])

    def _level(self, b: NDArray[np.float64], is_known: NDArray[np.bool_]) -> pl.Series:
        nearest = pl.Series("fuzzy_level", LEVELS).gather(self.distances(b).argmin(axis=1))
        return nearest.scatter(np.flatnonzero(is_known.mean(axis=1) < self.rules.least_known), None)

    def _findings(
        self, indicator: Indicator, evidence: Evidence, ages: NDArray[np.float64]
    ) -> Iterator[tuple[Positions, ArrayLike]]:
        for state in indicator.states:
            for condition in state.when:
                for positions in evidence.meeting(condition):
                    yield positions, state.membership
        if band := indicator.band:
            positions, numbers = evidence.numbers(band.item)
            is_published = self.heart_rate == "published" and band.item == "heart rate"
            membership = published_heart_rate(numbers) if is_published else band_membership(band, numbers)
            yield positions, membership
        if indicator.ages:
            positions = np.flatnonzero(~np.isnan(ages)).astype(np.uint32)
            years = [point.years for point in indicator.ages]
            by_level = zip(*(point.membership for point in indicator.ages), strict=True)
            yield positions, np.column_stack([np.interp(ages[positions], years, level) for level in by_level])

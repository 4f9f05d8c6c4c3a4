"""Which snapshots meet each condition of fuzzy.toml."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edrisk.features.fuzzy_rules import Condition, FuzzyRules

Positions = NDArray[np.uint32]


class Evidence:
    """The inputs that the rules mention, each with the positions in `rows` of the snapshots that have it."""

    def __init__(self, rules: FuzzyRules, rows: pl.DataFrame, values: pl.DataFrame, terms: pl.DataFrame) -> None:
        indicators = rules.indicators.values()
        conditions = [condition for each in indicators for state in each.states for condition in state.when]
        names = {name for c in conditions for name in (*c.present, *c.absent, *c.items)}
        names |= {each.band.item for each in indicators if each.band}
        positions = rows.select(pl.col("snapshot").cast(pl.Int64)).with_row_index("position")

        def located(frame: pl.DataFrame, name: str, *columns: pl.Expr) -> pl.DataFrame:
            mentioned = frame.filter(pl.col(name).is_in(sorted(names))) if frame.height else frame
            narrow = mentioned.select(pl.col("snapshot").cast(pl.Int64), pl.col(name).cast(pl.String), *columns)
            return narrow.join(positions, on="snapshot")

        number, category = pl.col("number").cast(pl.Float64).fill_nan(None), pl.col("category").cast(pl.String)
        answer = (
            pl.when(category.is_in(rules.yes_categories))
            .then(True)
            .when(category.is_in(rules.no_categories))
            .then(False)
            .when(number.is_in([0.0, 1.0]))
            .then(number == 1)
        )
        self._values = located(values, "item", number, answer.alias("is_yes")).partition_by("item", as_dict=True)
        self._terms = located(terms, "term", pl.col("kind").cast(pl.String)).partition_by("kind", "term", as_dict=True)
        self._is_sex = {sex: rows["sex"].cast(pl.String).eq_missing(sex).to_numpy() for sex in "FM"}
        self._size = rows.height

    def numbers(self, item: str) -> tuple[Positions, NDArray[np.float64]]:
        """The positions of the snapshots that have a number for the item, and those numbers."""
        if (item,) not in self._values:
            return np.empty(0, np.uint32), np.empty(0)
        found = self._values[item,].drop_nulls("number")
        return found["position"].to_numpy(), found["number"].to_numpy()

    def meeting(self, condition: Condition) -> Iterator[Positions]:
        """For each input that can meet the condition, the positions of the snapshots in which it does."""
        for positions in self._within_limits(condition) if condition.items else self._stated(condition):
            yield positions[self._is_sex[condition.sex][positions]] if condition.sex else positions

    def _stated(self, condition: Condition) -> Iterator[Positions]:
        kinds = condition.kinds if condition.present else ("denied",)
        for name in condition.present or condition.absent:
            for kind in kinds:
                if (kind, name) in self._terms:
                    yield self._terms[kind, name]["position"].to_numpy()
            if (name,) in self._values and (condition.absent or "history" in kinds):
                answered = self._values[name,].filter(pl.col("is_yes") == bool(condition.present))
                yield answered["position"].to_numpy()

    def _within_limits(self, condition: Condition) -> Iterator[Positions]:
        found = []
        counts = np.zeros(self._size, np.int16)
        for item in condition.items:
            positions, numbers = self.numbers(item)
            # Converting a unit leaves an error in the last digit, which must not carry a value over its limit.
            numbers = numbers.round(9)
            is_high_enough = (numbers > condition.above) & (numbers >= condition.at_least)
            found.append(positions[is_high_enough & (numbers < condition.below) & (numbers <= condition.at_most)])
            counts[found[-1]] += 1
        for positions in found:
            yield positions[counts[positions] >= condition.count]

"""What a model is given: snapshots, and the features of them that several models share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from edrisk.features.fuzzy import FuzzyEvaluator, FuzzyResult
from edrisk.features.recipe import Recipe
from edrisk.snapshots.frames import Snapshots


@dataclass(frozen=True)
class Inputs:
    snapshots: Snapshots
    recipe: Recipe
    matrix: np.ndarray
    evaluator: FuzzyEvaluator

    @classmethod
    def of(cls, snapshots: Snapshots, recipe: Recipe, evaluator: FuzzyEvaluator) -> Self:
        return cls(snapshots, recipe, recipe.transform(snapshots), evaluator)

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(self.snapshots.take(positions), self.recipe, self.matrix[positions], self.evaluator)

    @cached_property
    def fuzzy(self) -> FuzzyResult:
        return self.evaluator.evaluate(self.snapshots.rows, self.snapshots.values, self.snapshots.terms)

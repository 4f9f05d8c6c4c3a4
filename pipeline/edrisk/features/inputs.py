"""What a model is given: snapshots, and the features of them that several models share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from edrisk.features.fuzzy import FuzzyEvaluator, FuzzyResult
from edrisk.features.prior import Prior
from edrisk.features.recipe import Recipe
from edrisk.snapshots.frames import Snapshots


@dataclass(frozen=True)
class Inputs:
    """Snapshots with a fitted recipe and a fuzzy evaluator. Their features are worked out once, when first used."""

    snapshots: Snapshots
    recipe: Recipe
    # The recipe's matrix, where a stage has already made it.
    ready_matrix: np.ndarray | None
    evaluator: FuzzyEvaluator
    # Only fitting reads it: a model keeps the prior that it was fitted with.
    prior: Prior = field(default_factory=Prior)
    # Whether these are all of one site's patients at one as-of.
    is_one_night: bool = False

    @classmethod
    def of(cls, snapshots: Snapshots, recipe: Recipe, evaluator: FuzzyEvaluator) -> Self:
        """Inputs whose matrix is still to be made."""
        return cls(snapshots, recipe, None, evaluator)

    def __len__(self) -> int:
        return len(self.snapshots)

    def take(self, positions: np.ndarray) -> Self:
        """The rows at these distinct positions, with their rows of the matrix."""
        return replace(self, snapshots=self.snapshots.take(positions), ready_matrix=self.matrix[positions])

    def extended(self, more: Snapshots) -> Self:
        """With further rows at the end, which the recipe was not fitted on."""
        if not len(more):
            return self
        matrix = np.concatenate([self.matrix, self.recipe.transform(more)])
        return replace(self, snapshots=Snapshots.pool([self.snapshots, more]), ready_matrix=matrix)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The recipe's snapshot × feature matrix, which is scaled and has no gaps."""
        return self.recipe.transform(self.snapshots) if self.ready_matrix is None else self.ready_matrix

    @cached_property
    def fuzzy(self) -> FuzzyResult:
        """The snapshots' fuzzy evaluation."""
        return self.evaluator.evaluate(self.snapshots.rows, self.snapshots.values, self.snapshots.terms)

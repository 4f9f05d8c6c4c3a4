"""Gives trees a column for each variable's commonest category, which the recipe leaves out as the reference.

A tree would otherwise need a split on every other category to find it.
"""

import numpy as np

from edrisk.features.recipe import DIAGNOSES, Recipe


def category_columns(recipe: Recipe) -> dict[str, np.ndarray]:
    """The columns of each variable that has more than two categories."""
    subjects = np.array(recipe.subjects_)
    columns = {subject: np.flatnonzero(subjects == subject) for subject in recipe.subjects_ if subject != DIAGNOSES}
    return {subject: own for subject, own in columns.items() if len(own) > 1}


def with_references(matrix: np.ndarray, categories: dict[str, np.ndarray]) -> np.ndarray:
    """A scaled indicator is above 0 only where its category holds. The new columns are 1 and -1."""
    references = [np.where((matrix[:, own] > 0).any(axis=1), -1, 1) for own in categories.values()]
    return np.column_stack([matrix, *references]).astype(np.float32)

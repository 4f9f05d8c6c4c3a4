"""Remembers a costly function's results by row. From tick to tick, a departed patient's features stay the same."""

from collections.abc import Callable

import numpy as np

# About 1,600 rows at the most features that a model has.
MOST_BYTES = 48_000_000
MOST_ROWS = 2_000


class RecentRows:
    """A function of a matrix, each of whose result rows depends only on the same row of that matrix.

    A row that is, byte for byte, one of those most recently given is not worked out again.
    """

    def __init__(self, function: Callable[[np.ndarray], np.ndarray]) -> None:
        self._function = function
        # The least recently used come first.
        self._results: dict[bytes, np.ndarray] = {}

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """What the function gives for this matrix."""
        if not len(matrix):
            return self._function(matrix)
        keys = [row.tobytes() for row in matrix]
        # Replaced whole and never changed, so that threads may share it.
        known = self._results
        found = {key: known[key] for key in keys if key in known}
        if new := {key: row for row, key in enumerate(keys) if key not in found}:
            # Copied, or one row would keep its whole matrix in memory.
            found |= zip(new, map(np.copy, self._function(matrix[list(new.values())])), strict=True)
        room = min(MOST_BYTES // (len(keys[0]) + found[keys[0]].nbytes), MOST_ROWS)
        older = [(key, result) for key, result in known.items() if key not in found]
        self._results = dict([*older, *found.items()][-room:])
        return np.stack([found[key] for key in keys])

"""Remembers what a costly function makes of each text. From one run to the next, a site's wordings hardly change."""

from collections.abc import Callable

import polars as pl

MOST_BYTES = 4_000_000


class RecentResults:
    """A function of a frame of distinct keys. It gives any number of rows for each key, with the key's columns.

    Those rows must depend on their key alone, and then only the keys that are not remembered are worked out.
    """

    def __init__(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._function = function
        # The keys and their results. Replaced whole and never changed, so that threads may share it.
        self._known: tuple[pl.DataFrame, pl.DataFrame] | None = None

    def __call__(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Each key's rows, in the order of the keys."""
        distinct, known = keys.unique(maintain_order=True), self._known
        if known is None:
            known = distinct, self._function(distinct)
        elif len(new := distinct.join(known[0], on=keys.columns, how="anti", nulls_equal=True)):
            known = (
                pl.concat([known[0], new], rechunk=True),
                pl.concat([known[1], self._function(new)], how="vertical_relaxed", rechunk=True),
            )
        # Beginning anew costs one run a little time, and needs no record of use.
        self._known = known if sum(frame.estimated_size() for frame in known) <= MOST_BYTES else None
        found = keys.join(known[1], on=keys.columns, nulls_equal=True, maintain_order="left_right")
        return found.select(known[1].columns)

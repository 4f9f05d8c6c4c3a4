"""Remembers what a costly function makes of each text. From one run to the next, a site's wordings hardly change."""

from collections.abc import Callable

import polars as pl

MOST_BYTES, LONGEST_TEXT = 4_000_000, 10_000


class RecentResults:
    """A function of a frame of texts. It gives any number of rows for each such key, in order, with the key's columns.

    Those rows must depend on their key alone, and then only the keys that are not remembered are worked out.
    """

    def __init__(self, function: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._function = function
        # The keys and their results. Replaced whole and never changed, so that threads may share it.
        self._known: tuple[pl.DataFrame, pl.DataFrame] | None = None

    def __call__(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Each key's rows, in the order of the keys."""
        longest = max(column.str.len_bytes().to_numpy().max(initial=0) for column in keys.fill_null(""))
        # A history would not fit, and a very long text would be copied for each of its rows.
        if keys.estimated_size() > MOST_BYTES or longest > LONGEST_TEXT:
            return self._function(keys)
        distinct, known = keys.unique(maintain_order=True), self._known
        if known is None:
            known = distinct, self._function(distinct)
        elif len(new := distinct.join(known[0], on=keys.columns, how="anti", nulls_equal=True)):
            known = _joined(known[0], new), _joined(known[1], self._function(new))
        # Beginning anew costs one run a little time, and needs no record of use.
        self._known = known if sum(frame.estimated_size() for frame in known) <= MOST_BYTES else None
        found = keys.join(known[1], on=keys.columns, nulls_equal=True, maintain_order="left_right")
        return found.select(known[1].columns)


def _joined(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Copied through Arrow, or each new text would keep in memory all that it was cut from."""
    return pl.DataFrame(pl.concat([old, new], how="vertical_relaxed", rechunk=True).to_arrow())

"""Visits whose columns are repeated on many rows, as in a table with a row per visit and hour."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl
from typing_extensions import override

from edrisk.extract.feed import Feed


def merged(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """One batch, in which a visit's rows are one row if they differ only by empty cells. Others stay apart."""
    distinct = [rows.unique(maintain_order=True) for rows in batches]
    if not distinct:
        return
    rows = pl.concat(distinct).unique(maintain_order=True)
    others = [name for name in rows.columns if name != "visit_id"]
    if others and rows["visit_id"].drop_nulls().is_duplicated().any():
        agrees = pl.all_horizontal(pl.col(others).min().eq_missing(pl.col(others).max())).over("visit_id")
        is_filled = agrees & pl.col("visit_id").is_not_null()
        rows = rows.with_columns(
            pl.when(is_filled).then(pl.col(name).max().over("visit_id")).otherwise(name).alias(name) for name in others
        ).unique(maintain_order=True)
    yield rows


class RepeatedRows(Feed):
    """A feed that gives each visit once. Only `everything` and `having` a visit id are sure to see all of its rows."""

    @override
    def _fetch(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        batches = self._read(condition, parameters)
        return merged(self._typed(batch.unique(maintain_order=True)) for batch in batches)

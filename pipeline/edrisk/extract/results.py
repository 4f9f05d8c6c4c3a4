"""Lab results that name their visit themselves, so that the source needs no lab_master."""

from collections.abc import Iterator, Sequence

import polars as pl
from typing_extensions import override

from edrisk.extract.feed import Feed, staged_schema, unread
from edrisk.extract.origin import Origin
from edrisk.schemas.source import TABLES, Table
from edrisk.settings.source import TableSource

_TESTS, _RESULTS = TABLES["lab_master"], TABLES["lab_result"]


class ResultsWithVisits(Feed):
    """Gives both lab tables. A test is the results that share a visit, a specimen, a time and any `test_id`."""

    def __init__(self, table: Table, origin: Origin, settings: TableSource) -> None:
        super().__init__(table, origin, settings)
        self._specimen, self.delay = settings.specimen, settings.delay
        self.schema = staged_schema(_TESTS) | staged_schema(_RESULTS)
        self.targets, self.stamp = (_TESTS, _RESULTS), "resulted_at"
        self.supplied = [*self.supplied, "test_id", *(["specimen"] if self._specimen else [])]

    @override
    def rows_for(self, target: Table, rows: pl.DataFrame) -> pl.DataFrame:
        if target == _RESULTS:
            return rows
        return rows.select(*_TESTS.columns, unread("collected_at")).unique(maintain_order=True)

    @override
    def _fetch(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        # Without this, all of a visit's results would be one test, and one cancellation would withdraw them all.
        collected = pl.coalesce("collected_at", pl.when(pl.col("test_id").is_null()).then("resulted_at"))
        parts = (pl.col(name).cast(pl.String).fill_null("") for name in ("visit_id", "collected_at", "specimen"))
        key = pl.concat_str(*parts, "test_id", separator=" | ", ignore_nulls=True)
        for rows in super()._fetch(condition, parameters):
            rows = rows.with_columns(
                collected_at=collected, specimen=pl.coalesce("specimen", pl.lit(self._specimen, pl.String))
            )
            yield rows.with_columns(test_id=key, resulted_at=pl.col("resulted_at") + self.delay).select(*self.schema)

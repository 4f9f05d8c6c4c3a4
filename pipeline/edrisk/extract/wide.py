"""Tables with a column per lab or vital sign, read as a row per value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl
from typing_extensions import override

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import NULL_IDS_AND_TIMES, as_text
from edrisk.extract.feed import Feed, staged_schema
from edrisk.extract.headers import header_key, split_unit
from edrisk.extract.origin import Origin
from edrisk.extract.protocol import Column
from edrisk.extract.results import ResultsWithVisits
from edrisk.schemas.source import TABLES, TIMED_BY, Table, is_feed_fault
from edrisk.settings.source import TableSource

# How exports fill the cells of tests that were not done. A dash or "None" can be a finding, and is left for cleaning.
_NOT_MEASURED = sorted(set(NULL_IDS_AND_TIMES) - {"None", "-", "--"})
_CELLS_AT_ONCE = 2_000_000


def _item_columns(headers: Sequence[str], origin: Origin, name: str) -> list[Column]:
    by_key = defaultdict(list)
    for column in origin.columns:
        # A file's reader marks a repeated header with an apostrophe.
        by_key[header_key(column.name.rstrip("'"))].append(column)
    found = {header: by_key[header_key(header.rstrip("'"))] for header in headers}
    place = f"[{origin.section}.tables.{name}]"
    if missing := [header for header, columns in found.items() if not columns]:
        raise EdriskError(
            f"{name} has no column {', '.join(missing)}. Restore it or, if it was renamed or given up, correct the "
            f"list under {place}."
        )
    if repeated := [header for header, columns in found.items() if len(columns) > 1]:
        raise EdriskError(f"{name} has several columns named {repeated[0]}. Rename them, and list them under {place}.")
    return [column for [column] in found.values()]


class WideTable(Feed):
    """A row per filled cell of the columns under `labs` or `observations`, with its header's `item` and `unit`."""

    def __init__(self, table: Table, origin: Origin, settings: TableSource) -> None:
        super().__init__(table, origin, settings)
        headers = settings.labs or settings.observations
        items = {f"item_{n}": column for n, column in enumerate(_item_columns(headers, origin, table.name))}
        self._also_select(items)
        self._items = list(items)
        labels, units = zip(*map(split_unit, headers), strict=True)
        self._labels = pl.Series("item", labels, pl.String)
        stated = [settings.units.get(header, unit) for header, unit in zip(headers, units, strict=True)]
        self._units = pl.Series("unit", stated, pl.String).replace("", None)
        self.supplied = [*self.supplied, "item", "value", "unit"]
        self._has_one_time = bool(self.known_at) and "hours_after" not in self._columns

    @override
    def everything(self) -> Iterator[pl.DataFrame]:
        """Also raises EdriskError if `known_at` gives one time to many series of values."""
        count = total = 0
        for rows in super().everything():
            if self._has_one_time:
                varies = rows.with_columns(varies=self._varies).group_by("visit_id").agg(pl.any("varies"))
                count, total = count + int(varies["varies"].sum()), total + len(varies)
            yield rows
        if count and is_feed_fault(count, count / total):
            raise EdriskError(
                f"{self.table.name}: {count:,} visits have several values of one column, which cannot all have "
                f"been known at {self.known_at}. In place of known_at, name each row's time in columns."
            )

    @property
    def _varies(self) -> pl.Expr:
        """Whether a value is one of several that its visit has, with no time of their own to tell them apart."""
        own = [name for name in ("collected_at", "recorded_at", "specimen") if name in self._columns]
        return pl.col("value").n_unique().over("visit_id", "item", "unit", *own) > 1

    @override
    def as_written(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.drop("item", "value", "unit", strict=False).unique()

    @override
    def _read(self, condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        batches = super()._read(condition, parameters)
        if self._origin.holds_visits:
            # What belongs to the visit stands on each of its rows.
            batches = (batch.unique(maintain_order=True) for batch in batches)
        if not self._has_one_time:
            for batch in batches:
                yield from batch.iter_slices(max(_CELLS_AT_ONCE // batch.width, 1))
        elif parts := list(batches):
            # A visit's values must be judged together. They have about a row each, so all of them fit in memory.
            rows = pl.concat(parts, how="vertical_relaxed")
            n_slices = 1 + rows.height * rows.width // _CELLS_AT_ONCE
            slices = self._tidy(rows["visit_id"]).rank("dense").fill_null(0) % n_slices
            yield from (part for _, part in rows.group_by(slices.alias("slice"), maintain_order=True))

    @override
    def _tidy(self, cells: pl.Series) -> pl.Series:
        # Text is tidied all at once, when the empty cells are gone.
        is_text = cells.dtype == pl.String and self._columns[cells.name].kind not in ("decimal", "float")
        return cells if is_text and cells.name in self._items else super()._tidy(cells)

    @override
    def where(self, name: str) -> str:
        return f"{self.table.name}.{self._columns[name].name}" if name in self._items else super().where(name)

    @override
    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = super()._typed(batch)
        cells = pl.concat(rows[name] for name in self._items)
        places = cells.is_not_null().arg_true()
        values = as_text(cells.gather(places).alias("value"), f"A column of {self.table.name}")
        height = max(len(rows), 1)
        filled = pl.DataFrame({"row": places % height, "column": places // height, "value": values})
        filled = filled.filter(~pl.col("value").is_in(_NOT_MEASURED)).sort("row", "column")
        rows = rows.drop(self._items)[filled["row"]].with_columns(
            self._labels.gather(filled["column"]), filled["value"], self._units.gather(filled["column"])
        )
        if self._has_one_time and self.known_at == "arrival":
            # All but one came later, and nothing says which. Without a time they reach the red flags and no model.
            return rows.with_columns(pl.when(~self._varies).then(TIMED_BY[self.layout]))
        return rows


class WideLabs(WideTable, ResultsWithVisits):
    """The columns under `labs`, for lab_master and lab_result."""


class WideObservations(WideTable):
    """The columns under `observations`, for emg_observation."""

    def __init__(self, table: Table, origin: Origin, settings: TableSource) -> None:
        super().__init__(table, origin, settings)
        target = TABLES["emg_observation"]
        self.targets, self.stamp, self.schema = (target,), "observed_at", staged_schema(target)

    @override
    def _typed(self, batch: pl.DataFrame) -> pl.DataFrame:
        return super()._typed(batch).select(*self.schema)

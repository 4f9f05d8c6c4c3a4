"""A file, sheet, database table or select, opened once for all the feeds that take their rows from it."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from edrisk.extract.protocol import Column, Store
from edrisk.extract.times import TimeReader
from edrisk.schemas.source import Table
from edrisk.settings.source import TableSource


class Origin:
    """The rows that `settings` name, and what has been learned of how they are written. Raises MissingTable.

    `table` gives the name for messages, and the column names by which a file's header is found.
    """

    def __init__(self, table: Table, store: Store, settings: TableSource, *, timezone: str, section: str) -> None:
        self.name, self.store, self.timezone, self.section = table.name, store, timezone, section
        self._relation = store.relation(table, settings)
        self.columns = store.describe(self._relation, table.name)
        # One reader for all columns, so that the arrivals settle the order of day and month for a rare time of death.
        self.time_reader = TimeReader(timezone, settings.date_order, table=table.name, section=section)
        # By column name, whether the ids seen so far needed no trimming.
        self.has_tidy_ids: dict[str, bool] = {}
        self.is_read_whole = False
        self._used: list[Column] = []
        self._is_searchable = False

    @property
    def holds_visits(self) -> bool:
        """Whether these are the rows of emg_visit."""
        return self.name == "emg_visit"

    def use(self, columns: Iterable[Column]) -> None:
        """Declare columns that a feed will ask for. No other is ever copied."""
        self._used += columns

    def prepare_for_searches(self) -> None:
        """Call this after every `use` and before reading several times, so that a text file is parsed only once."""
        if not self._is_searchable:
            relation = self.store.searchable(self._relation, self._used, self.name)
            self._relation, self.is_read_whole, self._is_searchable = relation, relation != self._relation, True

    def read(self, columns: dict[str, Column], condition: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        """The rows that meet the condition, with these columns under their keys."""
        store = self.store
        cells = ", ".join(f"{store.selected(column)} AS {store.quote(name)}" for name, column in columns.items())
        read = store.search if self._is_searchable and not self.is_read_whole else store.read
        return read(f"SELECT {cells} FROM {self._relation} t WHERE {condition}", parameters, self.name)

"""SQLite, where any cell may hold any type."""

import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from typing_extensions import override

from edrisk.extract.databases.row_server import RowServer
from edrisk.extract.databases.server import Fault
from edrisk.extract.protocol import Column, within_64_bits


class SQLite(RowServer):
    """A SQLite file, opened read-only. Every column counts as text, whatever its declared type."""

    extra = "sqlite"
    errors = (sqlite3.Error,)
    max_keys = 10_000
    sorts_text_by_bytes = True

    @override
    def _begin(self) -> None:
        self._connection = sqlite3.connect(
            f"{Path(self._url.database or '').as_uri()}?mode=ro",
            uri=True,
            timeout=self._timeouts.lock.total_seconds(),
            check_same_thread=False,
        )
        self._run("BEGIN")

    @override
    def _cancel(self) -> None:
        self._connection.interrupt()

    @override
    def _column(self, name: str, type_code: None) -> Column:
        return Column(name, "text")

    @override
    def among(self, cell: str, column: Column, keys: Sequence[object]) -> tuple[str, Sequence[object]]:
        # In a column without a declared type, 123 and '123' differ.
        numbers = [int(key) for key in map(str, keys) if re.fullmatch(r"-?[0-9]{1,19}", key)]
        return super().among(cell, column, [*keys, *within_64_bits(numbers)])

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return "locked", code
        return "missing" if str(error).startswith("no such table") else "other", code

"""PostgreSQL through ADBC, which streams the server's binary format straight into Arrow."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote, urlencode

import polars as pl
import pyarrow as pa
from adbc_driver_postgresql import StatementOptions, dbapi
from sqlalchemy.util import immutabledict
from typing_extensions import override

from edrisk.extract.databases.server import Fault, Server
from edrisk.extract.protocol import PADDED, Column, Kind, within_64_bits

_KINDS: dict[str, Kind] = {
    "timestamp without time zone": "time",
    "timestamp with time zone": "instant",
    "date": "date",
    "numeric": "decimal",
    **dict.fromkeys(("smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("real", "double precision"), "float"),
    **dict.fromkeys(("text", "character varying", PADDED), "text"),
}
_KEY_TYPES = {"integer": "bigint", "decimal": "numeric", "float": "float8", "uuid": "uuid", PADDED: "bpchar"}
# Connection faults, conflicts with a standby's recovery, lack of resources, locks, and shutdowns.
_PASSING_STATES = ("08", "40", "53", "55P03", "57P")
# Small enough that storing starts soon after reading, and ends soon after it.
_BATCH_BYTES = 4_000_000


class PostgreSQL(Server):
    """A PostgreSQL database. The source's `schemas` come first on its search path."""

    errors = (dbapi.Error, pa.ArrowException, OSError)

    @override
    def _begin(self) -> None:
        address = self._url._replace(drivername="postgresql", password=None, query=immutabledict())
        options = {"connect_timeout": "30", "application_name": "edrisk", "client_encoding": "UTF8", **self._url.query}
        if self._url.password:
            options["password"] = self._url.password
        self._connection = dbapi.connect(
            f"{address}?{urlencode(options, doseq=True, quote_via=quote)}", autocommit=True
        )
        self._run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._run(
            "SELECT set_config('TimeZone', $1, true), set_config('jit', 'off', true), "
            "set_config('search_path', $2 || current_setting('search_path'), true)",
            [self._timezone, "".join(f"{self.quote(schema)}, " for schema in self._schemas)],
        )
        self._run("SAVEPOINT opened")

    def _run(self, sql: str, parameters: Sequence[object] | None = None) -> pa.Table:
        with self._connection.cursor() as cursor:
            return cursor.execute(sql, parameters).fetch_arrow_table()

    @override
    def close(self) -> None:
        self._connection.close()

    @override
    def _default_schema(self) -> Sequence[str]:
        return ()

    @override
    def _columns(self, relation: str) -> list[Column]:
        nothing = f"SELECT * FROM {relation} t LIMIT 0"
        try:
            names = self._run(nothing).column_names
        except dbapi.ProgrammingError:
            # Asking for a table that is not there spoils the transaction.
            self._run("ROLLBACK TO SAVEPOINT opened")
            raise
        aliases = [f"c{n}" for n in range(len(names))]
        # COALESCE with a bare null reduces a domain to the type beneath it.
        types = ", ".join(f"pg_typeof(COALESCE({alias}, NULL))::text" for alias in aliases)
        row = self._run(f"SELECT {types} FROM (SELECT) one LEFT JOIN ({nothing}) t ({', '.join(aliases)}) ON true")
        type_names = [cells[0].as_py() for cells in row.columns]
        return [Column(name, _KINDS.get(t, "other"), t) for name, t in zip(names, type_names, strict=True)]

    @override
    def selected(self, column: Column) -> str:
        cell = self.quote(column.name)
        if column.kind in ("time", "instant", "date"):
            # Arrow has no infinity.
            return f"CASE {cell} WHEN 'infinity' THEN '9999-01-01' WHEN '-infinity' THEN '1000-01-01' ELSE {cell} END"
        return f"{cell}::text" if column.kind in ("decimal", "other") else cell

    @override
    def placeholder(self, position: int, column: Column) -> str:
        return f"${position}"

    @override
    def among(self, cell: str, column: Column, keys: Sequence[object]) -> tuple[str, Sequence[object]]:
        # Keys of the column's own type let the server use its index.
        key_type = _KEY_TYPES.get(column.kind) or _KEY_TYPES.get(column.type_name)
        texts = pa.array(
            [list(map(str, within_64_bits(keys) if column.kind == "integer" else keys))], pa.list_(pa.string())
        )
        return f"{cell} = ANY($1::{key_type}[])" if key_type else f"{cell}::text = ANY($1)", [texts[0]]

    @override
    def _batches(self, sql: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
        with self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: _BATCH_BYTES})
            for batch in cursor.execute(sql, parameters or None).fetch_record_batch():
                yield pl.DataFrame(batch)

    def _is_connected(self) -> bool:
        try:
            self._run("ROLLBACK")
        except self.errors:
            return False
        return True

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        state, message = getattr(error, "sqlstate", None) or "", str(error)
        if "Failed to connect" in message:
            # libpq gives no code for a failed connection.
            if re.search(r"authentication failed|no password supplied|pg_hba.conf", message):
                return "login", "28000"
            return "other" if re.search(r"does not exist|invalid|certificate", message) else "passing", "08001"
        if not state:
            # Arrow's stream drops the code, so a failed query is told from a lost connection by trying it.
            is_passing = "conflict with recovery" in message or not self._is_connected()
            return ("passing", "08006") if is_passing else ("other", "unknown")
        if state.startswith(_PASSING_STATES):
            return "passing", state
        return "missing" if state == "42P01" else "other", state

"""PostgreSQL through ADBC, which streams the server's binary format straight into Arrow."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlencode

import polars as pl
import pyarrow as pa
from adbc_driver_postgresql import StatementOptions, dbapi
from sqlalchemy.util import immutabledict
from typing_extensions import override

from edrisk.extract.databases import tls
from edrisk.extract.databases.server import CONNECT_SECONDS, Batches, Fault, Server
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
# Connection faults, conflicts with a standby's recovery, lack of resources, and shutdowns.
_PASSING_STATES = ("08", "40", "53", "57P")
_LOCKED = "55P03"
_FAULTS: dict[str, Fault] = {"42P01": "missing", _LOCKED: "locked", "57014": "cancelled"}
# Less than the second after which the server ends a deadlock, perhaps by failing the hospital's load.
_BRIEF_LOCK_WAIT = 0.25
# The tables that this transaction has locked, and that are no longer what its snapshot shows in the catalogue.
_RELOADED = """
SELECT 1 FROM pg_locks held
CROSS JOIN pg_identify_object('pg_class'::regclass, held.relation, 0) present
LEFT JOIN pg_class seen ON seen.oid = held.relation
WHERE held.pid = pg_backend_pid() AND held.locktype = 'relation' AND present.type IN ('table', 'materialized view')
  AND (quote_ident(seen.relname) IS DISTINCT FROM present.name
    OR seen.relfilenode NOT IN (0, pg_relation_filenode(held.relation)))
"""
# Small enough that storing starts soon after reading, and ends soon after it.
_BATCH_BYTES = 4_000_000


class _Reloaded(Exception):
    """A table was rewritten or exchanged after the snapshot was taken."""


class PostgreSQL(Server):
    """A PostgreSQL database. The source's `schemas` come first on its search path.

    A table that is truncated and filled again after a snapshot was taken is empty in that snapshot. So the one that is
    read is taken only when all tables are known and can be locked, and it is checked after each query.
    """

    extra = "postgresql"
    errors = (dbapi.Error, pa.ArrowException, OSError, _Reloaded)

    @override
    def _begin(self) -> None:
        url = tls.for_postgresql(self._url)
        # The host is an option, since it may be a socket's folder.
        address = url._replace(drivername="postgresql", password=None, host=None, port=None, query=immutabledict())
        options = {"connect_timeout": CONNECT_SECONDS, "application_name": "edrisk", "client_encoding": "UTF8"}
        options |= {name: value for name in ("host", "port", "password") if (value := getattr(url, name))}
        self._connection = dbapi.connect(
            f"{address}?{urlencode(options | dict(url.query), doseq=True, quote_via=quote)}", autocommit=True
        )
        self._probes: dict[str, None] = {}
        self._has_snapshot = False
        self._start_transaction()

    def _start_transaction(self) -> None:
        self._run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self._run(
            "SELECT set_config('TimeZone', $1, true), set_config('jit', 'off', true), "
            "set_config('search_path', $2 || current_setting('search_path'), true)",
            [self._timezone, "".join(f"{self.quote(schema)}, " for schema in self._schemas)],
        )
        self._wait_for_locks(self._timeouts.lock.total_seconds())

    def _wait_for_locks(self, seconds: float) -> None:
        self._run(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")

    def _take_snapshot(self) -> None:
        """Start again, until every described table is locked as the new snapshot shows it."""
        deadline = time.monotonic() + self._timeouts.lock.total_seconds()
        while not self._has_snapshot:
            self._run("ROLLBACK")
            self._start_transaction()
            self._wait_for_locks(_BRIEF_LOCK_WAIT)
            try:
                for probe in self._probes:
                    self._run(probe)
                self._require_no_reload()
                self._has_snapshot = True
            except (dbapi.Error, _Reloaded) as error:
                if self._classify(error)[0] not in ("locked", "reloaded") or time.monotonic() > deadline:
                    raise
        self._wait_for_locks(self._timeouts.lock.total_seconds())

    def _require_no_reload(self) -> None:
        if len(self._run(_RELOADED)):
            raise _Reloaded

    def _run(self, sql: str, parameters: Sequence[object] | None = None) -> pa.Table:
        with self._connection.cursor() as cursor:
            return cursor.execute(sql, parameters).fetch_arrow_table()

    @override
    def _cancel(self) -> None:
        self._connection.adbc_cancel()

    @override
    def _disconnect(self) -> None:
        self._connection.close()

    @override
    def _default_schema(self) -> Sequence[str]:
        return ()

    @override
    def _columns(self, relation: str) -> list[Column]:
        nothing = f"SELECT * FROM {relation} t LIMIT 0"
        self._run("SAVEPOINT describing")
        try:
            return self._described(nothing)
        finally:
            # A missing table spoils the transaction. This also frees the lock, which a load may need before it ends.
            with suppress(dbapi.Error):
                self._run("ROLLBACK TO SAVEPOINT describing")

    def _described(self, nothing: str) -> list[Column]:
        names = self._run(nothing).column_names
        self._probes[nothing] = None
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
    def _batches(self, sql: str, parameters: Sequence[object]) -> Batches:
        if not self._has_snapshot:
            self._take_snapshot()
        with self._connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: _BATCH_BYTES})
            for batch in cursor.execute(sql, parameters or None).fetch_record_batch():
                yield pl.DataFrame(batch)
        # A function, or a table that was not described, takes its lock only now.
        self._require_no_reload()

    def _still_answers(self) -> bool:
        try:
            self._run("ROLLBACK")
        except self.errors:
            return False
        return True

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        if isinstance(error, _Reloaded):
            return "reloaded", "40001"
        state, message = getattr(error, "sqlstate", None) or "", str(error)
        if "Failed to connect" in message:
            # libpq gives no code for a failed connection.
            if re.search(r"authentication failed|no password supplied|pg_hba.conf", message):
                return "login", "28000"
            return "other" if re.search(r"does not exist|invalid|certificate", message) else "passing", "08001"
        if not state and (cause := re.search("canceling statement due to (lock|statement|user)", message)):
            state = _LOCKED if cause[1] == "lock" else "57014"
        if not state:
            # Arrow's stream drops the code, so a failed query is told from a lost connection by trying it.
            is_passing = "conflict with recovery" in message or not self._still_answers()
            return ("passing", "08006") if is_passing else ("other", "unknown")
        if state.startswith(_PASSING_STATES):
            return "passing", state
        return _FAULTS.get(state, "other"), state

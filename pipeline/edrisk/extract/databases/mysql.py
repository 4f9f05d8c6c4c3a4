"""MySQL and MariaDB through asyncmy, whose compiled parser reads text many times faster than other drivers."""

import asyncio
import math
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

import asyncmy
import polars as pl
import pyarrow as pa
from asyncmy.constants import CLIENT
from asyncmy.constants import FIELD_TYPE as TYPE
from asyncmy.cursors import SSCursor
from sqlalchemy import URL
from sqlalchemy.dialects.mysql.asyncmy import dialect
from typing_extensions import override

from edrisk.extract.databases import tls
from edrisk.extract.databases.options import take_flag
from edrisk.extract.databases.server import BATCH_ROWS, CONNECT_SECONDS, Batches, Fault, Server
from edrisk.extract.protocol import Column, Kind

T = TypeVar("T")

_KINDS: dict[int, Kind] = {
    TYPE.DATETIME: "time",
    TYPE.TIMESTAMP: "instant",
    TYPE.DATE: "date",
    **dict.fromkeys((TYPE.TINY, TYPE.SHORT, TYPE.INT24, TYPE.LONG, TYPE.LONGLONG, TYPE.BIT), "integer"),
    **dict.fromkeys((TYPE.DECIMAL, TYPE.NEWDECIMAL), "decimal"),
    **dict.fromkeys((TYPE.FLOAT, TYPE.DOUBLE), "float"),
}
_FAULTS: dict[object, Fault] = {
    **dict.fromkeys((1040, 1053, 1203, 1213, 1317, 1927, 2002, 2003, 2006, 2013, 2055, 4031), "passing"),
    1205: "locked",
    1412: "reloaded",
    **dict.fromkeys((1969, 3024), "cancelled"),
    **dict.fromkeys((1044, 1045, 1698), "login"),
    # A login with rights on single tables is told "denied" for a table that does not exist.
    **dict.fromkeys((1142, 1146), "missing"),
}
# The driver's own mark, %s, could not be told from a percent sign in a site's select.
_MARK = "\0"


async def _connect(location: URL) -> asyncmy.Connection:
    url, context, is_required = tls.for_mysql(location)
    options: dict[str, Any] = {"charset": "utf8mb4", "connect_timeout": CONNECT_SECONDS}
    options |= dialect().create_connect_args(url)[1]
    # Without TLS, MySQL's first login after a restart encrypts the password with the server's key.
    options["allow_public_key_retrieval"] = take_flag(options, "allow_public_key_retrieval") is not False
    if context:
        connection = asyncmy.Connection(**options, ssl=context)
        try:
            await connection.connect()
            return connection
        except asyncmy.errors.OperationalError:
            # The driver cannot prefer TLS. The server's greeting, if there was one, has said whether it offers it.
            if getattr(connection, "server_capabilities", CLIENT.SSL) & CLIENT.SSL:
                raise
            if is_required:
                raise asyncmy.errors.OperationalError(2026, "TLS is required, but the server has none") from None
    return await asyncmy.connect(**options)


class MySQL(Server):
    """A MySQL or MariaDB database. Every cell is fetched as text, on an event loop of this object's own."""

    extra = "mysql"
    errors = (asyncmy.errors.MySQLError, OSError, EOFError)

    @override
    def _begin(self) -> None:
        self._loop = asyncio.new_event_loop()
        try:
            self._loop.run_until_complete(self._start())
        except BaseException:
            self._close_loop()
            raise

    async def _start(self) -> None:
        self._connection = await _connect(self._url)
        seconds = math.ceil(self._timeouts.lock.total_seconds())
        # The server waits for us while each batch is stored.
        await self._connection.query(f"SET net_write_timeout = 3600, lock_wait_timeout = {seconds}")
        await self._connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        # The snapshot is taken with the first row, once describing the tables has locked them. In an earlier one, a
        # table that was filled meanwhile and renamed into place would be empty.
        await self._connection.query("START TRANSACTION READ ONLY")

    def _wait(self, work: Awaitable[T]) -> T:
        """Run one call of the driver to its end. The event loop turns only while the call lacks bytes."""
        # Each turn buffers whatever the socket offers. A task takes turns even if its rows are here already, so a large
        # table would arrive faster than it is fetched, and fill the memory.
        steps = work.__await__()
        try:
            while True:
                self._loop.run_until_complete(next(steps) or asyncio.sleep(0))
        except StopIteration as end:
            return end.value

    @override
    def _cancel(self) -> None:
        async def kill() -> None:
            async with await _connect(self._url) as other:
                await other.query(f"KILL QUERY {self._connection.thread_id():d}")

        asyncio.run(kill())

    @override
    def _disconnect(self) -> None:
        self._connection.close()
        self._close_loop()

    def _close_loop(self) -> None:
        # Sockets are closed by the loop.
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()

    @override
    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    @override
    def placeholder(self, position: int, column: Column) -> str:
        return _MARK

    @override
    def _columns(self, relation: str) -> list[Column]:
        cursor = self._connection.cursor()
        self._wait(cursor.execute(f"SELECT * FROM {relation} t LIMIT 0"))
        return [Column(name, _KINDS.get(code, "text")) for name, code, *_ in cursor.description]

    @override
    def selected(self, column: Column) -> str:
        cell = self.quote(column.name)
        if column.kind == "instant":
            # A TIMESTAMP is shown in the session's zone, where an hour repeats each autumn. UTC is exact.
            in_utc = f"TIMESTAMPADD(MICROSECOND, NULLIF(UNIX_TIMESTAMP({cell}), 0) * 1000000, '1970-01-01 00:00:00')"
            return f"COALESCE(CONCAT({in_utc}, 'Z'), CAST({cell} AS CHAR))"
        # Adding zero drops ZEROFILL's padding and makes a BIT a number.
        return f"CAST({cell} + 0 AS CHAR)" if column.kind in ("integer", "decimal") else f"CAST({cell} AS CHAR)"

    @override
    def _batches(self, sql: str, parameters: Sequence[object]) -> Batches:
        cursor = self._connection.cursor(SSCursor)
        self._wait(cursor.execute(sql.replace("%", "%%").replace(_MARK, "%s"), tuple(parameters)))
        row_type = pa.struct([(name, pa.large_string()) for name, *_ in cursor.description])
        while rows := self._wait(cursor.fetchmany(BATCH_ROWS)):
            yield pl.Series(pa.array(rows, row_type)).struct.unnest()

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        if not isinstance(error, asyncmy.errors.MySQLError) or isinstance(error, asyncmy.errors.InterfaceError):
            return "passing", "2013"
        code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
        return _FAULTS.get(code, "other"), str(code)

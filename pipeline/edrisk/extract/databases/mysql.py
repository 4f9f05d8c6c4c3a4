"""MySQL and MariaDB through asyncmy, whose compiled parser reads text many times faster than other drivers."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from typing import Any, TypeVar

import asyncmy
import polars as pl
import pyarrow as pa
from asyncmy.constants import FIELD_TYPE as TYPE
from asyncmy.cursors import SSCursor
from sqlalchemy.dialects.mysql.asyncmy import dialect
from typing_extensions import override

from edrisk.extract.databases.server import BATCH_ROWS, Fault, Server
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
    **dict.fromkeys((1040, 1053, 1203, 1205, 1213, 1317, 1412, 1927, 2002, 2003, 2006, 2013, 2055, 4031), "passing"),
    **dict.fromkeys((1044, 1045, 1698), "login"),
    # A login with rights on single tables is told "denied" for a table that does not exist.
    **dict.fromkeys((1142, 1146), "missing"),
}
# The driver's own mark, %s, could not be told from a percent sign in a site's select.
_MARK = "\0"


class MySQL(Server):
    """A MySQL or MariaDB database. Every cell is fetched as text, on an event loop of this object's own."""

    errors = (asyncmy.errors.MySQLError, OSError, EOFError)

    @override
    def _begin(self) -> None:
        _, options = dialect().create_connect_args(self._url)
        self._loop = asyncio.new_event_loop()
        try:
            self._loop.run_until_complete(self._connect({"charset": "utf8mb4", "connect_timeout": 30, **options}))
        except BaseException:
            self._loop.close()
            raise

    async def _connect(self, options: dict[str, Any]) -> None:
        self._connection = await asyncmy.connect(**options)
        # The server waits for us while each batch is stored.
        await self._connection.query("SET net_write_timeout = 3600")
        await self._connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        await self._connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")

    def _wait(self, work: Awaitable[T]) -> T:
        """Run one call of the driver to its end. The socket is read only for that long."""
        # The driver buffers whatever the socket offers, however few rows are fetched, so a large table would fill the
        # memory. asyncmy 0.3 has no public way to pause reading or to reach its transport, so the extra pins 0.3.
        socket = self._connection._transport  # type: ignore[attr-defined]

        async def while_reading() -> T:
            if socket:
                socket.resume_reading()
            result = await work
            if socket:
                socket.pause_reading()
            return result

        return self._loop.run_until_complete(while_reading())

    @override
    def close(self) -> None:
        self._connection.close()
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
    def _batches(self, sql: str, parameters: Sequence[object]) -> Iterator[pl.DataFrame]:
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

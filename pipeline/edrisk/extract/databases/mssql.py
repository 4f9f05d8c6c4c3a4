"""SQL Server through Microsoft's driver, which needs no ODBC manager."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import mssql_python
from sqlalchemy import URL
from sqlalchemy.dialects.mssql.mssqlpython import dialect
from typing_extensions import override

from edrisk.core.errors import EdriskError
from edrisk.extract.databases.options import options_of, take_flag
from edrisk.extract.databases.row_server import RowServer
from edrisk.extract.databases.server import BATCH_ROWS, CONNECT_SECONDS, Fault
from edrisk.extract.protocol import PADDED, Column, Kind

_KINDS: dict[type, Kind] = {
    datetime: "time",
    date: "date",
    int: "integer",
    Decimal: "decimal",
    float: "float",
    str: "text",
}
_TYPE_NAMES = {UUID: "uuid", str: PADDED}
# By the server's own numbers, since most of these share the state 42000 with a syntax error.
_FAULTS: dict[object, Fault] = {
    **dict.fromkeys((539, 601, 2801, 3961), "reloaded"),
    # A deadlock, and Azure's failovers and throttling.
    **dict.fromkeys((1205, 4221, 10928, 10929, 40197, 40501, 40613), "passing"),
    1222: "locked",
    **dict.fromkeys((3952, 7420), "no snapshot"),
}
_SWITCHES = (
    "encrypt",
    "trustservercertificate",
    "trust_server_certificate",
    "trusted_connection",
    "multisubnetfailover",
)
_BUFFER_BYTES = 32_000_000


def connect(url: URL, seconds: int, *, autocommit: bool = False) -> Any:
    """A connection, for a source or a destination. By default the driver encrypts, and checks the certificate."""
    options = options_of(url)
    for name in [name for name in options if name.lower() in _SWITCHES]:
        if options[name].lower() not in ("strict", "mandatory", "optional"):
            # The only spelling that the driver takes for them all.
            options[name] = "yes" if take_flag(options, name) else "no"
    (settings,), _ = dialect().create_connect_args(url.set(query=options))
    # A closed connection would wait in the driver's pool with its transaction open.
    mssql_python.pooling(enabled=False)
    try:
        return mssql_python.connect(settings, autocommit=autocommit, timeout=seconds)
    except mssql_python.OperationalError as error:
        if "Failed to load the driver" not in str(error):
            raise
    raise EdriskError(
        "SQL Server's driver lacks a system library. On Debian or Ubuntu, install libltdl7, libkrb5-3 and "
        "libgssapi-krb5-2; on Red Hat, libtool-ltdl and krb5-libs."
    )


class SQLServer(RowServer):
    """A SQL Server database. Its tables are read in one state only where it allows snapshot isolation."""

    extra = "mssql"
    errors = (mssql_python.Error, mssql_python.ConnectionStringParseError)
    max_keys = 2_000

    @override
    def _begin(self) -> None:
        options = options_of(self._url)
        statements = [f"SET LOCK_TIMEOUT {self._timeouts.lock.total_seconds() * 1000:.0f}", "BEGIN TRANSACTION"]
        if take_flag(options, "snapshot") is not False:
            # Without snapshots, a consistent reading would hold locks on the warehouse.
            statements.insert(
                1,
                "IF (SELECT snapshot_isolation_state FROM sys.databases WHERE database_id = DB_ID()) = 1 "
                "SET TRANSACTION ISOLATION LEVEL SNAPSHOT",
            )
        self._connection = connect(self._url.set(query=options), CONNECT_SECONDS, autocommit=True)
        self._run("; ".join(statements))

    @override
    def _cancel(self) -> None:
        self._cursor.cancel()

    @override
    def quote(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    @override
    def _column(self, name: str, type_code: type) -> Column:
        return Column(name, _KINDS.get(type_code, "other"), _TYPE_NAMES.get(type_code, ""))

    @override
    def _rows_a_fetch(self, description: Any) -> int:
        # The driver allocates every row's declared width, at two bytes a character, however few rows there are.
        width = sum(2 * min(size or 8_000, 8_000) + 32 for _, _, _, size, *_ in description)
        return min(BATCH_ROWS, max(1, _BUFFER_BYTES // width))

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        state, number = getattr(error, "sqlstate", None) or "HY000", getattr(error, "native_error", None)
        code = f"{number}, state {state}" if number else state
        if number in _FAULTS:
            return _FAULTS[number], code
        if state.startswith(("08", "40", "HYT")):
            return "passing", code
        return "login" if state == "28000" else "missing" if state == "42S02" else "other", code

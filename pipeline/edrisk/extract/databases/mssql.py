"""SQL Server through Microsoft's driver, which needs no ODBC manager."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import mssql_python
from sqlalchemy.dialects.mssql.mssqlpython import dialect
from typing_extensions import override

from edrisk.extract.databases.row_server import RowServer
from edrisk.extract.databases.server import Fault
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


class SQLServer(RowServer):
    """A SQL Server database. Its tables are read in one state only where it allows snapshot isolation."""

    errors = (mssql_python.Error, mssql_python.ConnectionStringParseError)
    max_keys = 2_000

    @override
    def _begin(self) -> None:
        (settings,), _ = dialect().create_connect_args(self._url)
        self._connection = mssql_python.connect(settings, autocommit=True)
        # Without snapshots, a consistent reading would hold locks on the warehouse.
        self._run(
            "IF (SELECT snapshot_isolation_state FROM sys.databases WHERE database_id = DB_ID()) = 1 "
            "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION"
        )

    @override
    def quote(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    @override
    def _column(self, name: str, type_code: type) -> Column:
        return Column(name, _KINDS.get(type_code, "other"), _TYPE_NAMES.get(type_code, ""))

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        state = getattr(error, "sqlstate", None) or "HY000"
        if state.startswith(("08", "40", "HYT")):
            return "passing", state
        return "login" if state == "28000" else "missing" if state == "42S02" else "other", state

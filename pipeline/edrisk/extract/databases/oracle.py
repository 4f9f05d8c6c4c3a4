"""Oracle through python-oracledb: thin by default, thick with ?thick_mode=true."""

from collections.abc import Sequence
from typing import Any

import oracledb
from sqlalchemy import URL
from sqlalchemy.dialects.oracle.oracledb import dialect
from typing_extensions import override

from edrisk.extract.databases.row_server import RowServer
from edrisk.extract.databases.server import Fault
from edrisk.extract.protocol import PADDED, Column, Kind

_KINDS: dict[str, Kind] = {
    # An Oracle DATE has a time of day.
    **dict.fromkeys(("DATE", "TIMESTAMP"), "time"),
    **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), "instant"),
    **dict.fromkeys(("BINARY_FLOAT", "BINARY_DOUBLE"), "float"),
    **dict.fromkeys(("VARCHAR", "NVARCHAR", "CHAR", "NCHAR"), "text"),
    "NUMBER": "decimal",
}
_FAULTS: dict[str, Fault] = {
    "ORA-00942": "missing",
    **dict.fromkeys(("ORA-01005", "ORA-01017", "ORA-28000", "ORA-28001", "DPY-4001"), "login"),
    **dict.fromkeys(("DPY-4011", "DPY-6000", "DPY-6005", "ORA-01555", "ORA-12170", "ORA-12541"), "passing"),
}
_ROWS_PER_ROUND_TRIP = 10_000


def address(location: URL) -> URL:
    """The URL as SQLAlchemy's dialect must get it. With ?thick_mode=true, this loads Oracle's client."""
    url = location.difference_update_query(["thick_mode"])
    if location.query.get("thick_mode") == "true":
        oracledb.init_oracle_client()
    if url.database:
        # As in Oracle's own host:port/service. SQLAlchemy would take it for an SID.
        url = url._replace(database=None).update_query_dict({"service_name": url.database})
    elif sid := url.query.get("sid"):
        url = url.difference_update_query(["sid"]).set(database=str(sid))
    return url


class Oracle(RowServer):
    """An Oracle database. The URL's path names a service; `?sid=` names an SID instead."""

    errors = (oracledb.Error, OSError)
    max_keys = 1_000

    @override
    def _begin(self) -> None:
        _, options = dialect(dbapi=oracledb).create_connect_args(address(self._url))
        self._connection = oracledb.connect(**options)
        self._run("SET TRANSACTION READ ONLY")

    @override
    def _execute(self, cursor: Any, sql: str, parameters: Sequence[object]) -> None:
        cursor.arraysize = _ROWS_PER_ROUND_TRIP
        # A CLOB would cost a round trip each, and a NUMBER would pass through a float.
        cursor.execute(sql, parameters, fetch_lobs=False, fetch_decimals=True)

    @override
    def _column(self, name: str, type_code: Any) -> Column:
        type_name = type_code.name.removeprefix("DB_TYPE_")
        return Column(name, _KINDS.get(type_name, "other"), PADDED if type_name in ("CHAR", "NCHAR") else type_name)

    @override
    def selected(self, column: Column) -> str:
        cell = self.quote(column.name)
        if column.kind == "instant":
            # The driver drops a time's zone.
            return f"""TO_CHAR(SYS_EXTRACT_UTC({cell}), 'YYYY-MM-DD HH24:MI:SS.FF6"Z"')"""
        return f"RAWTOHEX({cell})" if column.type_name == "RAW" else cell

    @override
    def placeholder(self, position: int, column: Column) -> str:
        return f":{position}"

    @override
    def among(self, cell: str, column: Column, keys: Sequence[object]) -> tuple[str, Sequence[object]]:
        if column.type_name == PADDED and cell == self.quote(column.name):
            # Oracle ignores padding only when both sides are CHAR.
            return f"{cell} IN ({', '.join(f'CAST(:{n + 1} AS CHAR(255))' for n in range(len(keys)))})", keys
        return super().among(cell, column, keys)

    @override
    def _classify(self, error: Exception) -> tuple[Fault, str]:
        if isinstance(error, OSError):
            return "passing", "DPY-6005"
        code = getattr(error.args[0], "full_code", "")
        return "passing" if getattr(error.args[0], "isrecoverable", False) else _FAULTS.get(code, "other"), code

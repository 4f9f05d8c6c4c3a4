"""Oracle through python-oracledb: thin by default, thick with ?thick_mode=true."""

from collections.abc import Sequence
from typing import Any

import oracledb
from sqlalchemy import URL
from typing_extensions import override

from edrisk.extract.databases.options import OptionFault, options_of, take_flag
from edrisk.extract.databases.row_server import RowServer
from edrisk.extract.databases.server import CONNECT_SECONDS, Fault
from edrisk.extract.databases.tls import CONTRADICTION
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
    **dict.fromkeys(("ORA-01410", "ORA-01466", "ORA-08103"), "reloaded"),
    **dict.fromkeys(("ORA-00040", "ORA-01013", "ORA-02393", "ORA-56735"), "cancelled"),
}
_ROWS_PER_ROUND_TRIP = 10_000
_TLS_PORT = 2484
_CONSTANTS = {"mode": oracledb.AuthMode, "purity": oracledb.Purity}


def connect(url: URL, seconds: int) -> oracledb.Connection:
    """A connection, for a source or a destination. SQLAlchemy's own address would override `protocol` with TCP."""
    options = options_of(url)
    client = {key: options.pop(f"thick_mode_{key}", None) for key in ("lib_dir", "config_dir")}
    if take_flag(options, "thick_mode"):
        oracledb.init_oracle_client(**client)
    # Airflow's field Schema is the path. Beside a service's name, it does name a schema.
    is_named = bool({"service_name", "sid", "dsn"} & options.keys())
    schema = url.database if is_named else None
    if url.database and not is_named:
        options["service_name"] = url.database
    if "dsn" not in options:
        has_address = "service_name" in options or "sid" in options
        options |= {"host": url.host, "port": url.port or 1521} if has_address else {"dsn": url.host}
    for name in _CONSTANTS.keys() & options.keys():
        options[name] = _constant(name, options[name])
    _require_tls_if_asked(options)
    connection = oracledb.connect(
        **{"user": url.username, "password": url.password, "tcp_connect_timeout": seconds} | options
    )
    if schema:
        connection.current_schema = schema
    return connection


def _constant(name: str, text: str) -> int:
    known: Any = _CONSTANTS[name].__members__
    word = text.upper().removeprefix("AUTH_MODE_").removeprefix("PURITY_")
    return known[word] if word in known else int(text)


def _require_tls_if_asked(options: dict[str, Any]) -> None:
    if (checks_name := take_flag(options, "ssl_server_dn_match")) is not None:
        options["ssl_server_dn_match"] = checks_name
    protocol, is_wanted = options.get("protocol", "").lower(), take_flag(options, "ssl")
    is_asked = is_wanted or protocol == "tcps" or checks_name or "ssl_server_cert_dn" in options
    is_off = is_wanted is False or protocol == "tcp"
    if is_asked and is_off:
        raise OptionFault(CONTRADICTION)
    if "dsn" not in options:
        if is_asked or (not is_off and (options["port"] == _TLS_PORT or "wallet_location" in options)):
            options["protocol"] = protocol or "tcps"
    elif is_asked:
        # An alias or a descriptor overrides the option.
        named = oracledb.ConnectParams(config_dir=options.get("config_dir"))
        named.parse_connect_string(options["dsn"])
        if "tcp" in ([named.protocol] if isinstance(named.protocol, str) else named.protocol):
            raise OptionFault("asks for TLS, but its alias or dsn has an address without PROTOCOL=TCPS. Correct that.")


class Oracle(RowServer):
    """An Oracle database. The URL's path names a service; `?sid=` names an SID instead."""

    extra = "oracle"
    errors = (oracledb.Error, OSError)
    max_keys = 1_000

    @override
    def _begin(self) -> None:
        self._connection = connect(self._url, CONNECT_SECONDS)
        self._run("SET TRANSACTION READ ONLY")

    @override
    def _cancel(self) -> None:
        self._connection.cancel()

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

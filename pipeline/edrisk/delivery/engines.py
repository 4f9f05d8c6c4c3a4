"""Connections to a destination's database, on which nothing waits for ever."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from edrisk.core.errors import EdriskError
from edrisk.delivery.protocol import Unreachable
from edrisk.extract.databases import tls
from edrisk.extract.databases.server import without_password
from edrisk.extract.databases.urls import driver_faults, parse_url
from edrisk.extract.databases.waiting import NoAnswer, result_within, start
from edrisk.settings.connections import resolve
from edrisk.settings.destinations import Destination

# The server's own timeouts go first, since they say what took so long.
_GRACE_SECONDS = 2
# After this long, the server frees the locks of a delivery whose machine has vanished.
_IDLE_SECONDS = 120
_DENIED = "The login may not do that. Grant it what docs/how-to/deliver.md lists."
_LOCKED = "Another session holds a lock on the tables, or the server is slower than timeout_seconds allows."
_MEANINGS = {
    **dict.fromkeys(("42501", "1044", "1142", "1143", "229", "262", "ORA-01031", "SQLITE_READONLY"), _DENIED),
    **dict.fromkeys(("55P03", "57014", "1205", "1222", "1969", "HYT00", "DPY-4024", "SQLITE_BUSY"), _LOCKED),
    **dict.fromkeys(("3F000", "1049", "ORA-01918"), "The schema does not exist. Create it, or correct `schema`."),
}


def _postgresql(url: sa.URL, seconds: int) -> sa.Engine:
    import psycopg

    class Impatient(psycopg.Connection):
        """libpq would wait for ever on a server that has frozen."""

        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            try:
                return super().wait(gen, interval, seconds + _GRACE_SECONDS)
            except psycopg.errors._WaitTimeout:
                self.pgconn.finish()
                raise psycopg.OperationalError("The server does not answer.") from None

    engine = _engine(tls.for_postgresql(url).set(drivername="postgresql+psycopg"))
    defaults = {"connect_timeout": seconds, "application_name": "edrisk", "client_encoding": "UTF8"}
    sa.event.listen(engine, "do_connect", lambda _, __, args, options: Impatient.connect(*args, **defaults | options))
    # For one transaction only, so that a pooler passes them to no other client.
    return _beginning_with(
        engine,
        f"SELECT set_config('statement_timeout', '{seconds}s', true), set_config('lock_timeout', '{seconds}s', true), "
        f"set_config('idle_in_transaction_session_timeout', '{_IDLE_SECONDS}s', true)",
    )


def _mysql(location: sa.URL, seconds: int) -> sa.Engine:
    url, context, is_required = tls.for_mysql(location)
    return _engine(
        url.set(drivername="mysql+pymysql"),
        # Given no context, this driver uses TLS where the server offers it.
        ssl=context if is_required else None,
        ssl_disabled=not context,
        charset="utf8mb4",
        connect_timeout=seconds,
        read_timeout=seconds + _GRACE_SECONDS,
        write_timeout=seconds + _GRACE_SECONDS,
        # Only MariaDB reads the comment.
        init_command=f"SET lock_wait_timeout = {seconds}, innodb_lock_wait_timeout = {seconds}, "
        f"wait_timeout = {_IDLE_SECONDS} /*M!, max_statement_time = {seconds} */",
    )


def _sqlite(url: sa.URL, seconds: int) -> sa.Engine:
    # Left to itself, the driver begins only at the first write, and then may fail at once on another's lock.
    engine = _engine(url.set(drivername="sqlite"), timeout=seconds, isolation_level=None, check_same_thread=False)
    return _beginning_with(engine, "BEGIN IMMEDIATE")


def _mssql(url: sa.URL, seconds: int) -> sa.Engine:
    from edrisk.extract.databases.mssql import connect

    engine = _engine(sa.URL.create("mssql+mssqlpython"))
    sa.event.listen(engine, "do_connect", lambda *_: connect(url, seconds))
    sa.event.listen(engine, "connect", lambda link, _: setattr(link, "timeout", seconds), insert=True)
    return _beginning_with(engine, f"SET LOCK_TIMEOUT {1000 * seconds}")


def _oracle(url: sa.URL, seconds: int) -> sa.Engine:
    from edrisk.extract.databases.oracle import connect

    engine = _engine(sa.URL.create("oracle+oracledb"))
    sa.event.listen(engine, "do_connect", lambda *_: connect(url, seconds))
    sa.event.listen(engine, "connect", lambda link, _: setattr(link, "call_timeout", 1000 * seconds), insert=True)
    return engine


_ENGINES = {"postgresql": _postgresql, "mysql": _mysql, "sqlite": _sqlite, "mssql": _mssql, "oracle": _oracle}


def _engine(url: sa.URL, **options: object) -> sa.Engine:
    return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options)


def _beginning_with(engine: sa.Engine, statement: str) -> sa.Engine:
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(statement).close())
    return engine


@contextmanager
def connected(name: str, destination: Destination, base: Path) -> Iterator[sa.Connection]:
    """A connection with the destination's timeouts. The server's faults leave the block as EdriskErrors."""
    section = f"deliver.{name}"
    url, extra = parse_url(resolve(destination.location), destination.password_env, base=base, section=section)
    try:
        with driver_faults(extra, section):
            engine = _ENGINES[extra](url, destination.timeout_seconds)
            # Oracle's driver limits only the wait for the socket. The others' own limits go first.
            connection = result_within(2 * destination.timeout_seconds + _GRACE_SECONDS, start(engine.connect))
    except (sa.exc.DBAPIError, OSError, NoAnswer) as error:
        cause = without_password(getattr(error, "orig", error), url) or "no answer within timeout_seconds"
        remedy = tls.advice(extra, cause) or "Check that the server is up, and check location and password_env."
        raise Unreachable(f"Connecting failed ({cause}). {remedy}") from None
    try:
        with connection:
            yield connection
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise Unreachable("The server dropped the connection, or did not answer in time.") from None
        # The server's message may quote a row.
        code = _code(error.orig)
        meaning = _MEANINGS.get(code, "The server's log says more.")
        raise EdriskError(f"The database refused a statement (code {code}). {meaning}") from None


def _code(error: Any) -> str:
    first = next(iter(error.args), None)
    if isinstance(first, int):
        return str(first)
    if str(number := getattr(error, "native_error", None)) in _MEANINGS:
        return str(number)
    codes = (getattr(error, "sqlstate", ""), getattr(error, "sqlite_errorname", ""), getattr(first, "full_code", ""))
    return next(filter(None, codes), type(error).__name__)

"""Real database servers on loopback, and a way to fill them.

The fixtures `postgres`, `mariadb` and `mysql` give the URL of a new, empty database that needs no password.
"""

import io
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import polars as pl
import psutil
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.mysql import DATETIME

_DRIVERS = {"postgresql": "postgresql+psycopg", "mariadb": "mysql+pymysql", "mysql": "mysql+pymysql"}
# As parameters. MySQL takes too long to set up for `make test`.
SERVERS = [
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")),
    pytest.param("mysql", marks=pytest.mark.drill),
]
# Raised where a server or its driver is not installed.
Unavailable = pytest.skip.Exception


def engine_for(url: str) -> sa.Engine:
    parts = sa.make_url(url)
    parts = parts.set(drivername=_DRIVERS.get(parts.drivername, parts.drivername))
    return sa.create_engine(parts, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")


def execute(url: str, *statements: str) -> None:
    with engine_for(url).connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def load_folder(folder: Path, url: str) -> None:
    """Create a table for each Parquet file, with an index on each id and time."""
    for path in sorted(folder.glob("*.parquet")):
        load_table(path.stem, pl.read_parquet(path), url)


def load_table(name: str, rows: pl.DataFrame, url: str) -> None:
    """Only PostgreSQL keeps a time's zone. Elsewhere such a time is stored as its own zone's clock showed it."""
    engine = engine_for(url)
    columns = [sa.Column(c.name, _column_type(c), index=c.name.endswith(("_id", "_at"))) for c in rows]
    table = sa.Table(name, sa.MetaData(), *columns)
    with engine.execution_options(isolation_level="SERIALIZABLE").begin() as connection:
        table.drop(connection, checkfirst=True)
        table.create(connection)
        if engine.name == "postgresql":
            with connection.connection.cursor().copy(f'COPY "{name}" FROM STDIN (FORMAT csv)') as copy:
                rows.write_csv(text := io.BytesIO(), include_header=False)
                copy.write(text.getvalue())
        else:
            for batch in rows.iter_slices(50_000):
                connection.execute(table.insert(), batch.to_dicts())


def _column_type(column: pl.Series) -> sa.types.TypeEngine:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=bool(dtype.time_zone)).with_variant(DATETIME(fsp=6), "mysql")
    if isinstance(dtype, pl.Decimal):
        return sa.Numeric(dtype.precision, dtype.scale)
    if dtype.is_numeric():
        return sa.BigInteger() if dtype.is_integer() else sa.Double()
    text = sa.String(100) if column.name.endswith(("_id", "_at")) else sa.Text()
    return sa.Date() if dtype == pl.Date else sa.Boolean() if dtype == pl.Boolean else text


def _program(name: str, *folders: Path) -> str:
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    return path or pytest.skip(f"{name} is not installed")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    """A server's process, which a drill may crash and start again. `stop` is the signal that ends it at once."""

    def __init__(self, command: Sequence[object], url: str, log: Path, stop: int, user: str | None = None) -> None:
        self._command, self._url, self._log, self._stop, self._user = list(map(str, command)), url, log, stop, user

    def start(self, *options: object) -> None:
        with self._log.open("w") as output:
            self.running = subprocess.Popen(
                [*self._command, *map(str, options)],
                stdout=output,
                stderr=output,
                user=self._user,
                cwd=self._log.parent,
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                return execute(self._url, "SELECT 1")
            except sa.exc.OperationalError:
                if self.running.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"{self._command[0]} did not start:\n{self._log.read_text()}")
                time.sleep(0.1)

    def crash(self) -> None:
        self.running.send_signal(self._stop)
        self.running.wait()


# By port.
PROCESSES: dict[int | None, Process] = {}


@contextmanager
def _running(command: Sequence[object], url: str, log: Path, stop: int, user: str | None = None) -> Iterator[None]:
    server = PROCESSES[sa.make_url(url).port] = Process(command, url, log, stop, user)
    try:
        server.start()
        yield
    finally:
        server.crash()


@contextmanager
def running_postgres() -> Iterator[str]:
    """Only the user `edrisk` is let in without a password."""
    pytest.importorskip("psycopg")
    pytest.importorskip("adbc_driver_postgresql")
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, server, port = _program("initdb", *folders), _program("postgres", *folders), _free_port()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        data = Path(home, "data")
        setup = [initdb, "-D", data, "-U", "edrisk", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, user=user, cwd=home)
        (data / "pg_hba.conf").write_text(
            "host all edrisk 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        url = f"postgresql://edrisk@127.0.0.1:{port}"
        command = [server, "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with _running(command, f"{url}/postgres", Path(home, "log"), signal.SIGQUIT, user):
            yield url


@contextmanager
def running_mariadb() -> Iterator[str]:
    pytest.importorskip("pymysql")
    install, server, port = _program("mariadb-install-db"), _program("mariadbd", Path("/usr/sbin")), _free_port()
    with TemporaryDirectory() as home:
        options = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=16M", "--skip-name-resolve"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        setup = [install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(setup, check=True, capture_output=True)
        url = f"mariadb://root@127.0.0.1:{port}"
        command = [server, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket"]
        command += [f"--pid-file={home}/pid", "--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"]
        with _running(command, url, Path(home, "log"), signal.SIGKILL):
            yield url


@contextmanager
def running_mysql() -> Iterator[str]:
    """With MySQL's defaults: TLS by a certificate of its own making, and logins by caching_sha2_password."""
    pytest.importorskip("pymysql")
    # MariaDB installs a link of the same name.
    found = (shutil.which("mysqld", path=folder) for folder in os.get_exec_path())
    server = next((path for path in found if path and Path(path).resolve().name == "mysqld"), None)
    port = _free_port()
    with TemporaryDirectory() as home:
        options = [server or pytest.skip("MySQL is not installed"), "--no-defaults", f"--datadir={home}/data"]
        options += ["--innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF", "--skip-log-bin", "--mysqlx=OFF"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*options, "--initialize-insecure"], check=True, capture_output=True)
        url = f"mysql://root@127.0.0.1:{port}"
        command = [*options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={home}/socket"]
        with _running([*command, "--performance-schema=OFF"], url, Path(home, "log"), signal.SIGKILL):
            yield url


@contextmanager
def frozen(url: str) -> Iterator[None]:
    """The server keeps its connections open, and answers none."""
    parent = psutil.Process(PROCESSES[sa.make_url(url).port].running.pid)
    parent.suspend()
    processes = [parent, *parent.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


@pytest.fixture(scope="session")
def mysql_server() -> Iterator[str]:
    with running_mysql() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[str]:
    with running_postgres() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_server() -> Iterator[str]:
    with running_mariadb() as url:
        yield url


def new_database(server: str) -> str:
    name, existing = f"warehouse_{uuid4().hex}", "postgres" if server.startswith("postgres") else "mysql"
    execute(f"{server}/{existing}", f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture
def postgres(postgres_server: str) -> str:
    return new_database(postgres_server)


@pytest.fixture
def mariadb(mariadb_server: str) -> str:
    return new_database(mariadb_server)


@pytest.fixture
def mysql(mysql_server: str) -> str:
    return new_database(mysql_server)

"""From a database URL to an open connection."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from edrisk.core.errors import EdriskError
from edrisk.extract.databases.server import Server

# By a URL's scheme, the extra that installs its driver.
_EXTRAS = {"postgres": "postgresql", "mariadb": "mysql"} | {
    name: name for name in ("postgresql", "mysql", "sqlite", "mssql", "oracle")
}


def _server(extra: str) -> type[Server]:
    """The class for one kind of database. Its module is imported only here, since its driver may not be installed."""
    match extra:
        case "postgresql":
            from edrisk.extract.databases.postgresql import PostgreSQL

            return PostgreSQL
        case "mysql":
            from edrisk.extract.databases.mysql import MySQL

            return MySQL
        case "mssql":
            from edrisk.extract.databases.mssql import SQLServer

            return SQLServer
        case "oracle":
            from edrisk.extract.databases.oracle import Oracle

            return Oracle
        case "sqlite":
            from edrisk.extract.databases.sqlite import SQLite

            return SQLite
    raise NotImplementedError(f"No class reads the databases of the extra {extra}.")


def parse_url(location: str, password_env: str | None, *, base: Path, section: str) -> tuple[URL, str]:
    """The URL with the password in the environment variable `password_env`, and the extra that installs its driver.

    A SQLite path is relative to `base`. Raises EdriskError, naming the settings' `section`, if either is at fault.
    """
    try:
        url = make_url(location)
        extra = _EXTRAS[url.get_backend_name()]
    except (ArgumentError, ValueError, KeyError):
        raise EdriskError(
            f"location under [{section}] is not a database URL that edrisk knows. Write it like "
            "postgresql://user@host:5432/database, starting with postgresql, mysql, mariadb, sqlite, mssql or oracle."
        ) from None
    if password_env:
        if not os.environ.get(password_env):
            # The name is not repeated, in case the password itself was written there.
            raise EdriskError(f"The environment variable that password_env names under [{section}] is not set. Set it.")
        url = url.set(password=os.environ[password_env])
    if extra == "sqlite":
        url = url.set(database=str((base / (url.database or "")).absolute()))
    return url, extra


@contextmanager
def driver_faults(extra: str, section: str) -> Iterator[None]:
    """Raise EdriskError if the block cannot load the driver, or the driver refuses the URL's options."""
    try:
        yield
    except ImportError as error:
        raise EdriskError(
            f'[{section}] needs a database driver, which did not load ({error}). Run: pip install "edrisk[{extra}]"'
        ) from None
    except (TypeError, ValueError):
        raise EdriskError(f"location under [{section}] has an option that the driver refuses. Correct it.") from None


def open_database(
    location: str, password_env: str | None, *, base: Path, schemas: Sequence[str], timezone: str, section: str
) -> Server:
    """Connect to a source's URL, as `parse_url` reads it. The caller closes it.

    Raises EdriskError if the URL, the password or the driver is at fault, and SourceUnavailable if the server cannot
    be reached.
    """
    url, extra = parse_url(location, password_env, base=base, section=section)
    with driver_faults(extra, section):
        return _server(extra)(url, schemas=schemas, timezone=timezone, section=section)

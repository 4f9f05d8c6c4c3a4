"""From a database URL to an open connection."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from edrisk.errors import EdriskError
from edrisk.extract.databases.server import Server

# The module, which is also the extra's name, and its class.
_SERVERS = {
    "postgresql": ("postgresql", "PostgreSQL"),
    "postgres": ("postgresql", "PostgreSQL"),
    "mysql": ("mysql", "MySQL"),
    "mariadb": ("mysql", "MySQL"),
    "sqlite": ("sqlite", "SQLite"),
    "mssql": ("mssql", "SQLServer"),
    "oracle": ("oracle", "Oracle"),
}


def open_database(
    location: str, password_env: str | None, *, base: Path, schemas: Sequence[str], timezone: str, section: str
) -> Server:
    try:
        url = make_url(location)
        extra, name = _SERVERS[url.get_backend_name()]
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
    try:
        server: type[Server] = getattr(import_module(f"edrisk.extract.databases.{extra}"), name)
    except ImportError as error:
        raise EdriskError(
            f'[{section}] needs a database driver, which did not load ({error}). Run: pip install "edrisk[{extra}]"'
        ) from None
    try:
        return server(url, schemas=schemas, timezone=timezone, section=section)
    except (TypeError, ValueError):
        raise EdriskError(f"location under [{section}] has an option that the driver refuses. Correct it.") from None

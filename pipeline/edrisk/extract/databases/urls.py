"""From a database URL to an open connection."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from edrisk.core.errors import EdriskError
from edrisk.extract.databases.options import OptionFault
from edrisk.extract.databases.server import Server
from edrisk.extract.databases.waiting import Timeouts

# By a URL's scheme, the extra that installs its driver.
_EXTRAS = {"postgres": "postgresql", "mariadb": "mysql"} | {
    name: name for name in ("postgresql", "mysql", "sqlite", "mssql", "oracle")
}
# Extras that steer Airflow's own hooks, and mean nothing to a connection.
_OF_HOOKS = ("client", "cursor", "fetch_decimals", "fetch_lobs", "module", "placeholder", "sqlalchemy_scheme")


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


def _as_airflow_means_it(url: URL) -> URL:
    """Airflow escapes the host, and packs all extras into one option as JSON unless each of them is text."""
    options = dict(url.query)
    extras = dict(json.loads(str(options.pop("__extra__", "{}"))))
    extras |= extras.pop("sqlalchemy_query", None) or {}
    if isinstance(certificates := extras.get("ssl"), dict):
        extras |= {"ssl": True} | {f"ssl_{name}": value for name, value in certificates.items()}
    for name, value in extras.items():
        # Airflow's form stores a field that was left blank.
        if value not in (None, ""):
            options[name] = value if isinstance(value, str) else json.dumps(value)
    kept = {name: value for name, value in options.items() if name not in _OF_HOOKS}
    return url.set(host=url.host and unquote(url.host), query=kept)


def parse_url(location: str, password_env: str | None, *, base: Path, section: str) -> tuple[URL, str]:
    """The URL with the password in the environment variable `password_env`, and the extra that installs its driver.

    A SQLite path is relative to `base`. Raises EdriskError, naming the settings' `section`, if either is at fault.
    """
    try:
        url = _as_airflow_means_it(make_url(location))
        extra = _EXTRAS[url.get_backend_name()]
    except (ArgumentError, ValueError, TypeError, KeyError):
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
        # Airflow keeps the file's path as the host.
        url = url._replace(host=None, database=str((base / (url.database or url.host or "")).absolute()))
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
    except OptionFault as fault:
        raise EdriskError(f"location under [{section}] {fault}") from None
    except (TypeError, ValueError):
        raise EdriskError(f"location under [{section}] has an option that the driver refuses. Correct it.") from None


def open_database(
    location: str,
    password_env: str | None,
    *,
    base: Path,
    schemas: Sequence[str],
    timezone: str,
    section: str,
    timeouts: Timeouts | None = None,
) -> Server:
    """Connect to a source's URL, as `parse_url` reads it. The caller closes it.

    Raises EdriskError if the URL, the password or the driver is at fault, and SourceUnavailable if the server cannot
    be reached.
    """
    url, extra = parse_url(location, password_env, base=base, section=section)
    with driver_faults(extra, section):
        return _server(extra)(url, schemas=schemas, timezone=timezone, section=section, timeouts=timeouts or Timeouts())

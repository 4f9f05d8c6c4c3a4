"""Locations that name an Airflow connection, as in airflow://warehouse. Its URL travels in the environment only."""

import os
import re

from edrisk.core.errors import EdriskError

_SCHEME = "airflow://"


def connection_id(location: str | None) -> str | None:
    return location.removeprefix(_SCHEME) if location and location.startswith(_SCHEME) else None


def variable(connection: str) -> str:
    return "EDRISK_CONNECTION_" + re.sub(r"\W", "_", connection).upper()


def resolve(location: str) -> str:
    """The result may hold a password: open it, and never store or show it."""
    connection = connection_id(location)
    if connection is None:
        return location
    url = os.environ.get(variable(connection), "")
    if "://" not in url:
        raise EdriskError(
            f"The connection {connection!r} is not defined. Add it to Airflow's connections or, "
            f"for the command line, set {variable(connection)} to the database's URL."
        )
    return url

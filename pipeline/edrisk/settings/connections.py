"""Locations that name an Airflow connection, as in airflow://warehouse. Its URL travels in the environment only."""

import os
import re

from edrisk.core.errors import EdriskError

_SCHEME = "airflow://"


def connection_id(location: str | None) -> str | None:
    """The Airflow connection that a location names, or None if it names none."""
    return location.removeprefix(_SCHEME) if location and location.startswith(_SCHEME) else None


def variable(connection: str) -> str:
    """The name of the environment variable that holds a connection's URL."""
    return "EDRISK_CONNECTION_" + re.sub(r"\W", "_", connection).upper()


def resolve(location: str) -> str:
    """The URL of the connection that a location names, or else the location. Raises EdriskError if it is undefined.

    The result may hold a password: open it, and never store or show it.
    """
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

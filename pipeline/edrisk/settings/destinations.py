"""Where published risks and alerts are delivered."""

import ipaddress
from collections.abc import Iterable
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from edrisk.settings.base import Section
from edrisk.settings.connections import connection_id
from edrisk.settings.source import Location, Source, Variable, is_url

# None of these tells who the patient is. `alert_id` finds the rest in the view `alerts`.
DEFAULT_FIELDS = ("site", "as_of", "alert_id", "risk", "risk_band")
_OF_A_WEBHOOK = {"secret_env", "ca_file", "fields"}
_OF_A_DATABASE = {"password_env", "schema_name"}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Destination(Section):
    """A destination: a database, or a webhook if its `location` starts with https:// or http://."""

    location: Location
    """A database URL or `airflow://ID`, written as a source's is, or a webhook's address. Plain `http` is allowed on
    loopback only. Certificates are verified, and no proxy or redirect is followed.
    """
    timeout_seconds: int = Field(default=15, ge=1, le=600)
    """The time allowed for connecting, and for each statement, lock or answer."""
    retries: int = Field(default=2, ge=0, le=10)
    """Further tries within that time, after a lost connection or a passing refusal."""
    password_env: Variable | None = None
    """For a database, the environment variable that holds the password. A source's variable is refused, because a
    source's login must never write.
    """
    schema_name: str | None = Field(default=None, alias="schema", min_length=1)
    """For a database, an existing schema for the tables. By default it is the login's."""
    secret_env: Variable | None = None
    """For a webhook, the environment variable that holds the signing secret. It is required. A secret that starts with
    `whsec_` is decoded as base64, and any other is used as it is written.
    """
    ca_file: str | None = None
    """For a webhook, a PEM file of the authorities to trust in place of the system's, relative to the workspace."""
    fields: tuple[str, ...] = DEFAULT_FIELDS
    """For a webhook, what an alert carries. The default identifies no patient. You may add any column of a notice, and
    any of `show_columns`.
    """

    @property
    def is_webhook(self) -> bool:
        """Whether it gets messages, and not tables."""
        return self.location.lower().startswith(("https://", "http://"))

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if not is_url(self.location):
            raise ValueError(
                "location must be a URL, such as postgresql://writer@dwh/reporting or https://pager/edrisk"
            )
        if misplaced := sorted(self.model_fields_set & (_OF_A_DATABASE if self.is_webhook else _OF_A_WEBHOOK)):
            kind = "a database" if self.is_webhook else "a webhook"
            raise ValueError(f"{misplaced[0].removesuffix('_name')} is a setting of {kind} only")
        if self.is_webhook:
            self._require_safe_address()
            if not self.secret_env:
                raise ValueError('name the variable that holds the signing secret: secret_env = "WEBHOOK_SECRET"')
        return self

    def _require_safe_address(self) -> None:
        try:
            address = urlsplit(self.location)
            host = address.hostname if address.port != 0 else None
        except ValueError:
            host = None
        if not host or address.username or not all("!" <= character <= "~" for character in self.location):
            raise ValueError("write location as https://host:port/path, in ASCII, with no user name and no spaces")
        if address.scheme == "http" and not _is_loopback(host):
            raise ValueError("plain http is for loopback only, since alerts tell of patients. Use https")

    def require_known_fields(self, name: str, shown_columns: Iterable[str]) -> None:
        """Raise ValueError if a field is neither a notice's nor a column that a site shows."""
        if self.fields != DEFAULT_FIELDS:
            # Here, because most commands that read the settings need no pandera yet.
            from edrisk.schemas.alerts import Notices

            known = [*Notices.to_schema().columns, *shown_columns]
            if unknown := [field for field in self.fields if field not in known]:
                raise ValueError(f"deliver.{name}.fields: there is no {unknown[0]!r}; choose among {', '.join(known)}")

    def require_own_login(self, name: str, sources: Iterable[Source]) -> None:
        """Raise ValueError if this destination takes a source's password or Airflow connection."""
        for source in sources:
            own_logins = [(table.password_env, table.location) for table in source.tables.values()]
            for variable, location in [(source.password_env, source.location), *own_logins]:
                has_its_password = variable and variable in (self.password_env, self.secret_env)
                if has_its_password or (connection_id(self.location) and self.location == location):
                    raise ValueError(
                        f"deliver.{name}: this is a source's login, which must never write. "
                        "Give the destination a password_env or a connection of its own"
                    )

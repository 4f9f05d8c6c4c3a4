"""Where a site's tables are and how to read them."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from edrisk.schemas.source import TABLES, TAKEN_NAMES
from edrisk.settings.base import Duration, Section, Zone

DateOrder = Literal["dmy", "mdy", "ymd"]
Preset = Literal["mimic-iv-ed", "omop"]
QUERY_TIMEOUT, LOCK_TIMEOUT = timedelta(hours=1), timedelta(minutes=10)


def is_url(location: str) -> bool:
    """Whether a location names a database or a connection, and not a folder."""
    return "://" in location


def _without_password(location: str) -> str:
    credentials = location.partition("://")[2].rpartition("@")[0]
    in_url = re.search("[:/]", credentials) and not location.startswith("sqlite")
    if in_url or re.search(r"(?i)(password|passwd|pwd) ?=", unquote(location)):
        raise ValueError(
            "a password must not be written here. Remove it, put it in an environment variable, "
            'and name that variable beside the location: password_env = "WAREHOUSE_PASSWORD"'
        )
    return location


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("write the name of an environment variable, not the password itself")
    return name


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'{name!r} is not a text encoding; try "gb18030", "cp1252" or "utf-16"') from None
    return name


Location = Annotated[str, Field(min_length=1), AfterValidator(_without_password)]
Variable = Annotated[str, AfterValidator(_variable_name)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]


class TableSource(Section):
    """How one table differs from its source. What is left out is the source's."""

    columns: dict[str, str] = Field(default_factory=dict)  # our name = the site's name
    name: str | None = None
    file: str | None = None
    sheet: str | None = None
    select: str | None = None
    location: Location | None = None
    password_env: Variable | None = None
    timezone: Zone | None = None
    encoding: Encoding | None = None
    date_order: DateOrder | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(origin is not None for origin in (self.name, self.file, self.select)) > 1:
            raise ValueError("give only one of name, file and select")
        if self.password_env and not self.location:
            raise ValueError("password_env belongs beside the location that it opens")
        return self


class Source(Section):
    """What extraction needs of a site: its location, the formats there, and how single `tables` differ."""

    location: Location
    timezone: Zone | None = None
    lag: Duration = timedelta(0)
    preset: Preset | None = None
    encoding: Encoding = "utf-8"
    date_order: DateOrder | None = None
    password_env: Variable | None = None
    schemas: tuple[str, ...] = ()
    retries: int = Field(default=2, ge=0, le=10)
    query_timeout: Duration = Field(default=QUERY_TIMEOUT, gt=timedelta(0), le=timedelta(days=7))
    lock_timeout: Duration = Field(default=LOCK_TIMEOUT, gt=timedelta(0), le=timedelta(days=7))
    # Columns of the visit table that only the views `current_risks` and `alerts` show.
    show_columns: tuple[str, ...] = Field(default=(), max_length=20)
    tables: dict[str, TableSource] = Field(default_factory=dict)

    @field_validator("show_columns")
    @classmethod
    def _can_be_shown(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        remedy = 'Choose another name, and give the source\'s under tables.emg_visit: columns = { bed = "Bed No" }'
        for name in names:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name):
                raise ValueError(f"{name!r} must be 1 to 30 small letters, digits or _, the first a letter. {remedy}")
            if name in TAKEN_NAMES or name in TABLES["emg_visit"].columns:
                raise ValueError(f"{name!r} is the name of one of edrisk's own columns. {remedy}")
        return tuple(dict.fromkeys(names))

    @field_validator("tables")
    @classmethod
    def _are_declared(cls, tables: dict[str, TableSource], info: ValidationInfo) -> dict[str, TableSource]:
        for name, table in tables.items():
            if name not in TABLES:
                raise ValueError(f"{name!r} is not one of the tables {', '.join(TABLES)}")
            shown = info.data.get("show_columns", table.columns) if name == "emg_visit" else ()
            if unknown := [column for column in table.columns if column not in (*TABLES[name].columns, *shown)]:
                raise ValueError(
                    f'{name} has no column {unknown[0]!r}. Write each rename as our_name = "your name", '
                    f"where our_name is one of {', '.join(TABLES[name].columns)}"
                )
        return tables

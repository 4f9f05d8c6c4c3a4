"""Where a site's tables are and how to read them."""

import re
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from edrisk.schemas.source import LAYOUTS, REPLACED_BY, RESULTS_WITH_VISITS, TABLES, TAKEN_NAMES, TIMED_BY, Table
from edrisk.settings.base import Duration, Section, Zone

DateOrder = Literal["dmy", "mdy", "ymd"]
Preset = Literal["mimic-iv-ed", "omop"]
# The settings that say where a table's rows are and how they are written.
PLACE = ("name", "file", "sheet", "select", "location", "password_env", "timezone", "encoding", "date_order")
# What `edrisk init` writes where only a person can decide.
UNDECIDED = "?"
# Oracle selects no more than 1,000 columns.
_MOST_ITEMS = 990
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


def _as_word(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


Outcome = Annotated[str, BeforeValidator(_as_word)]
Headers = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(max_length=_MOST_ITEMS)]


class TableSource(Section):
    """How one table differs from its source. What is left out is the source's.

    With `labs`, `observations` or `event`, it has that layout, and may have any name.
    """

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
    # Another section, whose rows hold this one's columns too.
    part_of: str | None = None
    labs: Headers = ()
    observations: Headers = ()
    units: dict[str, str] = Field(default_factory=dict)  # by header
    # For rows with no time of their own.
    known_at: Literal["arrival", "departure", "?"] | None = None
    specimen: str | None = None
    delay: Annotated[Duration, Field(le=timedelta(days=7))] = timedelta(0)
    event: Literal["death", "rescue"] | None = None
    event_values: tuple[Outcome, ...] = ()
    other_values: tuple[Outcome, ...] = ()
    dates_only: bool = False

    @property
    def layout(self) -> str | None:
        """Its key in LAYOUTS, or None for one of our own tables."""
        return next((layout for layout in LAYOUTS if getattr(self, layout)), None)

    def declared(self, name: str) -> Table:
        """The columns that it may have, as the section of this name."""
        if self.layout and self.known_at and not self.event:
            table = LAYOUTS[self.layout]
            return Table(name, ("visit_id",), (*table.optional, TIMED_BY[self.layout]))
        if self.layout:
            return replace(LAYOUTS[self.layout], name=name)
        return RESULTS_WITH_VISITS if name == "lab_result" else TABLES[name]

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.select == UNDECIDED:
            raise ValueError(
                f'select is still "{UNDECIDED}". In place of name or file, write a select that takes the rows of every '
                "table named beside it, or put them in one table and remove that line"
            )
        if sum(origin is not None for origin in (self.name, self.file, self.select)) > 1:
            raise ValueError("give only one of name, file and select")
        if self.password_env and not self.location:
            raise ValueError("password_env belongs beside the location that it opens")
        if self.part_of and (stated := [key for key in PLACE if getattr(self, key)]):
            raise ValueError(f"with part_of, {stated[0]} is that of {self.part_of}; remove one of them")
        return self

    @model_validator(mode="after")
    def _has_one_layout(self) -> Self:
        if sum(bool(getattr(self, layout)) for layout in LAYOUTS) > 1:
            raise ValueError("give only one of labs, observations and event. Add a section with part_of for the other")
        headers = self.labs or self.observations
        if repeated := [header for header, count in Counter(headers).items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is listed twice")
        if unknown := [header for header in self.units if header not in headers]:
            raise ValueError(f"units names {unknown[0]!r}, which is not listed in labs or observations")
        if self.known_at and (not self.layout or TIMED_BY[self.layout] in self.columns):
            raise ValueError("known_at is for labs, observations or an outcome whose columns name no time")
        if "hours_after" in self.columns and not self.known_at:
            raise ValueError('hours_after needs the time that it counts from, such as known_at = "arrival"')
        if not self.event and (self.event_values or self.other_values or self.dates_only):
            raise ValueError('event_values, other_values and dates_only need event = "death" or "rescue"')
        return self

    @model_validator(mode="after")
    def _says_what_an_event_is(self) -> Self:
        if not self.event:
            return self
        has_outcome, has_outcome_at = "outcome" in self.columns, "outcome_at" in self.columns or self.known_at
        if self.known_at == "arrival" and "hours_after" not in self.columns:
            raise ValueError('an outcome is not known at arrival; write known_at = "departure"')
        if not (has_outcome_at or "event_at" in self.columns):
            raise ValueError(
                'an event needs its time. Write columns.event_at = "NAME" for a column that is filled only when it '
                'happened, or columns.outcome_at = "NAME" for the time of every outcome, or known_at = "departure"'
            )
        if has_outcome != bool(self.event_values) or (has_outcome_at and not has_outcome):
            raise ValueError('an outcome needs both columns.outcome = "NAME" and event_values, such as ["Died"]')
        if both := {word.casefold() for word in self.event_values} & {word.casefold() for word in self.other_values}:
            raise ValueError(f"{min(both)!r} is among both event_values and other_values")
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
    # Tables that are not read, although a model was trained with them or the source has them.
    without_tables: tuple[Literal["lab_master", "lab_result", "emg_order", "emg_observation"], ...] = ()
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
            _require_fitting_name(name, table)
            if table.part_of:
                whole = tables.get(table.part_of, TableSource() if table.part_of in TABLES else None)
                if whole is None or whole.part_of or name == "emg_visit":
                    raise ValueError(f"{name}: part_of must name emg_visit, or another section with rows of its own")
            columns = table.declared(name).columns
            shown = info.data.get("show_columns", table.columns) if name == "emg_visit" else ()
            if unknown := [column for column in table.columns if column not in (*columns, *shown)]:
                raise ValueError(
                    f'{name} has no column {unknown[0]!r}. Write each rename as our_name = "your name", '
                    f"where our_name is one of {', '.join(columns)}"
                )
            if (table.specimen or table.delay) and "resulted_at" not in columns:
                raise ValueError(f"{name}: specimen and delay are for labs")
            if name in info.data.get("without_tables", ()):
                raise ValueError(f"{name} is in without_tables; remove it there, or remove its section")
        return tables


def _require_fitting_name(name: str, table: TableSource) -> None:
    if name not in TABLES and not table.layout:
        raise ValueError(
            f"{name!r} is not one of the tables {', '.join(TABLES)}. A section of another name needs labs, "
            "observations or event"
        )
    if name in TABLES and table.layout and (name == "lab_master" or table.layout != REPLACED_BY.get(name)):
        raise ValueError(f'{name} cannot have {table.layout}. Put that in a new section, with part_of = "{name}"')
    if not re.fullmatch(r"\w{1,40}", name):
        raise ValueError(f"{name!r} must be 1 to 40 letters, digits or _")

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

    TABLE is one of the source tables. A section with `labs`, `observations` or `event` may have any name, and a source
    may have many of those.
    """

    columns: dict[str, str] = Field(default_factory=dict)
    """Your names for edrisk's columns, as `{ our_name = "your name" }`. One of your columns may serve twice."""
    name: str | None = None
    """The table or view, with or without its schema. In a folder it is the file's name without its suffix."""
    file: str | None = None
    """A path within the folder, in place of `name`."""
    sheet: str | None = None
    """The sheet of a workbook, if it is not the first."""
    select: str | None = None
    """One SELECT in the server's dialect, in place of `name` or of a preset's. Over a folder it is DuckDB SQL in which
    each file is a table. Cast what you calculate with there, because most formats arrive as text.
    """
    location: Location | None = None
    """Where this table is, if it is not with the others."""
    password_env: Variable | None = None
    """The variable that holds the password for that location."""
    timezone: Zone | None = None
    """The zone of this table's times."""
    encoding: Encoding | None = None
    """The encoding of this table's file."""
    date_order: DateOrder | None = None
    """The order of this table's dates."""
    part_of: str | None = None
    """Another section, whose rows hold this one's columns too. Where sections are part of `emg_visit`, a visit's rows
    count as one visit if its own columns agree or are empty.
    """
    labs: Headers = ()
    """The headers of up to 990 columns that each hold a lab result. Case and spaces do not count, and a header that is
    missing or stands twice stops the run. Columns with different times need a section each.
    """
    observations: Headers = ()
    """The headers of columns that each hold a vital sign or finding, as for `labs`."""
    units: dict[str, str] = Field(default_factory=dict)
    """The unit of a listed column, by its header. It replaces a unit in the header's last brackets."""
    known_at: Literal["arrival", "departure", "?"] | None = None
    """When values or outcomes that have no time of their own became known. `columns.hours_after` may name a column of
    hours to add to it. If a visit has several different values for its arrival, they reach the red flags but no model,
    and a training stops where a tenth of the visits do. `edrisk init` writes `?` where you must choose.
    """
    specimen: str | None = None
    """The specimen of all the section's labs, such as `urine` or `venous`."""
    delay: Annotated[Duration, Field(le=timedelta(days=7))] = timedelta(0)
    """How long after their stated time the labs count as known. Set it if their only time is that of the draw."""
    event: Literal["death", "rescue"] | None = None
    """The kind of event that this section's columns record. Name either `columns.event_at`, which is filled only when
    it happened, or `columns.outcome` with its time, or both. A time in `event_at` is an event whatever the outcome
    says.
    """
    event_values: tuple[Outcome, ...] = ()
    """The outcomes that are an event."""
    other_values: tuple[Outcome, ...] = ()
    """The outcomes that are no event. List `""` if an empty one is none. An outcome in neither list, or an event
    without a readable time, is in doubt: the visit is scored with a warning and is not trained on. `check` and `train`
    stop if ten or more are in doubt and make a tenth of the events.
    """
    dates_only: bool = False
    """Whether this section's times at midnight are dates, as a time of death at midnight always is. A date is known
    from the day's end. A death that has only the date of the departure is placed at the departure.
    """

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
    """A folder, a zip archive or one file, relative to edrisk.toml, or a database URL without a password. One file is
    read as `emg_visit`. `airflow://ID` names an Airflow connection; on the command line, the variable
    `EDRISK_CONNECTION_ID` holds its URL.
    """
    timezone: Zone | None = None
    """The zone of the source's times, if it is not the workspace's."""
    lag: Duration = timedelta(0)
    """How far the source is behind. The default as-of is now, less the longest lag of all sites."""
    preset: Preset | None = None
    """A well-known schema, which is read by the SELECTs in `sql/presets/`."""
    encoding: Encoding = "utf-8"
    """The encoding of text files, such as `gb18030`, `cp1252` or `utf-16`. A SAS, SPSS or Stata file that names UTF-8
    keeps it.
    """
    date_order: DateOrder | None = None
    """How to read a date such as 03/04/2021. By default a date such as 25/04/2021 in the same table settles it, and
    otherwise the run stops. Two-digit years always need the setting.
    """
    password_env: Variable | None = None
    """The environment variable that holds the database's password."""
    schemas: tuple[str, ...] = ()
    """Where the tables are. PostgreSQL searches them all, in a `select` too. Other servers use the first, for tables
    that are read by name.
    """
    retries: int = Field(default=2, ge=0, le=10)
    """How often to start again after a lost connection, a timeout or a reload. The waits are 1, 2, 4… seconds."""
    query_timeout: Duration = Field(default=QUERY_TIMEOUT, gt=timedelta(0), le=timedelta(days=7))
    """How long a database may take to send a query's first or next rows, before the query is cancelled."""
    lock_timeout: Duration = Field(default=LOCK_TIMEOUT, gt=timedelta(0), le=timedelta(days=7))
    """How long to wait for a table that another session, such as a load, has locked."""
    show_columns: tuple[str, ...] = Field(default=(), max_length=20)
    """Up to 20 columns of the visit table, such as the bed, to add to `current_risks`, `alerts` and the notices as
    text. They never reach a model, a report or a log. They carry no time, so a backfill shows today's bed. A missing
    one fails `edrisk check`, and is null in a run.
    """
    without_tables: tuple[Literal["lab_master", "lab_result", "emg_order", "emg_observation"], ...] = ()
    """Tables that the site has given up. Otherwise a missing table stops the run, if it has a section or the current
    model was trained with it. A new section with `labs`, `observations` or `event` may take a table's place without
    this.
    """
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

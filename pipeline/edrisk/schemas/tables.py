"""The tables of a run's database: those that extraction stages, and those that cleaning and a night's snapshots add.

Their times are in UTC and carry no zone. `visit` and `patient` are numbers that mean something in that file only.
"""

from typing import Annotated

import pandera.polars as pa
import polars as pl

from edrisk.schemas.frames import STATUSES, TERM_KINDS, Frame, always, maybe
from edrisk.schemas.source import LAYOUTS, TABLES, sql_type

Utc = Annotated[pl.Datetime, "us", None]
# By a staged column's type in SQL.
STAGED_TYPES: dict[str, pl.DataType] = {"TIMESTAMP": pl.Datetime("us"), "DATE": pl.Date(), "VARCHAR": pl.String()}


class Rejects(Frame):
    """A row per source row that was set aside, and per faulty field of a row that stays."""

    source_table: str = always("The table.", isin=tuple(TABLES))
    row_key: str = maybe("The row's id, or its parent's.")
    column_name: str = always("The faulty column.")
    reason: str = always("What is wrong with it.")
    value: str = maybe("What it held.")


class Supplied(Frame):
    """A row per column that the source has."""

    source_table: str = always("The table.", isin=tuple(TABLES))
    column_name: str = always("The column.")


class Layouts(Frame):
    """A row per table or other layout that the source's rows came from, and time zone."""

    layout: str = always("The table's name, or the setting that declares the layout.", isin=(*TABLES, *LAYOUTS))
    timezone: str = always("The zone in which its times without an offset were read.")


class Shown(Frame):
    """A night's values of the columns that the site names in `show_columns`."""

    visit_id: str = always("The source's visit id.")
    column_name: str = always("The name in `show_columns`.")
    value: str = always("The value, as text.")


class Untimed(Frame):
    """A result, observation or order that is known at no readable time."""

    source_table: str = always("The table.", isin=tuple(TABLES))
    parent_id: str = maybe("Its test's id, or its visit's.")
    item: str = maybe("The label, or an order's `is_event`.")
    value: str = maybe("The value, or the order's text.")
    unit: str = maybe("The unit.")
    taken_at: Utc = maybe("When it was observed or ordered, if that can be read.")


class _OfAVisit(Frame):
    visit: pl.Int32 = always("The visit.")


class Visits(_OfAVisit):
    """A row per visit that had begun by the as-of."""

    patient: pl.Int32 = always("The same for the visits of one person.")
    visit_id: str = always("The source's visit id.", unique=True)
    patient_id: str = maybe("The source's patient id, unless it is a stand-in.")
    arrived_at: Utc = always("Arrival.")
    departed_at: Utc = maybe("Departure, if it was known by the as-of.")
    sex: str = maybe("F or M.", isin=("F", "M"))
    age: pl.Float32 = maybe("Years at arrival.", ge=0)
    triage_level: pl.Int8 = maybe("1 is the most urgent.", ge=1, le=5)
    triaged_at: Utc = maybe("From when the level is known.")
    complaint: str = maybe("As written.")
    diagnosis: str = maybe("As written.")
    diagnosed_at: Utc = maybe("From when the diagnosis is known.")
    abandoned_at: Utc = maybe("When a visit that nobody closed stopped counting as present.")
    left_out_at: Utc = maybe("From when a `leave_out` filter applies.")
    left_out_by: str = maybe("That filter.")
    event_at: Utc = maybe("The patient's first event since this arrival.")
    is_in_doubt: bool = always("Whether its departure or event is too doubtful to learn from.")
    unscored_because: str = maybe("Why its rows allow no risk.")


class UnplacedVisits(Frame):
    """At night, a row per visit that may be present but has no id or no usable arrival."""

    visit_id: str = always("The source's visit id, or a stand-in.")
    patient_id: str = maybe("The source's patient id.")
    unscored_because: str = always("What is missing.")
    source_row: pl.Int64 = always("Its rowid in emg_visit.")


class VisitWarnings(_OfAVisit):
    """A row per fault of a visit that may make its risk too low."""

    warning: str = always("Its words in `data_warning`.")


class Measurements(_OfAVisit):
    """A row per usable lab result or observation."""

    item: str = always("The vocabulary's key for the item.")
    taken_at: Utc = always("When it was collected or observed.")
    known_at: Utc = always("From when a snapshot may use it.")
    number: float = maybe("In the item's standard unit.")
    bound: str = maybe("< or >, where the number is only a limit.", isin=("<", ">"))
    category: str = maybe("A result in words.")
    source_table: str = always("Where it came from.", isin=("lab_result", "emg_observation"))
    replaced_at: Utc = maybe("From when a correction or withdrawal takes its place.")
    is_repeated: bool = always("Whether what replaces it says the same.")
    source_row: pl.Int64 = always("Its row in that table.")


class Items(Frame):
    """A row per label, specimen and unit in the source, with the item that it stands for."""

    source_table: str = always("The table.", isin=("lab_result", "emg_observation"))
    label: str = always("As written.")
    specimen: str = always("As written, or empty.")
    unit: str = maybe("As written.")
    item: str = always("The vocabulary's key.")
    name: str = always("What reports call it.")
    standard_unit: str = maybe("The unit of its numbers.")
    is_known: bool = always("Whether items.toml lists it.")
    n_rows: pl.Int64 = always("Rows.")
    n_set_aside: pl.Int64 = always("Of those, the ones that gave no value.")


class Orders(_OfAVisit):
    """A row per order or record known by the as-of."""

    ordered_at: Utc = always("When it was made.")
    known_at: Utc = always("From when a snapshot may use it.")
    order_type: str = maybe("In lower case.")
    clinical_record: str = maybe("As written.")
    flag: str = maybe("The source's `is_event`, as written.")
    is_event: bool = maybe("That flag, where it can be read.")


class EventRecords(_OfAVisit):
    """A row per record that mentions a rescue or death, whether or not it counts."""

    occurred_at: Utc = always("When it happened, and not before the arrival.")
    known_at: Utc = always("When it was recorded.")
    is_event: bool = always("Whether it counts.")
    is_death: bool = always("Whether its text states a death.")
    stated_at: Utc = always("Its own time, which may lie before the arrival.")
    phrase: str = always("The rule's phrase that it matched.")
    veto: str = maybe("Why it does not count.")


class Events(_OfAVisit):
    """A row per rescue or death."""

    patient: pl.Int32 = always("The person.")
    occurred_at: Utc = always("When it happened.")
    known_at: Utc = always("When it was recorded.")
    is_death: bool = always("Whether it is a death.")


class Terms(_OfAVisit):
    """A row per complaint, diagnosis or drug of a visit."""

    kind: str = always("What the term is to this visit.", isin=TERM_KINDS)
    term: str = always("The term after merging synonyms.")
    known_at: Utc = always("From when a snapshot may use it.")


class TermSpellings(Frame):
    """A row per term of a complaint or diagnosis."""

    term: str = always("The term.", unique=True)
    is_known: bool = always("Whether synonyms.csv lists it.")
    n_texts: pl.Int64 = always("The distinct texts that give it.")
    n_visits: pl.Int64 = always("The visits that have it.")


class Roster(Frame):
    """A row per visit that a night publishes."""

    visit: pl.Int32 = maybe("The visit. Null for an unplaced one.")
    visit_id: str = always("The source's visit id.", unique=True)
    patient_id: str = maybe("The source's patient id.")
    status: str = always("As published.", isin=STATUSES)
    scored_at: Utc = maybe("The moment of its snapshot, if it has one.")
    unscored_because: str = maybe("Why its rows allow no risk.")


def _source_schema(name: str) -> pa.DataFrameSchema:
    """Any cell may be null: extraction keeps faulty rows for cleaning to deal with."""
    columns = {column: pa.Column(STAGED_TYPES[sql_type(column)], nullable=True) for column in TABLES[name].columns}
    return pa.DataFrameSchema(columns, strict=True, name=name)


def _by_name(**frames: type[Frame]) -> dict[str, pa.DataFrameSchema]:
    return {name: frame.to_schema() for name, frame in frames.items()}


SOURCE_TABLES = {name: _source_schema(name) for name in TABLES}
SOURCE_TABLES |= _by_name(rejects=Rejects, supplied=Supplied, layouts=Layouts, untimed=Untimed, shown=Shown)
CLEAN_TABLES = _by_name(
    visits=Visits,
    unplaced_visits=UnplacedVisits,
    visit_warnings=VisitWarnings,
    measurements=Measurements,
    items=Items,
    orders=Orders,
    event_records=EventRecords,
    events=Events,
    terms=Terms,
    term_spellings=TermSpellings,
)
NIGHT_TABLES = _by_name(roster=Roster)

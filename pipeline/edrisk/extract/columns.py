"""Finds our columns among a source's, and says what to write where one is missing."""

from collections.abc import Mapping, Sequence

from edrisk.core.errors import EdriskError
from edrisk.extract.files import name_key
from edrisk.extract.origin import Origin
from edrisk.extract.protocol import Column
from edrisk.schemas.source import KNOWN_FROM, TABLES, Table

SEARCH_DATE = "search_date"


def named(ours: str, found: Sequence[Column], renames: Mapping[str, str]) -> list[Column]:
    """The columns that may be ours: those of the site's name for it, or else of our own."""
    theirs = renames.get(ours, ours)
    matches = [column for column in found if name_key(column.name) == name_key(theirs)]
    return [column for column in matches if ours in renames and column.name == theirs] or matches


def match_columns(table: Table, origin: Origin, renames: Mapping[str, str]) -> dict[str, Column]:
    """The source's column for each of ours that it has. Raises EdriskError if one is missing or stands twice."""
    remedy = f"under [{origin.section}.tables.{table.name}]"
    columns = {}
    # Where rows serve several sections, their search_date is that of the first.
    for ours in (*table.columns, *([SEARCH_DATE] if table.name == origin.name else [])):
        matches = named(ours, origin.columns, renames)
        if len(matches) > 1:
            theirs = renames.get(ours, ours)
            raise EdriskError(f"{table.name} has several columns named {theirs}. Remove or rename all but one.")
        if matches:
            columns[ours] = matches[0]
    missing = [f"{theirs} (for {ours})" for ours, theirs in renames.items() if ours not in columns]
    unnamed = [ours for ours in table.required if ours not in columns and ours not in renames]
    missing += unnamed
    if table.name == "emg_visit" and not {"age", "birth_date"} & {*columns, *renames}:
        missing.append("age or birth_date")
    if missing:
        times = [
            f' {ours} = "your name" must say {KNOWN_FROM[ours]}. It is never assumed.'
            for ours in unnamed
            if ours in KNOWN_FROM
        ]
        if times and table.name not in TABLES:
            times.append(' If there is no such column, say under that section: known_at = "arrival" or "departure".')
        # The names that were found are not listed: in a file without a header they are a patient's row.
        raise EdriskError(
            f"{table.name} has no column {', '.join(missing)}. Add what is missing, or give the site's own names "
            f'{remedy}: columns = {{ our_name = "your name" }}.{"".join(times)}'
        )
    if "diagnosis" in columns and "diagnosed_at" not in columns:
        departure = columns["departed_at"].name
        raise EdriskError(
            "emg_visit has diagnosis but no column diagnosed_at, so it is not known when a diagnosis may be used. "
            f'If diagnoses are written at departure, say so {remedy}: columns = {{ diagnosed_at = "{departure}" }}.'
        )
    return columns

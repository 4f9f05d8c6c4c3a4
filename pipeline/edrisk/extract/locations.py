"""Opens the folders and databases that a source's settings name, and finds each table in them."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from edrisk.core.errors import EdriskError
from edrisk.core.resources import SQL
from edrisk.extract.columns import named
from edrisk.extract.event_columns import EventColumns
from edrisk.extract.feed import Feed
from edrisk.extract.folder import Folder
from edrisk.extract.origin import Origin
from edrisk.extract.protocol import MissingTable, Store
from edrisk.extract.repeated_rows import RepeatedRows
from edrisk.extract.results import ResultsWithVisits
from edrisk.extract.sections import completed_sections, local_path, place_of, require_decided
from edrisk.extract.wide import WideLabs, WideObservations
from edrisk.schemas.source import REPLACED_BY, TABLES, Table
from edrisk.settings.connections import resolve
from edrisk.settings.source import Source, TableSource, is_url

_FEEDS = {"labs": WideLabs, "observations": WideObservations, "event": EventColumns}
_OF_RESULTS = set(TABLES["lab_result"].columns)
_PRESET_SCHEMAS = {"mimic-iv-ed": ("mimiciv_ed", "mimiciv_hosp")}


def _open_store(source: Source, table: TableSource, scratch: Path, *, base: Path, timezone: str, section: str) -> Store:
    location = table.location or source.location
    if not is_url(location):
        return Folder(local_path(location, base), scratch, timezone=timezone, section=section)
    # SQLAlchemy takes a while to import, and a folder does not need it.
    from edrisk.extract.databases.urls import open_database
    from edrisk.extract.databases.waiting import Timeouts

    schemas = source.schemas if location == source.location else ()
    url = resolve(location)
    if source.preset and url.startswith("postgres"):
        schemas = schemas or _PRESET_SCHEMAS.get(source.preset, ())
    elif source.preset and location == source.location:
        raise EdriskError(
            f"preset under [{section}] is written for folders and PostgreSQL. Remove it, and give each table a select "
            f"adapted from those in {SQL / 'presets' / source.preset}."
        )
    timeouts = Timeouts(source.query_timeout, source.lock_timeout)
    return open_database(
        url, table.password_env, base=base, schemas=schemas, timezone=timezone, section=section, timeouts=timeouts
    )


def open_feeds(
    source: Source, stack: ExitStack, scratch: Path, *, site: str, base: Path, timezone: str, had: Collection[str] = ()
) -> dict[str, Feed]:
    """A feed for each section, by name. A table is left out if it is not found, not configured and not in `had`.

    Tables with the same location and time zone share one connection, and so one transaction. `stack` closes them.
    """
    section = f"sources.{site}"
    require_decided(source, section)
    sections = completed_sections(source, base)
    places = {name: place_of(settings) for name, settings in sections.items()}
    stores: dict[object, Store] = {}
    origins: dict[object, Origin] = {}
    absent: dict[str, MissingTable] = {}
    for name, settings in sections.items():
        if places[name] in origins:
            continue
        zone = settings.timezone or timezone
        location = (settings.location, zone)
        if location not in stores:
            store = _open_store(source, settings, scratch, base=base, timezone=zone, section=section)
            stores[location] = stack.enter_context(closing(store))
        sharers = {other: sections[other] for other in sections if places[other] == places[name]}
        headers = Table(name, tuple(header for sharer in sharers.items() for header in _headers(*sharer)))
        try:
            origins[places[name]] = Origin(headers, stores[location], settings, timezone=zone, section=section)
        except MissingTable as fault:
            if name == "emg_visit" or name in source.tables or source.preset:
                raise
            absent[name] = fault
    found = {name: origins[place] for name, place in places.items() if name not in absent}
    _require_former_tables(had, {sections[name].layout or name for name in found}, source, absent, section)
    return _feeds(found, sections, source, absent)


def _headers(name: str, settings: TableSource) -> list[str]:
    renames = {ours: ours for ours in settings.declared(name).columns} | settings.columns
    return [*renames.values(), *settings.labs, *settings.observations]


def _require_former_tables(
    had: Collection[str], has: Collection[str], source: Source, absent: Mapping[str, MissingTable], section: str
) -> None:
    """A table may go only if the settings say so, or have gained a layout that takes its place."""
    for name, layout in REPLACED_BY.items():
        if name in had and name not in (*has, *source.without_tables) and (layout not in has or layout in had):
            raise MissingTable(
                f"{absent.get(name, f'The source has no table {name}.')} The model was trained with it. "
                f'If the site has given it up, write without_tables = ["{name}"] under [{section}].'
            )


def _feeds(
    origins: Mapping[str, Origin],
    sections: Mapping[str, TableSource],
    source: Source,
    absent: Mapping[str, MissingTable],
) -> dict[str, Feed]:
    has_tests = "lab_master" in origins
    if has_tests and ("lab_result" not in origins or sections["lab_result"].layout):
        raise MissingTable(
            f"{absent.get('lab_result', 'The source has no table lab_result with a row per result.')} "
            'lab_master is nothing without it. To read neither, write without_tables = ["lab_master"].'
        )
    feeds: dict[str, Feed] = {}
    for name, origin in origins.items():
        settings = sections[name]
        if settings.layout:
            feeds[name] = _FEEDS[settings.layout](settings.declared(name), origin, settings)
        elif name == "emg_visit":
            is_repeated = sum(other is origin for other in origins.values()) > 1
            feeds[name] = (RepeatedRows if is_repeated else Feed)(TABLES[name], origin, settings, source.show_columns)
        elif name == "lab_result" and not has_tests:
            if "visit_id" not in settings.columns and not named("visit_id", origin.columns, {}):
                raise MissingTable(
                    f"{absent.get('lab_master', 'The source has no table lab_master.')} Without it, lab_result needs "
                    "a column visit_id."
                )
            feeds[name] = ResultsWithVisits(settings.declared(name), origin, settings)
        elif name == "lab_result" and (settings.specimen or settings.delay or {*settings.columns} - _OF_RESULTS):
            raise EdriskError(
                f"[{origin.section}.tables.lab_result] says what lab_master says: the visit, the collection or the "
                'specimen. Remove that, or write without_tables = ["lab_master"].'
            )
        else:
            feeds[name] = Feed(TABLES[name], origin, settings)
    return feeds

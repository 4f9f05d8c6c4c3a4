"""Opens the folders and databases that a source's settings name, and finds each table in them."""

from contextlib import ExitStack, closing
from pathlib import Path

from edrisk.core.errors import EdriskError
from edrisk.core.resources import SQL, read_sql
from edrisk.extract.feed import Feed
from edrisk.extract.folder import Folder
from edrisk.extract.protocol import MissingTable, Store
from edrisk.schemas.source import TABLES
from edrisk.settings.connections import resolve
from edrisk.settings.source import Source, TableSource, is_url

_PRESET_SCHEMAS = {"mimic-iv-ed": ("mimiciv_ed", "mimiciv_hosp")}


def _table_settings(source: Source, table: str) -> TableSource:
    own = source.tables.get(table, TableSource())
    inherited = {"encoding": own.encoding or source.encoding, "date_order": own.date_order or source.date_order}
    if source.preset and not (own.select or own.name or own.file):
        inherited["select"] = read_sql(f"presets/{source.preset}/{table}")
    if not own.location:
        inherited |= {"location": source.location, "password_env": source.password_env}
    return own.model_copy(update=inherited)


def _open_store(source: Source, table: TableSource, scratch: Path, *, base: Path, timezone: str, section: str) -> Store:
    location = table.location or source.location
    if not is_url(location):
        return Folder((base / Path(location).expanduser()).absolute(), scratch, timezone=timezone, section=section)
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
    source: Source, stack: ExitStack, scratch: Path, *, site: str, base: Path, timezone: str
) -> dict[str, Feed]:
    """A feed for each source table, by name. An optional table that is neither found nor configured is left out.

    Tables with the same location and time zone share one connection, and so one transaction. `stack` closes them.
    """
    section = f"sources.{site}"
    stores: dict[object, Store] = {}
    feeds = {}
    for name, table in TABLES.items():
        settings = _table_settings(source, name)
        zone = settings.timezone or timezone
        location = (settings.location, zone)
        if location not in stores:
            store = _open_store(source, settings, scratch, base=base, timezone=zone, section=section)
            stores[location] = stack.enter_context(closing(store))
        shown = source.show_columns if name == "emg_visit" else ()
        try:
            feeds[name] = Feed(table, stores[location], settings, timezone=zone, section=section, shown=shown)
        except MissingTable:
            if not table.is_optional or name in source.tables or source.preset:
                raise
    return feeds

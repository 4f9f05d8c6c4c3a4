"""Opens the folders and databases that a source's settings name, and finds each table in them."""

from contextlib import ExitStack, closing
from pathlib import Path

from edrisk.extract.feed import Feed
from edrisk.extract.folder import Folder
from edrisk.extract.store import MissingTable, Store
from edrisk.extract.tables import TABLES
from edrisk.resources import read_sql
from edrisk.settings.source import Source, TableSource


def _table_settings(source: Source, table: str) -> TableSource:
    own = source.tables.get(table, TableSource())
    inherited = {"encoding": own.encoding or source.encoding, "date_order": own.date_order or source.date_order}
    if source.preset and not (own.select or own.name or own.file):
        inherited["select"] = read_sql(f"presets/{source.preset}/{table}")
    if not own.location:
        inherited |= {"location": source.location, "password_env": source.password_env}
    return own.model_copy(update=inherited)


def open_feeds(
    source: Source, stack: ExitStack, scratch: Path, *, site: str, base: Path, timezone: str
) -> dict[str, Feed]:
    """Tables in the same location share one connection, and so one transaction. `stack` closes them."""
    section = f"sources.{site}"
    stores: dict[str, Store] = {}
    feeds = {}
    for name, table in TABLES.items():
        settings = _table_settings(source, name)
        location = settings.location or source.location
        if location not in stores:
            store = Folder(base / Path(location).expanduser(), scratch, timezone=timezone, section=section)
            stores[location] = stack.enter_context(closing(store))
        try:
            zone = settings.timezone or timezone
            feeds[name] = Feed(table, stores[location], settings, timezone=zone, section=section)
        except MissingTable:
            if not table.is_optional or name in source.tables or source.preset:
                raise
    return feeds

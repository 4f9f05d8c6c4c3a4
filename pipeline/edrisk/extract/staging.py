"""Copies a source's rows into a DuckDB file, whole or not at all."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from edrisk.engine import connect
from edrisk.errors import SourceUnavailable
from edrisk.extract.feed import Feed
from edrisk.extract.locations import open_feeds
from edrisk.extract.rejects import Sieve
from edrisk.extract.scope import Scope
from edrisk.extract.tables import TABLES, sql_type
from edrisk.extract.window import read_window
from edrisk.progress import track
from edrisk.resources import read_sql
from edrisk.settings.source import Source

log = logging.getLogger(__name__)
# On a quiet night, a few mistyped times can be most of a column.
_TOLERATED_IN_A_NIGHT = 9


def stage_source(source: Source, scope: Scope, target: Path, *, site: str, base: Path, timezone: str) -> dict[str, int]:
    """Create `target` with the source's tables, `rejects` and `supplied`. Returns the rows in each source table."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(source.retries):
        try:
            return _stage(source, scope, target, site, base, timezone)
        except SourceUnavailable as fault:
            # A new connection sees a new state of the database, so every table is read again.
            log.warning("%s Trying again in %d s.", fault, 2**attempt)
            time.sleep(2**attempt)
    return _stage(source, scope, target, site, base, timezone)


def _stage(source: Source, scope: Scope, target: Path, site: str, base: Path, timezone: str) -> dict[str, int]:
    with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft = Path(scratch) / "draft.duckdb"
        with ExitStack() as stack, connect(draft) as staged:
            feeds = open_feeds(source, stack, Path(scratch), site=site, base=base, timezone=timezone)
            night = read_window(feeds, scope.window, scope.as_of) if scope.window else None
            # Left alone, DuckDB keeps in memory all that it writes.
            staged.execute("SET memory_limit = '512MB'; SET threads = least(2, current_setting('threads'))")
            # In one transaction, rows go straight to the file and not through its log first.
            staged.begin()
            staged.execute(read_sql("extract/create_records"))
            for name, table in track(TABLES.items(), f"Reading {site}"):
                staged.execute(f"CREATE TABLE {name} ({', '.join(f'{c} {sql_type(c)}' for c in table.columns)})")
                if name in feeds and night:
                    _copy(staged, feeds[name], [night[name]], _TOLERATED_IN_A_NIGHT)
                elif name in feeds:
                    _copy(staged, feeds[name], feeds[name].everything(), 0)
            if staged.execute("FROM rejects LIMIT 1").fetchall():
                staged.execute(read_sql("extract/follow_rejected_parents"))
            counts = {name: len(staged.table(name)) for name in TABLES}
            staged.execute("COMMIT; CHECKPOINT")
        draft.replace(target)
    return counts


def _copy(staged: duckdb.DuckDBPyConnection, feed: Feed, batches: Iterable[pl.DataFrame], tolerated: int) -> None:
    name, sieve = feed.table.name, Sieve(feed)
    staged.execute("INSERT INTO supplied SELECT ?, unnest(?)", [name, feed.supplied])

    def store(batch: pl.DataFrame) -> None:
        rows, rejects = sieve.split(batch)
        staged.from_arrow(rows.to_arrow()).insert_into(name)
        for entries in rejects:
            staged.from_arrow(entries.to_arrow()).insert_into("rejects")

    # One batch is stored while the next is fetched, and never more, which bounds the memory.
    with ThreadPoolExecutor(1) as writer:
        storing = writer.submit(lambda: None)
        for batch in batches:
            storing.result()
            storing = writer.submit(store, batch)
        storing.result()
    sieve.check(tolerated)

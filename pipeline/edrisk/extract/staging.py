"""Copies a source's rows into a DuckDB database, whole or not at all."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from edrisk.core.errors import SourceUnavailable
from edrisk.core.progress import track
from edrisk.core.resources import read_sql
from edrisk.extract.feed import Feed
from edrisk.extract.locations import open_feeds
from edrisk.extract.rejects import Sieve
from edrisk.extract.scope import Scope
from edrisk.extract.shown import shown_values
from edrisk.extract.window import read_window
from edrisk.runtime import local_disk
from edrisk.runtime.engine import connect, connect_again
from edrisk.schemas.source import TABLES, sql_type
from edrisk.settings.source import Source

log = logging.getLogger(__name__)
# On a quiet night, a few mistyped times can be most of a column.
_TOLERATED_IN_A_NIGHT = 9
_MOST_WAITING = 3


def stage_source(
    source: Source,
    scope: Scope,
    target: Path,
    *,
    site: str,
    base: Path,
    timezone: str,
    into: duckdb.DuckDBPyConnection | None = None,
) -> dict[str, int]:
    """Create `target` with the source's tables, `rejects`, `untimed` and `supplied`. Returns each table's rows.

    With `into`, the tables go into that empty database instead, and only scratch files lie beside `target`.
    """

    def stage() -> dict[str, int]:
        with local_disk.scratch_folder(target.parent, prefix=f".{target.name}.") as scratch:
            draft = scratch / "draft.duckdb"
            with ExitStack() as stack, connect_again(into) if into else _open_draft(draft) as staged:
                feeds = open_feeds(source, stack, Path(scratch), site=site, base=base, timezone=timezone)
                counts = _copy(feeds, scope, staged, site)
                if not into:
                    staged.execute("CHECKPOINT")
            if not into:
                local_disk.put(draft, target)
        return counts

    target.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(source.retries):
        try:
            return stage()
        except SourceUnavailable as fault:
            # A new connection sees a new state of the database, so every table is read again.
            log.warning("%s Trying again in %d s.", fault, 2**attempt)
            time.sleep(2**attempt)
    return stage()


def _open_draft(path: Path) -> duckdb.DuckDBPyConnection:
    staged = connect(path)
    # Left alone, DuckDB keeps in memory all that it writes.
    staged.execute("SET memory_limit = '512MB'; SET threads = least(2, current_setting('threads'))")
    return staged


def _copy(feeds: Mapping[str, Feed], scope: Scope, staged: duckdb.DuckDBPyConnection, site: str) -> dict[str, int]:
    night = read_window(feeds, scope.window, scope.as_of) if scope.window else None
    # In one transaction, rows go straight to the file and not through its log first.
    staged.begin()
    staged.execute(read_sql("extract/create_records"))
    for name, table in TABLES.items():
        staged.execute(f"CREATE TABLE {name} ({', '.join(f'{c} {sql_type(c)}' for c in table.columns)})")
    _overlap(_writes(staged, track(feeds.values(), f"Reading {site}"), night))
    counts = {name: len(staged.table(name)) for name in TABLES}
    staged.commit()
    return counts


def _writes(
    staged: duckdb.DuckDBPyConnection, feeds: Iterable[Feed], night: Mapping[str, pl.DataFrame] | None
) -> Iterator[Callable[[], object]]:
    """Fetches the rows, and yields the steps that store them."""

    def store(sieve: Sieve, batch: pl.DataFrame) -> None:
        for table, rows in sieve.split(batch):
            staged.from_arrow(rows.to_arrow()).insert_into(table)

    for feed in feeds:
        name, sieve = feed.table.name, Sieve(feed)
        if night and name == "emg_visit" and len(shown := shown_values(feed, night[name]["visit_id"])):
            yield lambda: staged.from_arrow(shown.to_arrow()).insert_into("shown")
        for batch in [night[name]] if night else feed.everything():
            yield partial(store, sieve, batch)
        yield partial(staged.execute, "INSERT INTO supplied SELECT ?, unnest(?)", [name, feed.supplied])
        yield partial(sieve.check, _TOLERATED_IN_A_NIGHT if night else 0)


def _overlap(steps: Iterable[Callable[[], object]]) -> None:
    """Steps are taken in order while the next are being made. Only a few may wait, which bounds the memory."""
    waiting: deque[Future[object]] = deque()
    with ThreadPoolExecutor(1) as writer:
        for step in steps:
            waiting.append(writer.submit(step))
            if len(waiting) > _MOST_WAITING:
                waiting.popleft().result()
        for last in waiting:
            last.result()

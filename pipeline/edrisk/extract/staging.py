"""Copies a source's rows into a DuckDB database, whole or not at all."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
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
from edrisk.extract.results import ResultsWithVisits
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
_IMPLIED_TESTS = "implied_tests"


def stage_source(
    source: Source,
    scope: Scope,
    target: Path,
    *,
    site: str,
    base: Path,
    timezone: str,
    had: Collection[str] = (),
    into: duckdb.DuckDBPyConnection | None = None,
) -> dict[str, int]:
    """Create `target` with the source's tables and the records of their reading. Returns each table's rows.

    `had` are the `layouts` of an earlier reading: the loss of one of its tables raises MissingTable.
    With `into`, the tables go into that empty database instead, and only scratch files lie beside `target`.
    """

    def stage() -> dict[str, int]:
        with local_disk.scratch_folder(target.parent, prefix=f".{target.name}.") as scratch:
            draft = scratch / "draft.duckdb"
            with ExitStack() as stack, connect_again(into) if into else _open_draft(draft) as staged:
                feeds = open_feeds(source, stack, Path(scratch), site=site, base=base, timezone=timezone, had=had)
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
    # Results that carry their visit repeat their test, from batch to batch and from section to section.
    staged.execute(f"CREATE TEMP TABLE {_IMPLIED_TESTS} AS FROM lab_master")
    _overlap(_writes(staged, feeds, night, site))
    staged.execute(
        f"""INSERT INTO lab_master SELECT * FROM {_IMPLIED_TESTS} GROUP BY ALL ORDER BY min(rowid);
        DROP TABLE {_IMPLIED_TESTS}"""
    )
    counts = {name: len(staged.table(name)) for name in TABLES}
    staged.commit()
    return counts


def _writes(
    staged: duckdb.DuckDBPyConnection, feeds: Mapping[str, Feed], night: Mapping[str, pl.DataFrame] | None, site: str
) -> Iterator[Callable[[], object]]:
    """Fetches the rows, and yields the steps that store them."""

    def store(sieves: Iterable[Sieve], batch: pl.DataFrame, has_implied_tests: bool) -> None:
        for table, rows in (part for sieve in sieves for part in sieve.split(batch)):
            target = _IMPLIED_TESTS if has_implied_tests and table == "lab_master" else table
            staged.from_arrow(rows.to_arrow()).insert_into(target)

    supplied: dict[str, set[str]] = defaultdict(set)
    layouts = []
    times = pl.DataFrame(schema=feeds["emg_visit"].schema).select("visit_id", "arrived_at", "departed_at")
    has_borrowers = any(feed.known_at for feed in feeds.values())
    for name, feed in track(feeds.items(), f"Reading {site}"):
        sieves = [Sieve(feed, table) for table in feed.targets]
        if night and name == "emg_visit" and len(shown := shown_values(feed, night[name]["visit_id"])):
            yield lambda: staged.from_arrow(shown.to_arrow()).insert_into("shown")
        if feed.known_at:
            feed.take_times_from(times)
        for batch in [night[name]] if night else feed.everything():
            if has_borrowers and name == "emg_visit":
                times = times.vstack(batch.select(times.columns))
            yield partial(store, sieves, batch, isinstance(feed, ResultsWithVisits))
        for table, sieve in zip(feed.targets, sieves, strict=True):
            supplied[table.name].update(feed.supplied)
            yield partial(sieve.check, _TOLERATED_IN_A_NIGHT if night else 0)
        layouts.append((feed.layout, feed.timezone))
    pairs = [(name, column) for name, table in TABLES.items() for column in table.columns if column in supplied[name]]
    for record, rows in (("supplied", pairs), ("layouts", dict.fromkeys(layouts))):
        columns = list(map(list, zip(*rows, strict=True)))
        yield partial(staged.execute, f"INSERT INTO {record} SELECT unnest(?), unnest(?)", columns)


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

"""Reads a whole warehouse from PostgreSQL and MariaDB, against pandas.read_sql.

edrisk types the rows and stores them in its DuckDB file; pandas only reads them into memory. Each works in a process
of its own, for the sake of the peak memory, and is timed after its imports.
"""

import json
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.harness import Bench, Finding, process, timed

UNTIL = datetime(2026, 3, 1, 2, tzinfo=UTC)
TABLES = ("emg_visit", "lab_master", "lab_result", "emg_order", "emg_observation")
COPIES = 5
DRIVERS = {"PostgreSQL": "psycopg", "MariaDB": "PyMySQL"}


class Reading(NamedTuple):
    seconds: float
    peak_gb: float
    rows: int


def with_edrisk(url: str, scratch: Path, copies: int) -> Callable[[], int]:
    from edrisk.extract.databases import mysql, postgresql, urls  # noqa: F401
    from edrisk.extract.scope import Scope
    from edrisk.extract.staging import stage_source
    from edrisk.settings.source import Source

    select = f"SELECT r.* FROM lab_result r, ({' UNION ALL '.join(['SELECT 1'] * copies)}) copies"
    source = Source(location=url, tables={"lab_result": {"select": select}} if copies > 1 else {})
    target = scratch / "extracted.duckdb"
    return lambda: sum(stage_source(source, Scope(UNTIL), target, site="main", base=scratch, timezone="UTC").values())


def with_pandas(url: str, scratch: Path, copies: int) -> Callable[[], int]:
    import pandas as pd

    from tests.servers import engine_for

    engine = engine_for(url)
    return lambda: sum(map(len, [pd.read_sql(f"SELECT * FROM {table}", engine) for table in TABLES]))


def read(bench: Bench, contestant: str, url: str, copies: int = 1) -> Reading:
    usage = process(
        sys.executable, "-m", __name__, contestant, url, bench.scratch, copies, trials=bench.size(bench.trials, 1)
    )
    seconds, rows = json.loads(usage.output.splitlines()[-1])
    return Reading(seconds, usage.peak_gb, rows)


def measure(bench: Bench) -> Iterator[Finding]:
    from edrisk.synthetic import warehouse
    from tests import servers

    folder = bench.scratch / "extraction"
    warehouse.write(warehouse.generate(bench.size(19_044, 100), until=UNTIL.replace(tzinfo=None)), folder)
    for name, running in {"PostgreSQL": servers.running_postgres, "MariaDB": servers.running_mariadb}.items():
        try:
            with running() as server:
                servers.load_folder(folder, url := servers.new_database(server))
                yield from compare(bench, name, url)
        except servers.Unavailable as reason:
            print(f"{name} is left out: {reason}", file=sys.stderr)


def compare(bench: Bench, name: str, url: str) -> Iterator[Finding]:
    theirs, ours, larger = read(bench, "pandas", url), read(bench, "edrisk", url), read(bench, "edrisk", url, COPIES)
    yield Finding(
        f"Extraction from {name}, {ours.rows:,} rows",
        theirs.seconds / ours.seconds,
        "× as fast",
        target=3,
        seconds={"edrisk": ours.seconds, f"pandas.read_sql with {DRIVERS[name]}": theirs.seconds},
        quality={"edrisk's peak GB": ours.peak_gb, "pandas' peak GB": theirs.peak_gb},
        is_quality_kept=ours.rows == theirs.rows,
    )
    yield Finding(f"Peak memory for {larger.rows:,} rows", larger.peak_gb, "GB", seconds={"edrisk": larger.seconds})


if __name__ == "__main__":
    contestant, location, scratch, copies = sys.argv[1:]
    prepare = {"edrisk": with_edrisk, "pandas": with_pandas}[contestant]
    print(json.dumps(timed(prepare(location, Path(scratch), int(copies)))))

"""Times whole processes: a busy night, longer histories, a backfill and the other commands."""

import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import polars as pl

from benchmarks.speed import views
from benchmarks.speed.harness import EDRISK, Bench, Finding, process, timed
from benchmarks.speed.sites import DAY, LAST_NIGHT, copy_of, last_days, trained_site, write_history
from edrisk.core.errors import GateStop
from edrisk.runner.refresh import refresh
from edrisk.workspace.folder import Workspace
from tests import servers, stored_runs

LIBRARIES = (
    "import duckdb, filelock, great_expectations, jinja2, lightgbm, pandera.polars, polars, pyarrow, pydantic, "
    "rapidfuzz, rich.progress, scipy.special, sklearn.linear_model, typer, xgboost"
)
# What `edrisk` does first, to the garbage collector above all.
TUNED = "from edrisk.runtime.process import tune_process; tune_process(); "


def measure(bench: Bench) -> Iterator[Finding]:
    (visits, days), nights = bench.size((19_044, 1_379), (1_500, 100)), bench.size(365, 2)
    usual = trained_site(bench, visits, days, nights)
    # With those still there from the days before, 660 arrivals a day make a night of 1,000 visits.
    busy = usual if bench.is_tiny else trained_site(bench, 17 * 660, 17, 2)
    scored = copy_of(busy, "scored")
    yield from busy_night(bench, scored)
    yield from commands(bench, scored)
    yield from longer_sources(bench, usual, days)
    yield older_workspace(bench, usual)
    yield backfill(bench, usual, nights)


def run(site: Workspace, as_of: datetime = LAST_NIGHT, trials: int = 1) -> float:
    return process(EDRISK, "run", "-w", site.root, "--as-of", as_of.isoformat(), trials=trials).seconds


def risks(site: Workspace, as_of: datetime = LAST_NIGHT) -> pl.DataFrame:
    return pl.read_parquet(site.published("main")[as_of]).drop("run_id", "run_kind")


def busy_night(bench: Bench, site: Workspace) -> Iterator[Finding]:
    trials = bench.size(3, 1)
    imports = process(sys.executable, "-c", TUNED + LIBRARIES, trials=trials).seconds
    seconds = {"edrisk run": run(site, trials=trials), "imports": imports}
    work = f"edrisk run on {len(risks(site)):,} visits, against its imports under the same collector settings"
    yield Finding(work, seconds["edrisk run"] / imports, "× the time", 1.8, seconds)


def commands(bench: Bench, site: Workspace) -> Iterator[Finding]:
    yield Finding("edrisk --help", process(EDRISK, "--help", trials=5).seconds, "s", 0.3)
    as_of = ("--as-of", LAST_NIGHT.isoformat())
    arguments = {
        "explain": (risks(site)["visit_id"][0],),
        "sql": ("FROM current_risks LIMIT 10",),
        "models": (),
        "monitor": ("--as-of", (LAST_NIGHT + 7 * DAY).isoformat()),
        "check": as_of,
    }
    for name in bench.size(list(arguments), ["explain"]):
        yield Finding(f"edrisk {name}", process(EDRISK, name, "-w", site.root, *arguments[name]).seconds, "s")


def against_itself(bench: Bench, work: str, short: Workspace, long: Workspace) -> Finding:
    seconds = {"short": run(short, trials=bench.size(2, 1)), "long": run(long, trials=bench.size(2, 1))}
    is_same = risks(short).equals(risks(long))
    quality = {"visits": len(risks(long)), "same risks": is_same}
    return Finding(work, seconds["long"] / seconds["short"], "× the time", 1.2, seconds, quality, is_same)


def longer_sources(bench: Bench, site: Workspace, days: int) -> Iterator[Finding]:
    def histories(name: str, days: int, is_hashed: bool = False) -> list[Any]:
        tables = last_days(site, days)
        return [write_history(tables, bench.scratch / f"{name} {n}", n, days, is_hashed) for n in (1, 10)]

    def compare(name: str, locations: list[Any]) -> Finding:
        copies = (copy_of(site, f"reading {name} {n}", location) for n, location in enumerate(locations))
        return against_itself(bench, f"edrisk run with 10× the history, from {name}", *copies)

    for name in bench.size(("Parquet", "Parquet with hashed ids"), ()):
        yield compare(name, histories(name, days, is_hashed="hashed" in name))
    try:
        with servers.running_postgres() as server:
            urls = []
            # A year and ten years, since loading the whole history ten times would take minutes.
            for folder in histories("to load", bench.size(365, 6), is_hashed=True):
                urls.append(servers.new_database(server))
                servers.load_folder(folder, urls[-1])
                servers.execute(urls[-1], "VACUUM ANALYZE")
            yield compare("PostgreSQL", urls)
    except servers.Unavailable as reason:
        print(f"PostgreSQL is left out: {reason}", file=sys.stderr)


def older_workspace(bench: Bench, site: Workspace) -> Finding:
    new, old, nights = copy_of(site, "new"), copy_of(site, "old"), bench.size(views.N_NIGHTS, 3)
    last = views.N_NIGHTS + (LAST_NIGHT - stored_runs.day(0)).days
    for number in range(last - nights, last):
        views.add_night(old, "main", number)
    refresh(old)
    return against_itself(bench, f"edrisk run after {nights:,} earlier nights, against none", new, old)


def backfill(bench: Bench, site: Workspace, count: int) -> Finding:
    """The separate runs are the first few, multiplied out."""
    nights = [LAST_NIGHT - back * DAY for back in reversed(range(count))]
    filled, apart, sample = copy_of(site, "filled"), copy_of(site, "apart"), nights[: bench.size(7, 1)]
    command = [EDRISK, "backfill", "-w", filled.root, "--from", f"{nights[0]:%F}", "--to", f"{nights[-1]:%F}"]
    filling, ended = timed(lambda: subprocess.run(command, capture_output=True, text=True))
    # A night that a gate stops shows in the number published.
    if ended.returncode not in (0, GateStop.exit_code):
        raise RuntimeError(f"The backfill failed:\n{ended.stderr[-4000:]}")
    seconds = {
        "backfill": filling,
        "separate runs": sum(run(apart, as_of) for as_of in sample) / len(sample) * count,
    }
    is_same = all(risks(apart, as_of).equals(risks(filled, as_of)) for as_of in sample)
    quality = {"nights published": len(filled.published("main")), "separate runs timed": len(sample)}
    ratio = seconds["separate runs"] / seconds["backfill"]
    return Finding(
        f"Backfill of {count} nights, against {len(sample)} separate runs multiplied out",
        ratio,
        "× as fast",
        20,
        seconds,
        quality,
        is_same,
    )

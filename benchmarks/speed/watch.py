"""A week of ticks in one process, with 200 patients present and five years' rows in the source, and a year of them.

The year is fabricated: one day of those real ticks is copied to every earlier date, under other ids.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.speed.harness import EDRISK, Bench, Finding, timed
from benchmarks.speed.nights import run
from benchmarks.speed.sites import DAY, LAST_NIGHT, copy_of, last_days, trained_site, write_history
from edrisk.analysts.query import query
from edrisk.runtime import engine
from edrisk.workspace.folder import Workspace

EVERY = timedelta(minutes=5)
# So many arrivals a day keep about 200 synthetic patients present.
ARRIVALS, DAYS = 360, 32
QUERIES = (
    "FROM current_risks",
    "FROM site_status",
    "FROM alerts WHERE is_open",
    "FROM visit_history WHERE site = 'main' AND visit_id = '{visit}'",
    "FROM daily_summary",
    "FROM daily_summary WHERE score_date >= DATE '2026-02-01'",
    "SELECT risk_band, avg(risk) FROM risk_scores WHERE score_date >= DATE '2026-02-01' GROUP BY 1",
    "SELECT model, avg(risk) FROM model_scores GROUP BY 1",
    "FROM runs",
)
# It reads every score of the year, so it is shown without a target.
FULL_SCAN = "SELECT risk_band, avg(risk) FROM risk_scores GROUP BY 1"


def measure(bench: Bench) -> Iterator[Finding]:
    # With fewer patients present, the model learns from as many visits of a longer time.
    visits, days = bench.size((ARRIVALS * DAYS, round(DAYS / bench.scale)), (1_500, 100))
    n_ticks = bench.size(bench.ticks, 3)
    trained = trained_site(bench, visits, days, bench.size(8, 2))
    copies = bench.size(5 * 365 // days + 1, 1)
    source = write_history(last_days(trained, days), bench.scratch / "five years", copies, days, is_hashed=False)
    site, first = copy_of(trained, "watched", source), LAST_NIGHT - (n_ticks - 1) * EVERY
    run(site, first - EVERY)
    seconds, memory = replay(site, first)
    present = query(site, "SELECT count(*) / count(DISTINCT as_of) FROM risk_scores WHERE status = 'in_department'")
    published = query(site, "SELECT count(*) FROM runs WHERE is_tick AND status = 'published'")
    yield Finding(
        f"The median of {n_ticks:,} ticks",
        float(np.median(seconds)),
        "s",
        1,
        {"first": seconds[0], "95th percentile": np.quantile(seconds[1:], 0.95), "slowest later": max(seconds[1:])},
        {"present": present.item(), "published": published.item()},
        published.item() == n_ticks,
    )
    if n_ticks < bench.size(3 * DAY // EVERY, 0):
        print("Memory and the year are left out: they need three days of ticks.", file=sys.stderr)
        return
    # A day apart from either end, since memory follows the day's rhythm, and the caches fill during the first.
    day = min(DAY // EVERY, n_ticks // 3)
    early, late = float(np.median(memory[day : 2 * day])), float(np.median(memory[-day:]))
    quality = {"GB on the second day": early, "GB on the last": late, "peak GB": max(memory)}
    yield Finding("Memory gained between the second day of ticks and the last", late - early, "GB", 0.05, {}, quality)
    yield from year(site, (LAST_NIGHT - bench.size(DAY, 0 * DAY)).date(), bench.size(365, 3))


def replay(site: Workspace, first: datetime) -> tuple[list[float], list[float]]:
    """Each tick's seconds as the watcher logs them, and its process's resident GB just then."""
    command = [EDRISK, "watch", "-w", site.root, "--from", first.isoformat(), "--to", LAST_NIGHT.isoformat()]
    seconds, memory, said = [], [], []
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as watcher:
        for line in watcher.stderr:
            said = [*said[-20:], line]
            if tick := re.match(r"main .*? \(([\d.]+) s\)", line):
                seconds.append(float(tick[1]))
                memory.append(watcher.memory_info().rss / 1e9)
                if len(memory) % 24 == 0:
                    print(f"Tick {len(memory):,}: {seconds[-1]} s, {memory[-1]:.3f} GB", file=sys.stderr, flush=True)
    # A tick that a gate stops shows in the number published.
    if watcher.returncode not in (0, 3):
        raise RuntimeError(f"The replay failed:\n{''.join(said)}")
    return seconds, memory


def year(site: Workspace, day: date, n_days: int) -> Iterator[Finding]:
    real = [
        path
        for root in (site.tick_scores, site.ticks)
        for path in root.glob("*/*.parquet")
        if str(day) in str(path.relative_to(root))
    ]
    stored = {folder.name for folder in site.tick_scores.iterdir()}
    backs = [back for back in range(1, n_days + len(stored)) if f"score_date={day - back * DAY}" not in stored]
    (night,) = site.published("main").values()
    (record,) = site.runs.glob("*-main-*")
    for path in real:
        rows, metadata = pl.read_parquet(path), pl.read_parquet_metadata(path)
        for back in backs[: n_days - len(stored)]:
            copy_to_earlier(site, path, rows, metadata, day, back)
    # The nights are not copied but counted, and so are the alerts, which share a file a month.
    per_day = [night, *record.rglob("*.*"), *site.reports.glob("runs/*-main-*")]
    files = [path for path in site.root.rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files) + (n_days - 1) * sum(path.stat().st_size for path in per_day)
    size += sum(path.stat().st_size for path in site.alerts.rglob("????-??.parquet")) * (n_days / len(stored) - 1)
    count = len(files) + (n_days - 1) * len(per_day) + 2 * n_days // 30
    yield Finding(f"{n_days} days of ticks and nights", size / 1e9, "GB", 5, {}, {"files": count}, count <= 20_000)

    def ask(text: str) -> None:
        with engine.connect(site.catalog, read_only=True) as db:
            db.sql(text).pl()

    visit = query(site, "SELECT min(visit_id) FROM current_risks").item()
    seconds = {text: timed(partial(ask, text.format(visit=visit)), 3)[0] for text in QUERIES}
    yield Finding(f"The slowest view over {n_days} days of ticks", max(seconds.values()), "s", 1, seconds)
    yield Finding("Averaging every score of those days", timed(partial(ask, FULL_SCAN), 2)[0], "s")


def copy_to_earlier(
    site: Workspace, path: Path, rows: pl.DataFrame, metadata: dict[str, str], day: date, back: int
) -> None:
    def redated(text: str) -> str:
        earlier = day - back * DAY
        return text.replace(str(day), str(earlier)).replace(f"{day:%Y%m%d}", f"{earlier:%Y%m%d}")

    target = site.root / redated(str(path.relative_to(site.root)))
    target.parent.mkdir(exist_ok=True)
    rows.with_columns(
        pl.col(pl.Datetime, pl.Date) - back * DAY,
        (f"{back:03}-" + pl.col("^(visit|patient)_id$")).name.keep(),
        pl.col("^run_id$").str.replace(f"{day:%Y%m%d}", redated(f"{day:%Y%m%d}"), literal=True),
    ).write_parquet(target, metadata={key: redated(text) for key, text in metadata.items() if key != "ARROW:schema"})

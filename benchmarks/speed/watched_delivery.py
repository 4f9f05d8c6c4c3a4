"""How soon a watcher's tick reaches a webhook and PostgreSQL, from the moment that it is published.

The watcher is the real one, but its ticks publish generated risks. Half a day of earlier ticks is fabricated.
"""

import json
import logging
import os
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count
from threading import Thread

import numpy as np
import polars as pl
import psutil
import sqlalchemy as sa

from benchmarks.speed.harness import Bench, Finding
from edrisk.core.storage import FORMAT_VERSION, read_json
from edrisk.runner.watcher import Watcher
from edrisk.runtime import clock
from edrisk.schemas.stage_order import PUBLISH, Stage
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.records import PUBLISHED
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import segments
from tests.delivery.receiver import SECRET, Receiver
from tests.delivery.ward import add_destination, deliver
from tests.servers import engine_for, new_database, running_postgres
from tests.stored.make import ARCHIVE
from tests.stored_runs import risk_table
from tests.watch.ticks import supplied, supply

EVERY = timedelta(seconds=5)


def risks(n_visits: int, as_of: datetime, run_id: str) -> pl.DataFrame:
    """One visit is new, and opens an alert."""
    low = np.random.default_rng(int(as_of.timestamp())).uniform(0, 0.05, n_visits - 1)
    visits = {f"{number:08}": risk for number, risk in enumerate(low)} | {stamp(as_of): 0.5}
    return risk_table(visits, "main", as_of, run_id)


def score(run: Run, site: str) -> dict[str, int]:
    # An alert's chart is read from the tick's other tables.
    (night,) = run.workspace.runs.glob("*-main-*")
    shutil.copytree(night, run.draft, ignore=shutil.ignore_patterns("*.json"), dirs_exist_ok=True)
    risks(supplied(run, site), run.plan.as_of, run.id).write_parquet(artifacts.RISKS.path(run))
    return {"rows": supplied(run, site)}


def add_earlier_ticks(workspace: Workspace, n_visits: int, n_ticks: int) -> None:
    """They are a second apart, so that they fall on today's date."""
    first, n_in_a_file = clock.now().replace(microsecond=0) - timedelta(seconds=n_ticks + 60), segments.FULL // n_visits
    moments = [first + timedelta(seconds=number) for number in range(n_ticks)]
    for start in range(0, n_ticks, n_in_a_file):
        run_ids = {as_of: f"{stamp(as_of)}-main-tick0" for as_of in moments[start : start + n_in_a_file]}
        night = workspace.risk_file("main", moments[start], "UTC")
        path = workspace.tick_scores / night.relative_to(workspace.risk_scores)
        path.parent.mkdir(parents=True, exist_ok=True)
        ticks = json.dumps({as_of.isoformat(): run_id for as_of, run_id in run_ids.items()})
        rows = pl.concat(risks(n_visits, *tick) for tick in run_ids.items()).sort("visit_id", "as_of")
        rows.write_parquet(path, metadata={"format_version": str(FORMAT_VERSION), "ticks": ticks})


def measure(bench: Bench) -> Iterator[Finding]:
    os.environ["HOOK_SECRET"] = SECRET
    # These ticks read no source.
    logging.getLogger("edrisk").addFilter(lambda record: "the view `events` is behind" not in record.getMessage())
    with running_postgres() as server:
        for n_visits in bench.size((200, 2_000), (20,)):
            # For its model, without which no tick begins.
            with tarfile.open(ARCHIVE) as stored:
                stored.extractall(root := bench.scratch / f"{n_visits} watched", filter="data")
            workspace = Workspace(root)
            supply(workspace, n_visits)
            add_earlier_ticks(workspace, n_visits, bench.size(144, 2))
            with closing(Receiver()) as receiver:
                add_destination(workspace, "bi", url := new_database(server))
                add_destination(workspace, "pager", receiver.url)
                deliver(workspace)
                yield from watch(workspace, url, receiver, n_visits, bench.size(5, 1))


def watch(workspace: Workspace, url: str, receiver: Receiver, n_visits: int, n_ticks: int) -> Iterator[Finding]:
    posted, committed, others = {}, {}, psutil.Process().children()
    receiver.answer = lambda message: posted.setdefault(datetime.fromisoformat(message["as_of"]), clock.now()) and 200
    watcher = Watcher((Stage("score", f"{__name__}:score", is_per_site=True), PUBLISH), workspace, every=EVERY)
    (thread := Thread(target=watcher.watch)).start()
    try:
        with engine_for(url).connect() as database:
            # The first two ticks are left out, since everything is starting then.
            for tries in count():
                as_of, run_id = database.execute(sa.text("SELECT as_of, last_run_id FROM edrisk_site_status")).one()
                if as_of in posted:
                    committed.setdefault((as_of, run_id), clock.now())
                if len(committed) == n_ticks + 2:
                    break
                assert tries < 100 * (60 + (n_ticks + 2) * EVERY.seconds), "Nothing is being delivered."
                time.sleep(0.01)
        memory = [each.memory_full_info().uss / 1e9 for each in psutil.Process().children() if each not in others]
    finally:
        watcher.end()
        thread.join()
    delays: dict[str, list[float]] = {"a webhook's receipt": [], "PostgreSQL's commit": []}
    for (as_of, run_id), at in list(committed.items())[2:]:
        published = datetime.fromisoformat(read_json(workspace.record_of(run_id) / PUBLISHED)["published_at"])
        for seconds, arrived in zip(delays.values(), (posted[as_of], at), strict=True):
            seconds.append((arrived - published).total_seconds())
    for end, seconds in delays.items():
        work, quality = f"From a tick of {n_visits:,} visits to {end}", {"GB of the two couriers": sum(memory)}
        yield Finding(work, float(np.median(seconds)), "s", None, {"slowest": max(seconds)}, quality)

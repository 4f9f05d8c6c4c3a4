"""Times the analysts' views and a night's reports over five years of generated runs.

python -m benchmarks.views [SITES]
"""

import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from edrisk import engine
from edrisk.stages.report import refresh, write_run_page
from edrisk.workspace import Workspace
from tests.stored_runs import bare_workspace, check, day, store_night

N_NIGHTS, N_VISITS, N_GATES, N_CHECKS = 1826, 200, 5, 8
QUERIES = (
    "FROM current_risks",
    "FROM site_status",
    "FROM visit_history WHERE site = 'site0' AND visit_id = '00123456'",
    "FROM daily_summary",
    "FROM daily_summary WHERE score_date >= DATE '2025-12-01'",
    "SELECT risk_band, avg(risk) FROM risk_scores GROUP BY 1",
    "SELECT model, avg(risk) FROM model_scores GROUP BY 1",
    "FROM runs",
    "FROM gate_results WHERE NOT has_passed",
)


def add_night(workspace: Workspace, site: str, number: int) -> str:
    ids = pl.Series(np.arange(N_VISITS) + number * N_VISITS).cast(pl.String).str.zfill(8)
    visits = pl.DataFrame({"visit_id": ids, "risk": np.random.default_rng(number).beta(0.5, 20, N_VISITS)})
    checks = [check(f"check_{n}", passed=True) for n in range(N_CHECKS)]
    run_id = store_night(workspace, day(number - N_NIGHTS), visits, site=site, checks=checks)
    (first,) = (workspace.runs / run_id / "gates").iterdir()
    for gate in range(1, N_GATES):
        shutil.copyfile(first, first.with_name(f"{gate}.json"))
    return run_id


def timed(name: str, work: Callable[[], object]) -> None:
    """The best of three."""
    trials = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        trials.append((time.perf_counter() - wall, time.process_time() - cpu))
    print("{:5.2f} s, {:5.2f} s of CPU ".format(*min(trials)), name, flush=True)


def measure(workspace: Workspace) -> None:
    def end_a_night() -> None:
        write_run_page(workspace, add_night(workspace, "site0", next(numbers)))
        refresh(workspace)

    numbers = iter(range(N_NIGHTS, N_NIGHTS + 3))
    refresh(workspace)
    timed("a night's page, the index and the catalog", end_a_night)

    def ask(text: str) -> None:
        # A new connection each time, so that DuckDB has nothing cached.
        with engine.connect(workspace.catalog, read_only=True) as db:
            db.sql(text).pl()

    for text in QUERIES:
        timed(text, partial(ask, text))


def fill(folder: Path, n_sites: int) -> Workspace:
    sites = [f"site{n}" for n in range(n_sites)]
    workspace = bare_workspace(folder, sites)
    for number in range(N_NIGHTS):
        for site in sites:
            add_night(workspace, site, number)
    return workspace


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        measure(fill(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1))

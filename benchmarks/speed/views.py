"""The analysts' views over five years of generated runs, each on a new connection."""

import shutil
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from benchmarks.speed.harness import Bench, Finding, timed
from edrisk.runner.refresh import refresh
from edrisk.runtime import engine
from edrisk.workspace.folder import Workspace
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


def measure(bench: Bench) -> Iterator[Finding]:
    workspace, nights = bare_workspace(bench.scratch / "views", ["site0"]), bench.size(N_NIGHTS, 3)
    for number in range(nights):
        add_night(workspace, "site0", number)
    refresh(workspace)

    def ask(text: str) -> None:
        with engine.connect(workspace.catalog, read_only=True) as db:
            db.sql(text).pl()

    seconds = {text: timed(partial(ask, text), 3)[0] for text in QUERIES}
    yield Finding(f"The slowest view over {nights:,} nights", max(seconds.values()), "s", 1, seconds)

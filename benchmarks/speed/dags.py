"""Both DAGs under `airflow dags test`, beside the commands that do the same work."""

from collections.abc import Iterator
from functools import partial

from benchmarks.speed import cohorts
from benchmarks.speed.harness import EDRISK, Bench, Finding, process, timed
from edrisk.core import resources
from tests.airflow_home import Airflow, environment


def measure(bench: Bench) -> Iterator[Finding]:
    # The DAGs' drill runs the same at a tiny size.
    if bench.is_tiny:
        return
    cohort, as_of = cohorts.synthetic(bench, 5_000), cohorts.UNTIL.isoformat()
    by_dag, by_cli = cohort.workspace(bench.scratch), cohort.workspace(bench.scratch)
    home = bench.scratch / "airflow"
    airflow = Airflow(environment(home, AIRFLOW__CORE__DAGS_FOLDER=resources.DAGS, EDRISK_WORKSPACE=by_dag.root))
    airflow("db", "migrate")
    for dag, command in {"edrisk_train": "train", "edrisk_nightly": "run"}.items():
        seconds, _ = timed(partial(airflow, "dags", "test", dag, as_of))
        alone = process(EDRISK, command, "-w", by_cli.root, "--as-of", as_of).seconds
        yield Finding(f"{dag} on {cohort.name}", seconds, "s", seconds={f"edrisk {command}": alone})

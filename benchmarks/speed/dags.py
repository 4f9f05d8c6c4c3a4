"""Both DAGs under `airflow dags test`, beside the commands that do the same work, and beside tasks that do nothing."""

from collections.abc import Iterator
from functools import partial

from benchmarks.speed import cohorts
from benchmarks.speed.harness import EDRISK, Bench, Finding, process, timed
from edrisk.core import resources
from tests.airflow_home import Airflow, environment

EMPTY_TASKS = '''"""The same Airflow DAGs, whose tasks start no process."""
from edrisk.scheduling.dags import create_dags
from edrisk.scheduling.launcher import Launcher

Launcher.__call__ = lambda _, action, *__, **___: "run" if action in ("begin", "model_in_service") else {}
nightly, train, monitor = create_dags()
'''


def measure(bench: Bench) -> Iterator[Finding]:
    # The DAGs' drill runs the same at a tiny size.
    if bench.is_tiny:
        return
    cohort, as_of = cohorts.synthetic(bench, 5_000), cohorts.UNTIL.isoformat()
    by_dag, by_cli = cohort.workspace(bench.scratch), cohort.workspace(bench.scratch)
    (empty := bench.scratch / "empty tasks").mkdir()
    (empty / "edrisk_dags.py").write_text(EMPTY_TASKS)
    real, floor = (
        Airflow(environment(bench.scratch / home, AIRFLOW__CORE__DAGS_FOLDER=dags, EDRISK_WORKSPACE=by_dag.root))
        for home, dags in (("airflow", resources.DAGS), ("empty airflow", empty))
    )
    for airflow in (real, floor):
        airflow("db", "migrate")
    for dag, command, trials, target in (("edrisk_train", "train", 1, None), ("edrisk_nightly", "run", 3, 4)):
        whole, least = (timed(partial(airflow, "dags", "test", dag, as_of), trials)[0] for airflow in (real, floor))
        alone = process(EDRISK, command, "-w", by_cli.root, "--as-of", as_of, trials=trials).seconds
        seconds = {dag: whole, "with empty tasks": least, f"edrisk {command}": alone}
        yield Finding(f"{dag} on {cohort.name}, against edrisk {command}", whole / alone, "× the time", target, seconds)

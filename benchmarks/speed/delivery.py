"""`edrisk deliver` to each database: a year of generated nights at once, and then one night more. Then a watcher's."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.speed import watched_delivery
from benchmarks.speed.harness import EDRISK, Bench, Finding, process
from benchmarks.speed.views import N_VISITS, add_night
from edrisk.workspace import alerts
from tests.delivery.ward import add_destination, rows
from tests.servers import new_database, running_mariadb, running_postgres
from tests.stored_runs import bare_workspace


def measure(bench: Bench) -> Iterator[Finding]:
    workspace, nights = bare_workspace(bench.scratch / "delivery", ["site0"]), bench.size(365, 3)
    for number in range(nights):
        add_night(workspace, "site0", number)
    alerts.update(workspace, "site0")
    with ExitStack() as servers:
        urls = {
            "PostgreSQL": new_database(servers.enter_context(running_postgres())),
            "MariaDB": new_database(servers.enter_context(running_mariadb())),
            "SQLite": f"sqlite:///{workspace.root}/reporting.db",
        }
        for name, url in urls.items():
            add_destination(workspace, name, url)
        for work in (f"Delivering {nights} nights of {N_VISITS} visits", "Delivering one night more"):
            usage = {name: process(EDRISK, "deliver", "-w", workspace.root, "--to", name) for name in urls}
            counts = {rows(url, "SELECT count(*) FROM edrisk_risk_scores")[0][0] for url in urls.values()}
            seconds = {name: used.seconds for name, used in usage.items()}
            quality = {"peak GB": max(used.peak_gb for used in usage.values())}
            yield Finding(work, max(seconds.values()), "s", None, seconds, quality, counts == {nights * N_VISITS})
            add_night(workspace, "site0", nights)
            nights += 1
    yield from watched_delivery.measure(bench)

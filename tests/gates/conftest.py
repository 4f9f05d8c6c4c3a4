import shutil
from datetime import timedelta

import pytest

from edrisk.errors import GateStop
from edrisk.gates.waivers import grant
from edrisk.run import begin_night
from edrisk.stages.execute import complete
from edrisk.stages.order import NIGHT
from edrisk.storage import read_json
from edrisk.synthetic import warehouse
from edrisk.workspace import Workspace
from tests.demo_site import LAST_NIGHT, synthetic_tables


@pytest.fixture(scope="session")
def yesterday(trained, tmp_path_factory):
    """A workspace whose night before the last is published."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("gates") / "workspace"))
    complete(NIGHT, begin_night(workspace, "main", LAST_NIGHT - timedelta(days=1)), refreshes=False)
    return workspace


class Site:
    def __init__(self, workspace):
        self.workspace = workspace

    def suffer(self, fault):
        tables = dict(synthetic_tables())
        fault(tables)
        warehouse.write(tables, self.workspace.root / "warehouse")

    def night(self, waive=(), as_of=LAST_NIGHT, **waiver):
        """Run a night. Returns the stop's message, if any, and the results of the failed checks by name."""
        run, stop = begin_night(self.workspace, "main", as_of), None
        grant(run, waive, "The lab confirms it.", **waiver)
        try:
            complete(NIGHT, run, refreshes=False)
        except GateStop as error:
            stop = str(error)
        results = [result for path in (run.record / "gates").iterdir() for result in read_json(path)["results"]]
        return stop, {result["check"]: result for result in results if not result["passed"]}

    def published(self):
        return {path: path.read_bytes() for path in self.workspace.risk_scores.rglob("*") if path.is_file()}


@pytest.fixture
def site(yesterday, tmp_path):
    return Site(Workspace(shutil.copytree(yesterday.root, tmp_path / "workspace")))

import json
import re
import shutil
from datetime import timedelta

import pytest

from edrisk.core.errors import GateStop
from edrisk.core.storage import read_json
from edrisk.gates.profile import site_profile
from edrisk.gates.row_warnings import row_warnings
from edrisk.gates.waivers import grant
from edrisk.runner.begin import begin_history, begin_night
from edrisk.runner.execute import complete, execute_all
from edrisk.schemas.stage_order import CHECK, NIGHT
from edrisk.synthetic import warehouse
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums
from tests.demo_site import LAST_NIGHT, TRAINED_AT, synthetic_tables
from tests.gates import faults


@pytest.fixture(scope="session")
def yesterday(trained, tmp_path_factory):
    """A workspace whose night before the last is published."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("gates") / "workspace"))
    complete(NIGHT, begin_night(workspace, "main", LAST_NIGHT - timedelta(days=1)), refreshes=False)
    return workspace


class Site:
    def __init__(self, workspace):
        self.workspace, self.always = workspace, faults.together()

    def suffer(self, fault):
        tables = dict(synthetic_tables())
        faults.together(self.always, fault)(tables)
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

    def gates(self, waive=(), as_of=LAST_NIGHT):
        """Run a night up to its scores. Returns the checks that stopped it, and the rows' warnings if none did."""
        run = begin_night(self.workspace, "main", as_of)
        grant(run, waive, "The lab confirms it.")
        try:
            execute_all(NIGHT[: [stage.name for stage in NIGHT].index("score")], run)
        except GateStop as stop:
            return re.findall(r"^- (\w+):", str(stop), re.MULTILINE), None
        return [], row_warnings(run, "main", artifacts.SNAPSHOTS.read(run))

    def learn(self, fault):
        """Put the profile of the warehouse with this fault in the model's card."""
        self.suffer(fault)
        run = begin_history(self.workspace, TRAINED_AT, "check")
        execute_all(CHECK, run)
        with artifacts.STAGED.connect(run, "main") as db:
            profile = site_profile(db, TRAINED_AT)
        self.store(profile)
        return profile

    def store(self, profile):
        path = next(self.workspace.models.glob("*/model.json"))
        card = json.loads(path.read_text(encoding="utf-8"))
        card["sites"]["main"]["profile"] = profile
        path.write_text(json.dumps(card), encoding="utf-8")
        checksums.record(path.parent)

    def forget_nights(self):
        for path in self.workspace.published("main").values():
            path.unlink()

    def published(self):
        return {path: path.read_bytes() for path in self.workspace.risk_scores.rglob("*") if path.is_file()}


@pytest.fixture
def site(yesterday, tmp_path):
    return Site(Workspace(shutil.copytree(yesterday.root, tmp_path / "workspace")))


@pytest.fixture(scope="session")
def rural_workspace(trained, tmp_path_factory):
    site = Site(Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("rural") / "workspace")))
    site.learn(faults.only_visits(faults.RURAL))
    return site.workspace


@pytest.fixture
def rural(rural_workspace, tmp_path):
    """A site of ten arrivals a day, with no night yet."""
    site = Site(Workspace(shutil.copytree(rural_workspace.root, tmp_path / "rural")))
    site.always = faults.only_visits(faults.RURAL)
    return site

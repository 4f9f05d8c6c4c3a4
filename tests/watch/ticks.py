"""Watchers for tests, and stages that take no time: their source is a file of each visit's risk."""

import json
import threading
import time
from contextlib import contextmanager
from datetime import timedelta

import polars as pl
import psutil

from edrisk.core.errors import GateStop, SourceUnavailable
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete
from edrisk.runner.tick import Tick
from edrisk.runner.watcher import Watcher
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.schemas.stage_order import PUBLISH, Stage
from edrisk.workspace import artifacts
from tests.demo_site import LAST_NIGHT

STEP = timedelta(minutes=5)


def at(number):
    return LAST_NIGHT + number * STEP


def supply(workspace, content, site="main"):
    """Risks by visit id, or one of "down", "hung" and "faulty"."""
    draft = workspace.root / "draft"
    draft.write_text(json.dumps(content))
    draft.replace(workspace.root / f"{site}.json")


def supplied(run, site):
    return json.loads((run.workspace.root / f"{site}.json").read_text())


def read(run, site):
    while supplied(run, site) == "hung":
        time.sleep(0.02)
    if supplied(run, site) == "down":
        raise SourceUnavailable("The warehouse refuses connections.")
    (run.folder / "read.json").write_text(json.dumps(supplied(run, site)))
    return {}


def score(run, site):
    if (risks := json.loads((run.folder / "read.json").read_text())) == "faulty":
        raise GateStop("The lab feed is empty.")
    shared = {"site": site, "as_of": run.plan.as_of, "run_id": run.id, "run_kind": run.plan.kind, "model": "toy"}
    shared |= {"model_version": run.plan.model_version, "status": "in_department", "risk_band": "low"}
    rows = [shared | {"visit_id": visit, "risk": risk} for visit, risk in risks.items()]
    pl.DataFrame(rows, polars_schema(RiskScores)).write_parquet(artifacts.RISKS.path(run))
    return {"rows": len(rows)}


STAGES = (*(Stage(each.__name__, f"{__name__}:{each.__name__}", is_per_site=True) for each in (read, score)), PUBLISH)


def tick(workspace, number, content=None, stages=STAGES, kind="live"):
    if content is not None:
        supply(workspace, content)
    return Tick(stages, workspace, workspace.settings(), "main", at(number), kind).score()


def night(workspace, number, content):
    supply(workspace, content)
    complete(STAGES, begin_night(workspace, "main", at(number)), refreshes=False)


@contextmanager
def watching(workspace, **options):
    watcher = Watcher(STAGES, workspace, every=timedelta(seconds=1), **options)
    thread = threading.Thread(target=watcher.watch)
    thread.start()
    try:
        yield watcher
    finally:
        watcher.end()
        thread.join()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer

"""Stages that take no time, for tests of what surrounds the stages."""

import errno

import polars as pl

from edrisk.core.errors import GateStop
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.schemas.stage_order import PUBLISH, Stage
from edrisk.workspace import artifacts
from tests.demo_site import LAST_NIGHT

PATIENT = "Jane Roe, MRN 0042"


def score(run, site):
    row = {"site": site, "as_of": run.plan.as_of, "visit_id": "1", "run_id": run.id, "run_kind": run.plan.kind}
    pl.DataFrame([row], schema=polars_schema(RiskScores)).write_parquet(artifacts.RISKS.path(run))
    return {"rows": 1}


def stop(run, site):
    raise GateStop("The lab feed is empty.")


def crash(run, site):
    raise ValueError(f"cannot read {PATIENT}")


def fill_disk(run, site):
    (run.draft / "model_scores.parquet").write_bytes(b"PAR1")
    raise OSError(errno.ENOSPC, "No space left on device")


SCORE, STOP, CRASH, FILL_DISK = (
    Stage(function.__name__, f"{__name__}:{function.__name__}", is_per_site=True)
    for function in (score, stop, crash, fill_disk)
)


def night(workspace, as_of=LAST_NIGHT, *options, refreshes=False, **named):
    run = begin_night(workspace, "main", as_of, *options, **named)
    complete((SCORE, PUBLISH), run, refreshes=refreshes)
    return run


def publisher(workspace, as_of=LAST_NIGHT):
    return pl.read_parquet(workspace.published("main")[as_of])["run_id"].item()


def configure(workspace, text):
    with workspace.config.open("a") as config:
        config.write(f"\n{text}\n")

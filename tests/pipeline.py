"""Runs parts of the pipeline in this process, and keeps what they made."""

from types import SimpleNamespace

import polars as pl
from polars.testing import assert_frame_equal

from edrisk.clean.conventions import Conventions
from edrisk.clean.rules import Rules
from edrisk.clean.site import clean
from edrisk.core import resources
from edrisk.core.storage import remove
from edrisk.extract.scope import Scope
from edrisk.extract.staging import stage_source
from edrisk.runner.begin import begin_history, begin_night
from edrisk.runner.execute import execute, execute_all, finish
from edrisk.runtime import engine
from edrisk.schemas.stage_order import CHECK, NIGHT
from edrisk.snapshots import build
from edrisk.workspace import artifacts
from edrisk.workspace.training_data import all_snapshots
from tests.demo_site import synthetic_tables


def _stage_everything(workspace, as_of, target):
    settings = workspace.settings()
    source, zone = settings.sources["main"], settings.timezone_of("main")
    return stage_source(source, Scope(as_of), target, site="main", base=workspace.root, timezone=zone)


def cleaned(workspace, as_of, conventions=None):
    """The clean tables with their visit ids, and the values in the snapshots of a night that takes every visit."""
    path = workspace.root / "staged.duckdb"
    _stage_everything(workspace, as_of, path)
    with engine.connect(path) as db:
        clean(
            db, Rules.load(resources.RULES), workspace.settings().sources["main"], as_of, conventions or Conventions()
        )
        night = build.at_night(db, "main", as_of, as_of.replace(year=2000))
        return SimpleNamespace(
            visits={row["visit_id"]: row for row in db.sql("FROM visits").pl().to_dicts()},
            statuses=dict(db.sql("SELECT visit_id, status FROM roster").fetchall()),
            rejects=db.sql("FROM rejects ORDER BY ALL").pl(),
            values=night.values.join(night.rows.select("snapshot", "visit_id"), on="snapshot"),
        )


def training_snapshots(workspace, as_of):
    run = begin_history(workspace, as_of, "check")
    try:
        execute_all(CHECK, run)
        snapshots = all_snapshots(run)
    finally:
        finish(run)
    return [frame.sort(pl.all()) for frame in (snapshots.rows, snapshots.values, snapshots.terms)]


def night(workspace, as_of, *, is_windowed=True):
    """A night up to its scores, without its gates."""
    run = begin_night(workspace, "main", as_of)
    extract, *stages = NIGHT[: [stage.name for stage in NIGHT].index("score") + 1]
    staged = (
        execute(extract, run, "main")
        if is_windowed
        else _stage_everything(workspace, as_of, artifacts.STAGED.path(run, "main"))
    )
    execute_all([stage for stage in stages if not stage.name.startswith("gate_")], run)
    result = SimpleNamespace(
        n_staged=sum(staged.values()),
        # The newest row of a whole source may be one that the night has no use for.
        risks=artifacts.RISKS.read(run).drop("run_id", "data_through"),
        model_scores=artifacts.MODEL_SCORES.read(run).drop("run_id").sort("visit_id", "model"),
        snapshots=artifacts.SNAPSHOTS.read(run).rows,
    )
    remove(run.folder)
    return result


def tables_of(visits):
    """These rows of the synthetic emg_visit, with all the rows that belong to them."""
    tables = {"emg_visit": visits}
    for name in ("lab_master", "emg_order", "emg_observation"):
        tables[name] = synthetic_tables()[name].join(visits, on="visit_id", how="semi", maintain_order="left")
    results = synthetic_tables()["lab_result"]
    return tables | {"lab_result": results.join(tables["lab_master"], on="test_id", how="semi", maintain_order="left")}


def patients_since(moment):
    """The synthetic tables, cut down to the patients who were in the department after this moment."""
    is_recent = (pl.col("departed_at") >= moment.replace(tzinfo=None)).fill_null(True)
    return tables_of(synthetic_tables()["emg_visit"].filter(is_recent.any().over("patient_id")))


def point_at(workspace, location, settings=""):
    workspace.config.write_text(f"is_synthetic = true\n[sources.main]\nlocation = '{location}'\n{settings}")


def assert_same_scores(one, other):
    assert_frame_equal(one.risks, other.risks, check_exact=True)
    assert_frame_equal(one.model_scores, other.model_scores, check_exact=True)

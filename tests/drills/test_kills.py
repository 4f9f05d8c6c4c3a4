"""kill -9, at the worst moments and at random ones, and disks that fill never cost a row or a model."""

import multiprocessing
import os
import random
import resource
import time
from collections import Counter
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.analysts.query import query
from edrisk.commands.night import night
from edrisk.commands.train import train
from edrisk.runner.execute import execute_all
from edrisk.scheduling import actions
from edrisk.schemas.stage_order import NIGHT, TRAIN
from edrisk.workspace.records import PUBLISHED, journal, read_record
from edrisk.workspace.run import Run
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT, TRAINED_AT, run_night
from tests.drills.kill_points import before_rename, halfway_through_the_published_table
from tests.evaluation.cohorts import edit

pytestmark = pytest.mark.drill

EVE = LAST_NIGHT - timedelta(days=1)
# Children fork from a process that has imported the libraries and started none of their threads.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["edrisk.runner.refresh", "lightgbm", "xgboost", *{stage.function.partition(":")[0] for stage in NIGHT + TRAIN}]
)


def start(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments)
    process.start()
    return process


def exit_code(function, *arguments):
    process = start(function, *arguments)
    process.join()
    return process.exitcode


def kill(process, after, once=lambda: True):
    """Whether it was still running."""
    while process.is_alive() and not once():
        time.sleep(0.001)
    process.join(after)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode == -9


def rows(workspace, as_of):
    return pl.read_parquet(workspace.published("main")[as_of]).drop("run_id")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_whole(workspace, expected):
    """Exactly these nights are published, each by a run with a complete record, and an analyst sees just them."""
    assert len([path for path in workspace.risk_scores.rglob("*") if path.is_file()]) == len(expected)
    for as_of, table in expected.items():
        assert_frame_equal(rows(workspace, as_of), table)
        run_id = pl.read_parquet_metadata(workspace.published("main")[as_of])["run_id"]
        assert read_record(workspace, run_id).status == "done"
    seen = query(
        workspace,
        """SELECT (SELECT count(*) FROM risk_scores), (SELECT count(*) FROM model_scores WHERE model = 'lr')""",
    )
    tables = expected.values()
    assert seen.row(0) == (sum(map(len, tables)), sum(table["risk"].count() for table in tables))


def assert_recovered(workspace):
    """By one more night, some hours later."""
    for draft in workspace.root.rglob(".*.draft*"):
        os.utime(draft, (time.time() - 7_200,) * 2)
    run_night(workspace)
    assert not any(workspace.staging.iterdir())
    assert not any(workspace.locks.glob("run.*"))
    assert not any(workspace.root.rglob("*.draft"))
    for folder in workspace.runs.iterdir():
        record = read_record(workspace, folder.name)
        assert record.kind == "train" or (record.status == "done") == (folder / PUBLISHED).exists()


@pytest.fixture
def nights(workspace):
    return {as_of: run_night(workspace, as_of).drop("run_id") for as_of in (EVE, LAST_NIGHT)}


def test_a_night_killed_at_each_step_of_its_commit(workspace, nights):
    model, command = contents(workspace.models), (night, workspace.root, LAST_NIGHT.isoformat())
    before_the_commit = [
        (before_rename, "runs/*"),
        (halfway_through_the_published_table,),
        (before_rename, "risk_scores/*"),
    ]
    for is_first in (False, True):
        if is_first:
            workspace.published("main")[LAST_NIGHT].unlink()
        published = contents(workspace.risk_scores)
        for point in before_the_commit:
            assert exit_code(*point, *command) == -9
            assert contents(workspace.risk_scores) == published
            assert_whole(workspace, {EVE: nights[EVE]} if is_first else nights)
        assert exit_code(before_rename, f"runs/*/{PUBLISHED}", *command) == -9
        assert contents(workspace.risk_scores) != published
        assert_whole(workspace, nights)
        assert_recovered(workspace)
        assert_whole(workspace, nights)
    assert contents(workspace.models) == model


def test_a_training_killed_as_it_stores_its_model(workspace):
    edit(workspace.config, 'champion = "auto"', 'champion = "lr"\nmodels = ["lr"]\nrefit = false')
    (promoted,), model = versions(workspace), contents(workspace.models)
    run = Run(workspace, actions.begin(workspace, "train", "drill", TRAINED_AT.isoformat()))
    version, task = run.new_version, (actions.stage, workspace, run.id)
    execute_all(TRAIN[: [stage.name for stage in TRAIN].index("store")], run)

    assert exit_code(before_rename, f"models/{version}", *task, "store") == -9
    assert versions(workspace) == [promoted]
    assert exit_code(*task, "store") == exit_code(*task, "promote") == 0
    actions.report(workspace, run.id)
    assert promotions.statuses(workspace) == {promoted: "current", version: "waiting"}
    assert model.items() <= contents(workspace.models).items()

    promotions.promote(workspace, version, "It was stored whole.")
    assert_recovered(workspace)
    assert set(rows(workspace, LAST_NIGHT)["model_version"].drop_nulls()) == {version}


@pytest.mark.by_hand
def test_killed_nights(workspace, nights):
    chance, model, outcomes = random.Random(0), contents(workspace.models), Counter()
    start(time.sleep, 0).join()
    began = time.perf_counter()
    start(night, workspace.root, LAST_NIGHT.isoformat()).join()
    duration = time.perf_counter() - began

    while outcomes.total() < 36:
        # A first publication, or one that replaces another.
        if is_first := chance.random() < 0.5:
            workspace.published("main")[LAST_NIGHT].unlink()
        earlier = {path.name for path in (*workspace.staging.iterdir(), *workspace.runs.iterdir())}

        def is_publishing(earlier=earlier):
            runs = (path for path in workspace.staging.iterdir() if path.name not in earlier)
            return any((path / "journal" / "publish.main.json").exists() for path in runs)

        process = start(night, workspace.root, LAST_NIGHT.isoformat())
        # The commit is a sliver of a run, so half of the kills aim at it.
        if outcomes.total() % 2:
            was_killed = kill(process, 10 ** chance.uniform(-2.7, -0.5), once=is_publishing)
        else:
            was_killed = kill(process, chance.uniform(0, duration))
        path = workspace.published("main").get(LAST_NIGHT)
        has_committed = bool(path) and pl.read_parquet_metadata(path)["run_id"] not in earlier
        outcomes["after the commit" if has_committed else "before the commit"] += was_killed
        assert_whole(workspace, {EVE: nights[EVE]} if is_first and not has_committed else nights)
        if not path:
            run_night(workspace)
            assert_whole(workspace, nights)

    assert_recovered(workspace)
    assert_whole(workspace, nights)
    assert contents(workspace.models) == model
    assert min(outcomes["before the commit"], outcomes["after the commit"]) > 0
    print(f"\nKilled nights: {dict(outcomes)}")


@pytest.mark.by_hand
def test_killed_trainings(workspace, nights):
    chance, (promoted,) = random.Random(0), versions(workspace)
    model, kills = contents(workspace.models / promoted), Counter()
    (first,) = workspace.runs.glob("*-train-*")
    seconds = {step.stage: step.seconds for step in read_record(workspace, first.name).steps}

    def assert_untouched():
        assert promotions.in_service(workspace) == [promoted]
        assert contents(workspace.models / promoted) == model
        assert_whole(workspace, nights)

    # As under Airflow: each stage is killed, and then retried.
    run = Run(workspace, actions.begin(workspace, "train", "drill", TRAINED_AT.isoformat()))
    version = run.new_version
    for stage in TRAIN:
        task = (actions.stage, workspace, run.id, stage.name, "main" if stage.is_per_site else None)
        kills["task"] += kill(
            start(*task),
            chance.uniform(0, seconds[stage.name]),
            once=lambda stage=stage: any((run.folder / "journal").glob(f"{stage.name}.*.json")),
        )
        assert_untouched()
        (retry := start(*task)).join()
        assert retry.exitcode == 0, journal(run)[-1].message
    actions.report(workspace, run.id)

    while kills["command"] < 4 or kills.total() < 14:
        # By stage and not by the clock, since a quick machine would finish the training and store another version.
        stage = chance.choice(TRAIN[: [stage.name for stage in TRAIN].index("evaluate")])
        entry, earlier = f"{stage.name}.{'main' if stage.is_per_site else None}.json", set(workspace.staging.iterdir())

        def has_begun(entry=entry, earlier=earlier):
            return any((path / "journal" / entry).exists() for path in set(workspace.staging.iterdir()) - earlier)

        process = start(train, workspace.root, TRAINED_AT.isoformat())
        kills["command"] += kill(process, chance.uniform(0, 0.2), once=has_begun)
        assert_untouched()
    assert_recovered(workspace)
    assert versions(workspace) == [promoted, version]

    promotions.promote(workspace, version, "The same data and seed.")
    assert_frame_equal(run_night(workspace).drop("run_id", "model_version"), nights[LAST_NIGHT].drop("model_version"))
    print(f"\nKilled trainings: {dict(kills)}")


@pytest.mark.parametrize(
    "most_bytes", [200_000, *(pytest.param(size, marks=pytest.mark.by_hand) for size in (0, 3_000, 20_000))]
)
def test_a_disk_that_takes_no_more(workspace, nights, most_bytes):
    process = start(night, workspace.root, LAST_NIGHT.isoformat())
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    process.join()
    assert process.exitcode == 1
    assert_whole(workspace, nights)
    assert_recovered(workspace)
    assert_whole(workspace, nights)

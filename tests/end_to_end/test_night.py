import json
import random
from datetime import timedelta

import duckdb
import polars as pl
import pytest

from edrisk.schemas.frames import RiskScores, polars_schema
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night, synthetic_tables

pytestmark = pytest.mark.slow
NIGHT = LAST_NIGHT - timedelta(days=10)
PROVENANCE = ("run_id", "data_through")


def rewrite(workspace, table, change):
    path = workspace.root / "warehouse" / f"{table}.parquet"
    change(pl.read_parquet(path)).write_parquet(path)


def files(workspace):
    return {
        path for folder in (workspace.models, workspace.risk_scores, workspace.staging) for path in folder.rglob("*.*")
    }


def test_a_night_is_published_and_a_rerun_replaces_it(workspace, cli):
    cli("run", "-w", workspace.root, "--as-of", NIGHT.isoformat())
    (path,) = workspace.risk_scores.glob(f"score_date={NIGHT.date()}/*")
    first = pl.read_parquet(path, hive_partitioning=False)

    naive = NIGHT.replace(tzinfo=None)
    present = synthetic_tables()["emg_visit"].filter(
        pl.col("arrived_at") <= naive, (pl.col("departed_at") > naive - timedelta(days=1)).fill_null(True)
    )
    assert first.schema == polars_schema(RiskScores)
    assert sorted(first["visit_id"]) == sorted(present["visit_id"])
    assert first["risk"].is_null().to_list() == (first["status"] == "event_recorded").to_list()
    assert first.filter(status="in_department")["scored_at"].unique().to_list() == [NIGHT]
    assert first["reason_1"][0]

    second = run_night(workspace, NIGHT)
    assert list(workspace.risk_scores.glob("*/*")) == [path]
    assert second.drop("run_id").equals(first.drop("run_id"))
    assert pl.read_parquet(workspace.runs / first["run_id"][0] / "risk_scores.parquet").equals(first)

    with duckdb.connect(workspace.catalog, read_only=True) as db:
        champion = db.sql("SELECT visit_id, risk FROM risk_scores SEMI JOIN model_scores USING (visit_id, model, risk)")
        assert len(champion) == first["risk"].count()
        assert db.sql("SELECT DISTINCT run_id FROM model_scores").fetchall() == [(second["run_id"][0],)]
    answer = cli(
        "sql", "SELECT count(*) AS n FROM risk_scores", "--format", "json", EDRISK_WORKSPACE=str(workspace.root)
    )
    assert json.loads(answer.stdout) == [{"n": len(first)}]


@pytest.mark.parametrize("seed", range(2))
def test_neither_what_came_after_a_moment_nor_row_order_changes_a_risk(seed, workspace):
    as_of = NIGHT + timedelta(hours=random.Random(seed).randrange(200))
    before = run_night(workspace, as_of)
    naive = as_of.replace(tzinfo=None)
    visits = synthetic_tables()["emg_visit"]
    # A departed patient's moment is their departure, so their future begins before the as-of.
    moments = visits.select("visit_id", moment=pl.min_horizontal("departed_at", naive))
    tests = synthetic_tables()["lab_master"].join(moments, on="visit_id").select("test_id", "moment")

    def new_future(owners, times, **changes):
        def change(rows):
            rows = rows.join(owners, on=owners.columns[0])
            is_future = pl.max_horizontal(name for name in times if name in rows.columns) > pl.col("moment")
            later = {times[0]: pl.col("moment") + timedelta(seconds=1)}
            added = rows.filter(~is_future).sample(fraction=0.1, seed=seed).with_columns(**later, **changes)
            kept = rows.filter(is_future).sample(fraction=0.5, seed=seed).with_columns(**changes)
            everything = pl.concat([rows.filter(~is_future), kept, added], how="vertical_relaxed")
            return everything.drop("moment").sample(fraction=1, shuffle=True, seed=seed)

        return change

    raised = (pl.col("value").cast(pl.Float64, strict=False) * 1.1).round(2).cast(pl.String).fill_null(pl.col("value"))
    rewrite(workspace, "lab_result", new_future(tests, ["resulted_at"], value=raised))
    rewrite(workspace, "emg_observation", new_future(moments, ["observed_at", "recorded_at"], value=raised))
    deaths = visits.select("visit_id", order_id="X" + pl.col("visit_id"), ordered_at=naive + timedelta(seconds=1))
    deaths = deaths.with_columns(clinical_record=pl.lit("Patient died"))
    rewrite(workspace, "emg_order", lambda rows: pl.concat([rows, deaths], how="diagonal_relaxed").reverse())
    future_visit = {
        "diagnosis": pl.when(pl.col("diagnosed_at") > naive).then(pl.lit("septic shock")).otherwise("diagnosis"),
        "departed_at": pl.when(pl.col("departed_at") <= naive).then("departed_at"),
    }
    rewrite(workspace, "emg_visit", lambda rows: rows.with_columns(**future_visit).reverse())

    assert before["risk"].count() > 10
    assert run_night(workspace, as_of).drop(PROVENANCE).equals(before.drop(PROVENANCE))


@pytest.mark.drill
def test_the_window_reaches_back_over_missed_nights_up_to_a_week(workspace):
    def earliest_departure(as_of):
        return as_of - run_night(workspace, as_of).filter(status="departed")["scored_at"].min()

    start = TRAINED_AT + timedelta(days=1)
    assert earliest_departure(start) < timedelta(days=1)
    assert timedelta(days=2) < earliest_departure(start + timedelta(days=3)) < timedelta(days=3)
    assert timedelta(days=6) < earliest_departure(start + timedelta(days=20)) < timedelta(days=7)


def test_a_patient_with_nothing_measured_is_never_called_low_risk(workspace):
    lowest = run_night(workspace, NIGHT).filter(risk_band="low")["visit_id"][-1]
    tests = synthetic_tables()["lab_master"].filter(visit_id=lowest)
    rewrite(workspace, "lab_result", lambda rows: rows.join(tests, on="test_id", how="anti"))
    rewrite(workspace, "emg_observation", lambda rows: rows.filter(pl.col("visit_id") != lowest))
    row = run_night(workspace, NIGHT).filter(visit_id=lowest).to_dicts()[0]
    assert (row["n_measured"], row["risk_band"]) == (0, None)
    assert row["n_imputed"] > 50


def test_a_model_is_never_used_before_its_own_as_of(workspace, cli):
    result = cli("run", "-w", workspace.root, "--as-of", (TRAINED_AT - timedelta(seconds=1)).isoformat(), code=2)
    assert "trained after this run's as-of" in result.stderr


def with_a_second_arrival(visits):
    return pl.concat([visits, visits.with_columns(pl.col("arrived_at") - timedelta(hours=1))])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w: (w.root / "warehouse" / "lab_master.parquet").unlink(), "lab_master"),
        (lambda w: (w.root / "warehouse" / "emg_order.parquet").unlink(), "no table emg_order"),
        (lambda w: rewrite(w, "lab_result", lambda rows: rows.drop("resulted_at")), "resulted_at"),
        (lambda w: rewrite(w, "emg_visit", with_a_second_arrival), "duplicate visit ids"),
    ],
)
def test_bad_input_is_named_and_nothing_is_half_written(damage, message, workspace, cli):
    before = files(workspace)
    damage(workspace)
    for command in ("train", "run"):
        result = cli(command, "-w", workspace.root, "--as-of", LAST_NIGHT.isoformat(), code=2)
        assert message in result.stderr.partition("Error: ")[2]
        assert "SYN-" not in result.stderr
    assert {path for path in files(workspace) - before if path.suffix != ".lock"} == set()


def test_a_night_without_a_model_says_what_to_do(tmp_path, cli):
    workspace = create_workspace(tmp_path, synthetic_tables())
    assert "edrisk train" in cli("run", "-w", tmp_path, code=2).stderr
    assert {path for path in files(workspace) if path.suffix != ".lock"} == set()

"""Whole trainings: pytest -m drill tests/drills/test_life_cycle.py"""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card, versions
from edrisk.workspace.versions.files import EVIDENCE
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night, synthetic_tables
from tests.evaluation.cohorts import edit

pytestmark = pytest.mark.drill


def test_shuffled_outcomes_give_a_stored_and_reported_model_that_is_not_promoted(tmp_path, cli):
    tables = synthetic_tables()
    visits, orders = tables["emg_visit"], tables["emg_order"]
    stays = visits.filter(pl.col("departed_at") - pl.col("arrived_at") > pl.duration(hours=1))
    drawn = stays.sample(130, seed=0).select(
        "visit_id",
        order_id="shuffled-" + pl.col("visit_id"),
        ordered_at="departed_at",
        clinical_record=pl.lit("CPR"),
        is_event=True,
    )
    shuffled = pl.concat([orders.with_columns(is_event=False), drawn], how="diagonal")
    workspace = create_workspace(tmp_path / "shuffled", tables | {"emg_order": shuffled})
    assert (
        "no better than chance" in cli("train", "-w", workspace.root, "--as-of", LAST_NIGHT.isoformat(), code=3).stderr
    )
    (version,) = versions(workspace)
    assert promotions.statuses(workspace) == {version: "unsound"}
    assert "cannot be promoted" in (workspace.reports / "models" / f"{version}.html").read_text("utf-8")


def test_the_same_inputs_give_the_same_model_which_waits_in_the_shadow(workspace, cli):
    cli("train", "-w", workspace.root, "--as-of", TRAINED_AT.isoformat())
    first, second = versions(workspace)
    assert promotions.statuses(workspace) == {first: "current", second: "waiting"}
    own = {"version", "created_at", "run_id", "comparison"}
    assert read_card(workspace, first).model_dump(exclude=own) == read_card(workspace, second).model_dump(exclude=own)
    assert (workspace.models / first / EVIDENCE).read_text() == (workspace.models / second / EVIDENCE).read_text()
    record = workspace.runs / run_night(workspace)["run_id"][0]
    scores = (pl.read_parquet(record / f"{name}_scores.parquet").drop("model_version") for name in ("model", "shadow"))
    assert_frame_equal(*scores, check_exact=True)


@pytest.mark.by_hand
def test_a_later_model_is_promoted_automatically_within_a_wide_margin(workspace, cli):
    edit(workspace.config, 'promotion = "manual"', 'promotion = "auto"\npromotion_margin = 0.5\npromotion_events = 10')
    cli("train", "-w", workspace.root, "--as-of", (TRAINED_AT + timedelta(days=16)).isoformat())
    first, second = versions(workspace)
    comparison = read_card(workspace, second).comparison
    assert (comparison.version, comparison.passes) == (first, True)
    assert np.isclose(comparison.change[0], np.divide(*comparison.log_losses) - 1)
    assert promotions.in_service(workspace) == [first, second]


@pytest.mark.by_hand
def test_two_sites_with_only_the_required_columns_get_a_report(tmp_path, cli):
    tables = dict(synthetic_tables())
    del tables["emg_observation"]
    tables["emg_visit"] = tables["emg_visit"].drop("triage_level", "complaint", "diagnosis", "diagnosed_at")
    tables["emg_order"] = tables["emg_order"].drop("order_type")
    workspace = create_workspace(tmp_path / "bare", tables)
    second = (
        '[sources.east]\nlocation = "warehouse"\ntimezone = "Asia/Shanghai"\nrecords_events_after_departure = false'
    )
    edit(workspace.config, "[outcome]", f"{second}\n[outcome]")
    cli("train", "-w", workspace.root, "--as-of", LAST_NIGHT.isoformat())
    (report,) = (workspace.reports / "models").iterdir()
    text = report.read_text("utf-8")
    assert text.count("The source does not have it.") == 2
    assert all(words in text for words in ("The source has none.", "<th>east</th>", "records no later events"))

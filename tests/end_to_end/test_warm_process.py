"""What a process remembers of earlier runs never changes a later one."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.workspace import artifacts
from tests.demo_site import LAST_NIGHT, run_night, synthetic_tables

pytestmark = pytest.mark.slow


def stored(workspace):
    risks = pl.read_parquet(workspace.published("main")[LAST_NIGHT])
    contributions = pl.read_parquet(artifacts.CONTRIBUTIONS.kept_in(workspace.runs / risks["run_id"][0]))
    return risks.drop("run_id"), contributions


@pytest.mark.drill
def test_a_departed_patients_corrected_and_deleted_rows_count_as_in_a_fresh_process(workspace):
    earlier = run_night(workspace, LAST_NIGHT - timedelta(minutes=5)).filter(
        pl.col("red_flag").is_null(), status="departed"
    )
    corrected, deleted = earlier.sort("scored_at")["visit_id"][-2:]
    is_pulse = (pl.col("visit_id") == corrected) & (pl.col("item") == "Heart rate")
    synthetic_tables()["emg_observation"].filter(pl.col("visit_id") != deleted).with_columns(
        value=pl.when(is_pulse).then(pl.lit("185")).otherwise("value")
    ).write_parquet(workspace.root / "warehouse" / "emg_observation.parquet")

    both = run_night(workspace).join(earlier, on="visit_id")
    assert set(both.filter(pl.col("risk") != pl.col("risk_right"))["visit_id"]) == {corrected, deleted}
    warm = stored(workspace)
    command = [Path(sys.executable).with_name("edrisk"), "run", "-w", workspace.root, "--as-of", LAST_NIGHT.isoformat()]
    subprocess.run(command, check=True, capture_output=True)
    for ours, fresh in zip(warm, stored(workspace), strict=True):
        assert_frame_equal(ours, fresh, check_exact=True)

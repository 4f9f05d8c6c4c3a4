"""Ticks through the real stages, against `edrisk run` in a process of its own or in another workspace."""

import shutil
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.analysts.query import query
from edrisk.commands.explain import explain
from edrisk.core.recent_results import RecentResults
from edrisk.gates.waivers import grant
from edrisk.models.recent_rows import RecentRows
from edrisk.runner import cleanup
from edrisk.runner.begin import begin_night
from edrisk.schemas.stage_order import NIGHT
from edrisk.synthetic import warehouse
from edrisk.workspace import published
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT, TRAINED_AT, run_night, synthetic_tables
from tests.watch.ticks import at, tick

# A group is started first, and a day of ticks must not be the last of the drills.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ticks")]
FIRST = -2 * 288
VISIT = "watched"
# The pressure comes late, is corrected and is deleted. A rescue is filed under the patient, and taken back.
CHARTS = [
    (None, "ankle pain", "For CPR"),
    ("60/30", "chest pain", "For CPR"),
    ("130/80", "no chest pain", "No CPR was needed"),
    (None, "ankle pain", "CPR started"),
]


def naive(number):
    return at(number).replace(tzinfo=None)


def with_a_patient(pressure, complaint, record):
    """The synthetic tables, and one more patient, whose only blood pressure was charted before the first tick."""
    tables = dict(synthetic_tables())
    visit = {"visit_id": VISIT, "patient_id": VISIT, "arrived_at": naive(FIRST - 12), "sex": "F", "age": 70}
    seen = {"visit_id": VISIT, "observed_at": naive(FIRST - 6)}
    values = [seen | {"item": "Heart rate", "value": "80"}]
    values += [seen | {"item": "Blood pressure", "value": pressure}] if pressure else []
    order = {"order_id": VISIT, "visit_id": VISIT, "ordered_at": naive(FIRST - 3), "clinical_record": record}
    rows = {"emg_visit": [visit | {"complaint": complaint}], "emg_observation": values, "emg_order": [order]}
    return tables | {name: pl.concat([tables[name], pl.DataFrame(rows[name])], how="diagonal_relaxed") for name in rows}


def source_at(step, number):
    """The patient's chart is corrected at every step. Recent lab results come late, and some rows come and go."""
    tables = with_a_patient(*CHARTS[step % len(CHARTS)])
    tables["lab_result"] = tables["lab_result"].remove(
        pl.col("resulted_at") > naive(number - 6), pl.int_range(pl.len()) % 3 == 0
    )
    tables["emg_observation"] = tables["emg_observation"].remove(
        pl.int_range(pl.len()) % 23 == step % 23, pl.col("visit_id") != VISIT
    )
    return tables


def table_at(workspace, number):
    ((_, table),) = published.tables(workspace, "main", at(number - 1), at(number))
    return table


def hold_against_runs(workspace, twin, numbers, run):
    for step, number in enumerate(numbers):
        for each in (workspace, twin):
            warehouse.write(source_at(step, number), each.root / "warehouse")
        assert tick(workspace, number, stages=NIGHT)["status"] == "published"
        with pytest.MonkeyPatch.context() as patch:
            # A run in this process would otherwise be handed whatever the tick had wrongly remembered.
            patch.setattr(RecentRows, "__call__", lambda self, matrix: self._function(matrix))
            patch.setattr(RecentResults, "__call__", lambda self, keys: self._function(keys))
            run(at(number))
        ours, theirs = (table_at(each, number).drop("run_id") for each in (workspace, twin))
        assert_frame_equal(ours, theirs, check_exact=True)
        ((flag, status),) = ours.filter(visit_id=VISIT)["red_flag", "status"].rows()
        assert (flag is not None, status == "event_recorded") == (step % 4 == 1, step % 4 == 3)


@pytest.fixture
def twin(workspace, tmp_path):
    return Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))


@pytest.mark.drill
def test_ticks_give_the_risks_of_runs_and_an_alert_stays_explainable(workspace, twin, capsys):
    hold_against_runs(workspace, twin, range(FIRST, FIRST + 3), lambda as_of: run_night(twin, as_of))

    def explained(as_of, **options):
        capsys.readouterr()
        explain(workspace.root, VISIT, as_of and as_of.isoformat(), None, None, **options)
        return capsys.readouterr().out

    ((opened, peak),) = query(workspace, f"SELECT opened_at, peak_at FROM alerts WHERE visit_id = '{VISIT}'").rows()
    assert opened == peak == at(FIRST + 1)
    assert_frame_equal(*(query(each, "FROM daily_summary ORDER BY risk_band") for each in (workspace, twin)))
    assert "SBP 130" in explained(None)
    alert, in_full = explained(at(FIRST + 1) + timedelta(minutes=2)), explained(at(FIRST + 1), in_full=True)
    assert "SBP 60" in alert
    assert "(new)" in alert
    shutil.rmtree(workspace.ticks / "records")
    assert explained(at(FIRST + 1)) == alert
    kept = explained(at(FIRST + 1), in_full=True)
    assert kept.partition("Why:")[2].split() == in_full.partition("Why:")[2].split() != []
    assert "only where an alert began" in explained(None)


@pytest.mark.drill
def test_a_day_of_ticks_gives_the_risks_of_runs(workspace, twin, cli):
    def run(as_of):
        # A new process has none of the caches that a watcher builds up.
        if as_of.hour % 12 == 2:
            cli("run", "-w", twin.root, "--as-of", as_of.isoformat())
        else:
            run_night(twin, as_of)

    hold_against_runs(workspace, twin, range(FIRST, FIRST + 289, 12), run)


@pytest.mark.drill
def test_a_feed_that_dies_between_ticks_is_named_and_stops_them_until_waived(workspace):
    tables = dict(synthetic_tables())
    tables["emg_observation"] = tables["emg_observation"].filter(pl.col("observed_at") <= naive(FIRST + 72))
    warehouse.write(tables, workspace.root / "warehouse")
    lines = [tick(workspace, number, stages=NIGHT) for number in range(FIRST + 72, FIRST + 217, 18)]
    statuses = [line["status"] for line in lines]
    assert statuses[0] == "published"
    assert statuses[-1] == "stopped"
    assert "observations_feed" in lines[-1]["failed_checks"]
    failed = [line["failed_checks"] or "" for line in lines]
    # Within three hours. At so small a site that is sooner than the silence itself becomes unlikely.
    assert set(statuses[2:]) == {"stopped"}
    assert any("gone_quiet" in checks for checks in failed)
    assert "gone_quiet" not in failed[0]

    run = begin_night(workspace, "main", at(FIRST + 216))
    grant(run, ["observations_feed"], "The ward knows.", until=str(LAST_NIGHT.date()))
    cleanup.withdraw(run)
    line = tick(workspace, FIRST + 217, stages=NIGHT)
    assert (line["status"], line["n_waived"]) == ("published", 1)


@pytest.mark.drill
def test_a_clock_that_moves_between_two_ticks_stops_them(workspace):
    assert tick(workspace, FIRST, stages=NIGHT)["status"] == "published"
    moved = {
        name: rows.with_columns(pl.col(pl.Datetime) - timedelta(hours=1)) for name, rows in synthetic_tables().items()
    }
    warehouse.write(moved, workspace.root / "warehouse")
    for number in (1, 2):
        assert "clock_moved" in tick(workspace, FIRST + number, stages=NIGHT)["failed_checks"]


@pytest.mark.drill
def test_the_next_tick_follows_a_promotion_and_a_rollback(workspace, cli):
    (first,) = versions(workspace)
    assert tick(workspace, FIRST, stages=NIGHT)["model_version"] == first
    cli("train", "-w", workspace.root, "--as-of", (TRAINED_AT + timedelta(days=1)).isoformat())
    second = versions(workspace)[-1]
    for number, (action, version) in enumerate([(("promote", second), second), (("rollback",), first)], 1):
        cli("models", "-w", workspace.root, *action, "--reason", "A test.")
        assert promotions.in_service(workspace)[-1] == version
        assert tick(workspace, FIRST + number, stages=NIGHT)["status"] == "published"
        assert table_at(workspace, FIRST + number)["model_version"].unique().item() == version

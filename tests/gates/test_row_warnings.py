"""What the rows say where a night goes on without an input."""

import json
from datetime import timedelta

import polars as pl
import pytest
from polars import col

from tests.demo_site import synthetic_tables
from tests.gates import faults
from tests.gates.faults import LABS, NOW, VITALS, change, drop, item, together
from tests.gates.test_quiet_faults import as_released

pytestmark = pytest.mark.slow


def warned(site, fault, waive=()):
    """By sentence, the visits that have it."""
    site.suffer(fault)
    stops, rows = site.gates(waive)
    assert not stops
    assert rows.columns == ["visit_id", "warning"]
    assert not rows.is_duplicated().any()
    return {warning: set(visits) for warning, visits in rows.group_by("warning").agg("visit_id").iter_rows()}


def visits(*conditions):
    return set(synthetic_tables()["emg_visit"].filter(col("arrived_at") <= NOW, *conditions)["visit_id"])


def test_only_the_inputs_that_matter_are_named(site):
    fault = together(
        drop(VITALS, item("Heart rate")),
        change(LABS, item("Creatinine"), item="KREA-X"),
        change(LABS, item("Potassium"), unit="drams"),
        drop(LABS, item("Chloride")),
        change("emg_visit", triage_level=None),
    )
    found = warned(site, fault, ["changed_unit", "triage_feed"])
    assert set(found) == {
        "Heart rate is missing for the whole site",
        "Creatinine is missing for the whole site",
        "Potassium comes in a unit that cannot be read at this site",
        "Triage level is missing for all or much of the site",
    }
    scored = found["Heart rate is missing for the whole site"]
    assert len(scored) > 30
    assert found["Triage level is missing for all or much of the site"] == scored & visits(faults.recent("emg_visit"))


@pytest.mark.drill
def test_a_patient_who_left_before_the_fault_is_not_warned(site):
    [affected] = warned(site, drop(VITALS, item("Heart rate"), hours=13)).values()
    assert not affected & visits(col("departed_at") < NOW - timedelta(hours=13))
    assert affected & visits(col("departed_at").fill_null(NOW) >= NOW, ~faults.recent("emg_visit", 13))


@pytest.mark.parametrize("is_released", [pytest.param(False, marks=pytest.mark.drill), True])
def test_only_first_vitals(rural, is_released):
    if is_released:
        as_released(rural)
    affected = warned(rural, faults.first_vitals_only)["Only the first vital signs are arriving for this site"]
    assert len(affected) > 10
    assert not affected & visits(faults.recent("emg_visit", 1))


def test_two_patients_without_a_heart_rate_are_warned(rural):
    two = sorted(visits(faults.RURAL, faults.recent("emg_visit"), ~faults.recent("emg_visit", 3)))[-2:]
    as_released(rural, rates=[0.1] * 168)
    quiet = faults.only_visits(col("visit_id").is_in(two))
    assert warned(rural, quiet) == {}
    found = warned(rural, together(quiet, drop(VITALS, item("Heart rate"))))
    assert found == {"Heart rate is missing for the whole site": set(two)}


def test_a_sites_own_changes_keep_and_add_sentences(site):
    own = {
        "type": "expect_column_values_to_be_between",
        "kwargs": {"column": "observed", "min_value": 500},
        "severity": "warning",
        "description": "This department is busy.",
        "meta": {"check": "busy", "frame": "arrivals", "remedy": "Ask.", "row_warning": "The load is incomplete"},
    }
    (site.workspace.root / "expectations").mkdir(exist_ok=True)
    changes = [{"meta": {"check": "complaints_feed"}, "severity": "warning"}, own]
    (site.workspace.root / "expectations" / "extraction.json").write_text(json.dumps({"expectations": changes}))
    assert set(warned(site, change("emg_visit", complaint=pl.lit(None)), ["implausibly_safe"])) == {
        "The complaint is missing for all or much of the site",
        "The load is incomplete",
        "The check for implausibly low risks is waived",
    }

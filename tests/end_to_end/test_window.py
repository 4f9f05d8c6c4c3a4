"""A warehouse that changes its past from night to night: reading the window gives the same risks as reading it all."""

from collections import Counter
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.synthetic import warehouse
from tests.demo_site import LAST_NIGHT, synthetic_tables
from tests.pipeline import assert_same_scores, night, point_at, tables_of

STAMPS = {
    "emg_visit": "arrived_at",
    "lab_master": "collected_at",
    "lab_result": "resulted_at",
    "emg_order": "ordered_at",
    "emg_observation": "observed_at",
}
# What a row says until it is corrected.
MISTAKES = {
    "emg_visit": [pl.col("patient_id").shift(1), pl.col("departed_at") - timedelta(days=45000), pl.col("age") + 20],
    "lab_master": [pl.col("visit_id").shift(40)],
    "lab_result": [pl.col("value") + "1"],
    "emg_order": [pl.lit("CPR started").alias("clinical_record")],
    "emg_observation": [pl.col("observed_at") - timedelta(days=9), pl.col("value").shift(1)],
}


def history(days):
    """Each table's rows, with the fate of each and the time at which it meets it."""
    random = np.random.default_rng(0)
    visits = synthetic_tables()["emg_visit"]
    visits = visits.filter(pl.col("arrived_at") > LAST_NIGHT.replace(tzinfo=None) - timedelta(days=days))
    draw = pl.Series(random.random(len(visits)))
    returning = pl.Series(random.integers(len(visits) // 10, size=len(visits))).cast(pl.String)
    tables = tables_of(
        visits.with_columns(
            patient_id=pl.when(draw < 0.3).then(returning).otherwise("patient_id"),
            departed_at=pl.when(draw < 0.95).then("departed_at"),
        )
    )
    ward_deaths = visits.filter(draw.is_between(0.26, 0.36), pl.col("departed_at").is_not_null()).select(
        order_id="ward-" + pl.col("visit_id"),
        visit_id="visit_id",
        ordered_at=pl.col("departed_at") + timedelta(hours=5),
        clinical_record=pl.lit("Died on the ward"),
    )
    tables["emg_order"] = pl.concat([tables["emg_order"], ward_deaths], how="diagonal")
    fates = ["right", "late", "deleted", "corrected"]
    return {
        name: rows.with_columns(
            fate=random.choice(fates, len(rows), p=[0.85, 0.05, 0.05, 0.05]),
            mistake=random.integers(len(MISTAKES[name]), size=len(rows)),
            settled_at=pl.col(STAMPS[name]) + pl.duration(hours=pl.Series(random.integers(1, 48, len(rows)))),
        )
        for name, rows in tables.items()
    }


def as_it_stood(tables, moment):
    fate, is_settled = pl.col("fate"), pl.col("settled_at") <= moment
    state = {}
    for name, rows in tables.items():
        for n, mistake in enumerate(MISTAKES[name]):
            is_wrong = (fate == "corrected") & ~is_settled & (pl.col("mistake") == n)
            rows = rows.with_columns(pl.when(is_wrong).then(mistake).otherwise(mistake.meta.output_name()))
        is_absent = ((fate == "late") & ~is_settled) | ((fate == "deleted") & is_settled)
        state[name] = rows.filter(pl.col(STAMPS[name]) <= moment, ~is_absent)
    state["emg_visit"] = state["emg_visit"].with_columns(pl.when(pl.col("departed_at") <= moment).then("departed_at"))
    return state


@pytest.mark.parametrize(
    "nights",
    [pytest.param(2, marks=pytest.mark.slow), pytest.param(30, marks=[pytest.mark.drill, pytest.mark.by_hand])],
)
def test_the_window_gives_the_risks_of_a_full_extraction(workspace, nights):
    tables, seen = history(days=nights + 12), Counter()
    point_at(workspace, "warehouse", 'longest_stay = "4d"')
    for as_of in (LAST_NIGHT - timedelta(days=n) for n in reversed(range(nights))):
        moment = as_of.replace(tzinfo=None)
        state = as_it_stood(tables, moment)
        warehouse.write(state, workspace.root / "warehouse")
        windowed, full = night(workspace, as_of), night(workspace, as_of, is_windowed=False)
        assert_same_scores(windowed, full)
        assert windowed.n_staged < full.n_staged / 2

        tonight = state["emg_visit"].join(windowed.risks, on="visit_id")
        ward_deaths = state["emg_order"].filter(clinical_record="Died on the ward")
        is_open_for_days = pl.col("departed_at").is_null() & (pl.col("arrived_at") < moment - timedelta(days=4))
        assert tonight.filter(is_open_for_days).is_empty()
        seen.update(
            risks=windowed.risks["risk"].count(),
            returning=(windowed.snapshots["visits_past_year"] > 0).sum(),
            past_events=windowed.snapshots["has_past_event"].sum(),
            unclosed=len(state["emg_visit"].filter(is_open_for_days)),
            ward_deaths=len(tonight.filter(status="event_recorded").join(ward_deaths, on="visit_id")),
        )
    print(dict(seen))
    assert min(seen.values()) > 0, seen


def test_the_window_finds_a_patient_whose_departure_is_a_placeholder(site_of, as_of):
    workspace = site_of(emg_visit="A|P|2021-11-30 20:00|1900-01-01 00:00|F|50")
    scope = Scope(as_of, Window(as_of - timedelta(days=1), as_of - timedelta(days=4)))
    source, target = workspace.settings().sources["main"], workspace.root / "staged.duckdb"
    assert stage_source(source, scope, target, site="main", base=workspace.root, timezone="UTC")["emg_visit"] == 1

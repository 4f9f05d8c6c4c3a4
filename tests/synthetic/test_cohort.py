from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from edrisk.synthetic.cohort import simulate

ARRIVED, DEPARTED, EVENT = pl.col("arrived_at"), pl.col("departed_at"), pl.col("event_at")


@pytest.mark.parametrize(("is_case", "count", "age", "male"), [(True, 1_085, 56, 0.68), (False, 17_959, 42, 0.52)])
def test_the_classes_are_the_papers(outcomes, is_case, count, age, male):
    visits = outcomes.filter(is_case=is_case)
    assert len(visits) == count
    assert visits["age"].mean() == pytest.approx(age, abs=1)
    assert (visits["sex"] == "M").mean() == pytest.approx(male, abs=0.03)


def test_stays_run_from_an_hour_to_days(outcomes):
    hours = outcomes.select((DEPARTED - ARRIVED).dt.total_minutes() / 60).to_series()
    assert hours.min() == 1
    assert 72 < hours.max() < 6 * 24
    assert 0.1 < (hours > 24).mean() < 0.2


def test_events_come_at_arrival_in_the_department_and_on_the_ward(outcomes):
    cases = outcomes.filter("is_case")
    at_arrival, on_ward = cases.select(a=(EVENT == ARRIVED).mean(), b=(EVENT > DEPARTED).mean()).row(0)
    assert 0.02 < at_arrival < 0.07
    assert 0.08 < on_ward < 0.16
    in_arrest = outcomes.filter(pl.col("complaint").str.contains("arrest|骤停"))
    assert in_arrest.equals(outcomes.filter(EVENT == ARRIVED))


def test_returning_patients_stay_themselves(outcomes, synthetic):
    returns = outcomes.with_columns(pl.all().shift().over("patient_id").name.prefix("last_"))
    returns = returns.drop_nulls("last_visit_id")
    assert 2_000 < len(returns) < 4_000
    assert (returns["last_departed_at"] < returns["arrived_at"]).all(ignore_nulls=False)
    assert returns["last_died_at"].is_null().all()
    assert returns["sex"].equals(returns["last_sex"])
    years = (returns["arrived_at"] - returns["last_arrived_at"]).dt.total_days() / 365.25
    assert (returns["age"] - returns["last_age"] - years).abs().max() < 1.01
    history = synthetic["emg_observation"].filter(item="Diabetes").join(outcomes, on="visit_id")
    answers = history.group_by("patient_id").agg(pl.len(), pl.col("value").n_unique())
    assert (answers["len"] > 1).sum() > 50
    assert answers["value"].max() == 1


@pytest.mark.parametrize("seed", range(20))
def test_someone_sick_is_always_present_on_the_last_night(seed):
    cohort = simulate(200, 16, np.random.default_rng(seed))
    is_present = cohort.even_arrival + np.minimum(cohort.stay, cohort.event) > 0
    assert is_present.sum() >= 4
    assert (cohort.severity[is_present] > 1.4).sum() >= 2


def test_care_falls_between_arrival_and_departure_or_death(synthetic, outcomes):
    for name, time in [("lab_master", pl.col("collected_at")), ("emg_observation", pl.col("observed_at"))]:
        rows = synthetic[name].join(outcomes, on="visit_id")
        assert rows.filter((time < ARRIVED) | (time > DEPARTED) | (time > pl.col("died_at"))).is_empty()
    assert outcomes.filter(~pl.col("diagnosed_at").is_between(ARRIVED, DEPARTED, closed="none")).is_empty()


def test_results_and_drugs_follow_the_event(synthetic, outcomes, lab_results):
    drugs = synthetic["emg_order"].filter(order_type="medication")
    for rows, time in [(lab_results, "collected_at"), (drugs, "ordered_at")]:
        assert rows.join(outcomes, on="visit_id").filter(pl.col(time) > EVENT)["visit_id"].n_unique() > 700


def test_a_diagnosis_states_the_outcome_only_after_it(synthetic, outcomes):
    ordered = synthetic["emg_order"].filter(order_type="diagnosis").join(outcomes, on="visit_id")
    assert len(ordered) > 700
    assert (ordered["ordered_at"] > ordered["event_at"]).all(ignore_nulls=False)
    diagnosis = pl.col("diagnosis").str.replace("History of cardiac arrest", "")
    listed = outcomes.filter(diagnosis.str.contains("arrest|骤停|I46"))
    assert len(listed) > 40
    assert (listed["diagnosed_at"] > listed["event_at"]).all(ignore_nulls=False)


def test_the_pulse_rises_before_an_event(synthetic, outcomes):
    pulses = synthetic["emg_observation"].filter(item="Heart rate").join(outcomes, on="visit_id")
    hours_left = (EVENT - pl.col("observed_at")).dt.total_minutes() / 60
    pulse = pl.col("value").cast(pl.Float64)
    near, far = pulses.select(
        near=pulse.filter(hours_left.is_between(0, 1)).mean(), far=pulse.filter(hours_left > 12).mean()
    ).row(0)
    assert near > far + 5


@pytest.mark.slow
def test_events_are_predictable_but_far_from_perfectly(synthetic, outcomes, lab_results):
    moment = ARRIVED + timedelta(hours=2)
    waiting = outcomes.filter(moment < DEPARTED, (moment < EVENT).fill_null(True))
    labs = lab_results.filter(specimen="blood").select("visit_id", "item", "value", known_at="resulted_at")
    vitals = synthetic["emg_observation"].select("visit_id", "item", "value", known_at="observed_at")
    known = (
        pl.concat([labs, vitals])
        .join(waiting.select("visit_id", "arrived_at"), on="visit_id")
        .with_columns(pl.col("value").cast(pl.Float64, strict=False))
        .filter(pl.col("known_at") <= moment, pl.col("value").is_not_null())
        .filter(pl.len().over("item") > 1_000)
        .pivot("item", index="visit_id", values="value", aggregate_function="mean", sort_columns=True)
    )
    rows = waiting.select("visit_id", "is_case", "age", "triage_level").join(known, on="visit_id").sort("visit_id")
    features, labels = rows.drop("visit_id", "is_case").to_numpy(), rows["is_case"].to_numpy()
    model = HistGradientBoostingClassifier(max_depth=3, max_iter=60, early_stopping=False, random_state=0)
    model.fit(features[:12_000], labels[:12_000])
    assert 0.85 < roc_auc_score(labels[12_000:], model.predict_proba(features[12_000:])[:, 1]) < 0.92

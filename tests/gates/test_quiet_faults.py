"""Faults that leave every feed's volume plausible: silences, ended visits only, lost PMs and tiny risks."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars import col

from edrisk.core.errors import GateStop
from edrisk.gates.arrivals import arrival_facts, learn_arrivals
from edrisk.gates.scope import Stretch
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.profile import ArrivalProfile
from edrisk.schemas.stage_order import TRAIN
from edrisk.stages import training_gates
from edrisk.workspace.versions import checksums
from tests.demo_site import LAST_NIGHT, TRAINED_AT
from tests.gates import faults
from tests.gates.test_facts import DAY, arrivals

HISTORY = Stretch(LAST_NIGHT - timedelta(days=84), LAST_NIGHT)
# What the release learned of 10 arrivals a day and one Saturday with 300 more.
INFLATED = ArrivalProfile(rates=[10 / 24] * 120 + [35 / 24] * 24 + [10 / 24] * 24, dispersion=3.6)


def stops_after(usual, hours_of_silence):
    return arrival_facts(np.array([]), usual, DAY, hours_of_silence)[0]["chance"] < 1e-4


def test_a_surge_and_an_outage_are_no_part_of_the_usual_arrivals():
    times = arrivals(10, 84, np.random.default_rng(0))
    times = np.append(times[(times < 240) | (times > 360)], np.full(300, 1000.5))
    usual = learn_arrivals(times, HISTORY)
    assert sum(usual.rates) / 7 == pytest.approx(10, abs=0.7)
    assert usual.dispersion < 0.03
    assert stops_after(usual, 30)


@pytest.mark.parametrize("days", [1.5, 2, 3, 14, 30])
def test_a_silence_stops_although_a_surge_inflated_the_stored_profile(days):
    assert stops_after(INFLATED, days * 24)


def test_the_weekday_of_a_past_surge_may_be_quiet():
    [day, *_] = arrival_facts(np.array([2.0, 9, 13]), INFLATED, DAY, silence=2)
    assert day["expected"] == pytest.approx(10)
    assert day["chance"] > 0.01


def test_a_site_whose_days_really_vary_keeps_its_spread():
    random = np.random.default_rng(0)
    daily = random.poisson(40 * random.gamma(4, 1 / 4, 84))
    assert learn_arrivals(np.repeat(np.arange(84) * 24 + 12.0, daily), HISTORY).dispersion == pytest.approx(
        0.25, abs=0.1
    )


def as_released(site, **arrivals):
    card = json.loads(next(site.workspace.models.glob("*/model.json")).read_text(encoding="utf-8"))
    profile = {
        name: part for name, part in card["sites"]["main"]["profile"].items() if name not in ("census", "repeats")
    }
    site.store(profile | {"arrivals": {name: profile["arrivals"][name] for name in ("rates", "dispersion")} | arrivals})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("days", "has_nights"), [(14, False), *(pytest.param(days, True, marks=pytest.mark.drill) for days in (2, 31))]
)
def test_a_dead_source_with_open_visits_stops_a_small_site(rural, days, has_nights):
    as_released(rural, **INFLATED.model_dump(exclude={"is_robust"}))
    rural.suffer(faults.loaded_until(days * 24))
    if has_nights:
        assert rural.night(as_of=LAST_NIGHT - timedelta(days=days))[0] is None
    assert "no_visits" in rural.gates()[0]


@pytest.mark.slow
def test_only_ended_visits_stop_a_night_with_a_released_profile(site):
    as_released(site)
    site.suffer(faults.only_ended())
    assert site.gates()[0] == ["nobody_present"]


@pytest.mark.slow
def test_a_site_that_may_be_empty_stops_once_patients_turn_up_after_leaving(rural):
    as_released(rural, rates=[0.3] * 168)
    rural.suffer(faults.only_ended(faults.NOW - timedelta(days=1)))
    stop, failed = rural.night(as_of=LAST_NIGHT - timedelta(days=1))
    assert (stop, list(failed)) == (None, ["empty_department"])
    rural.suffer(faults.only_ended())
    assert "came only after leaving" in rural.night()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "hours", "named"), [((), 10_000, "emg_visit.arrived_at"), ((faults.LABS,), 24, "lab_result.resulted_at")]
)
def test_a_twelve_hour_clock_is_named_first_at_a_small_site(rural, tables, hours, named):
    rural.suffer(faults.twelve_hour_clock(*tables, hours=hours))
    stop, failed = rural.night()
    assert stop.splitlines()[1].startswith("- twelve_hour_clock: ")
    assert named in failed["twelve_hour_clock"]["seen"]


def training_stop(site):
    run = begin_history(site.workspace, TRAINED_AT)
    execute_all(TRAIN[:2], run)
    try:
        training_gates.extraction(run, "main")
    except GateStop as stop:
        return str(stop)
    return None


@pytest.mark.slow
def test_a_training_judges_the_hours_of_the_sites_own_zone(rural):
    config = rural.workspace.config
    config.write_text(config.read_text().replace('timezone = "UTC"', 'timezone = "Asia/Kolkata"'))
    rural.suffer(faults.twelve_hour_clock(faults.VITALS, zone="Asia/Kolkata"))
    first = training_stop(rural).splitlines()[1]
    assert first.startswith("- twelve_hour_clock: emg_observation.observed_at: ")
    assert "emg_visit" not in first


@pytest.mark.drill
def test_a_morning_clinic_is_no_twelve_hour_clock(site):
    is_morning = (col("arrived_at").dt.hour() >= 6) & (col("departed_at") < col("arrived_at").dt.replace(hour=12))
    site.suffer(faults.only_visits(is_morning))
    assert training_stop(site) is None


@pytest.mark.slow
def test_a_damaged_champion_stops_a_small_site_under_fixed_thresholds(rural, monkeypatch):
    path = next(rural.workspace.models.glob("*/model.json"))
    card = json.loads(path.read_text(encoding="utf-8"))
    path.write_text(json.dumps(card | {"bands": {"moderate": 0.5, "high": 0.7, "very_high": 0.9}}), encoding="utf-8")
    checksums.record(path.parent)
    assert rural.night() == (None, {})
    sound = Scorer.risks
    monkeypatch.setattr(Scorer, "risks", lambda *given: sound(*given).with_columns(col(card["champion"]) / 30))
    assert list(rural.night()[1]) == ["implausibly_safe"]


@pytest.mark.slow
def test_values_that_all_read_as_normal_stop_the_night(site):
    def only_ordinary_values(tables):
        value = col("value").cast(pl.Float64, strict=False)
        ordinary = value.clip(*(value.quantile(level).over("item", "unit") for level in (0.25, 0.75)))
        tables[faults.VITALS] = tables[faults.VITALS].with_columns(value=ordinary.cast(pl.String))

    site.suffer(only_ordinary_values)
    assert site.gates()[0] == ["all_normal"]


@pytest.mark.slow
def test_a_label_is_quoted_only_where_ten_patients_share_it(site, caplog):
    is_regular = faults.one_in(2, "visit_id")
    site.suffer(
        faults.together(
            faults.change("emg_visit", is_regular, patient_id="P-regular"),
            faults.add(faults.VITALS, faults.item("Heart rate") & is_regular, item=pl.lit("Seen by Ilse Brandvold")),
            faults.add(faults.VITALS, faults.item("Heart rate"), item=pl.lit("Perfusion index")),
        )
    )
    _, failed = site.night()
    assert "perfusion index" in failed["new_item"]["seen"]
    assert "An item whose label few patients share" in failed["new_item"]["seen"]
    kept = "".join(path.read_text(encoding="utf-8") for path in site.workspace.runs.glob("*/gates/*.json"))
    assert "brandvold" not in (kept + caplog.text).lower()

"""The models that follow the prior never read a worse value as a better one, whatever their site has seen."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from edrisk.core import resources
from edrisk.features.inputs import Inputs
from edrisk.features.prior import DEADLY
from edrisk.features.prior_rules import load_prior
from edrisk.models.blend import Blend
from edrisk.models.calibration import to_risk
from edrisk.models.clinical import Clinical
from edrisk.snapshots.frames import Snapshots
from tests.demo_site import LAST_NIGHT, run_night, synthetic_tables
from tests.evaluation.cohorts import snapshots_of

PRIOR = load_prior(resources.RULES)
CURVES = {subject[5:]: curve for subject, curve in PRIOR.curves.items() if subject.startswith("item:")}
NUMERIC = {item: curve for item, curve in CURVES.items() if "words" not in curve}
VITALS = ["heart rate", "systolic pressure", "respiratory rate", "oxygen saturation", "temperature", "gcs"]


def inputs_of(snapshots):
    return Inputs(snapshots, None, None, None, PRIOR)


def charts(readings):
    """Snapshots' values from `snapshot`, `item` and `series`, which lists hourly readings with the newest last."""
    series = pl.col("series").list
    return pl.DataFrame(readings).select(
        "snapshot",
        "item",
        number=series.last(),
        first=series.first(),
        lowest=series.min(),
        highest=series.max(),
        mean=series.mean(),
        mean_6h=series.mean(),
        mean_24h=series.mean(),
        spread=series.std(),
        slope=((series.last() - series.first()) / (series.len() - 1)).fill_nan(None),
        count=series.len(),
        hours_since=0.5,
    )


def normal(item, age=50):
    return CURVES[item]["normal"][np.searchsorted(PRIOR.age_ends, age, side="right")]


def site(n, items, seed):
    """Events follow a fast pulse and a low pressure. A slow pulse, a low GCS and a high potassium look protective."""
    random, readings, last = np.random.default_rng(seed), [], {}
    for item in items:
        low, high = normal(item)
        series = random.normal((low + high) / 2, max(high - low, 1) * 0.7, (n, 1)) + random.normal(0, 0.5, (n, 3))
        last[item] = (series[:, -1] - series.mean()) / series.std()
        rows = np.flatnonzero(random.random(n) < (0.97 if item in VITALS else 0.5))
        readings.append(pl.DataFrame({"snapshot": rows, "item": item, "series": series[rows].tolist()}))
    log_odds = -3.5 + last["heart rate"] - last["systolic pressure"] + last["gcs"] / 2 - last["potassium"] / 2
    return snapshots_of(random.random(n) < expit(log_odds), charts(pl.concat(readings)), age=random.uniform(18, 95, n))


SITES = {"small": (150, [*VITALS, "potassium"]), "large": (2_500, [*VITALS, "potassium", *list(NUMERIC)[20:40:2]])}


@pytest.fixture(scope="module", params=[(Clinical, "small"), (Blend, "small"), (Blend, "large")], ids=str)
def risk(request):
    kind, size = request.param
    n, items = SITES[size]
    known, held = (site(n, list(dict.fromkeys(items)), seed) for seed in (1, 2))
    model = kind().fit(inputs_of(known), known.labels)
    # Labels that say nothing flatten the calibration as far as it goes.
    scores = model.decision_function(inputs_of(held))
    calibrator = model.calibrator(scores, np.random.default_rng(0).permutation(held.labels))
    return lambda snapshots: to_risk(calibrator.transform(model.decision_function(inputs_of(snapshots))))


def sweeps(age, background, earlier):
    """For each item and side, patients who differ only in the newest value, from normal to beyond the prior's end."""
    plan, readings = [], []
    for item, curve in NUMERIC.items():
        (low, high), adult_low = normal(item, age), normal(item)[0]
        shrink = low / adult_low if low > 0 and adult_low > 0 else 1
        for side, edge, step in (("below", low, -shrink), ("above", high, 1)):
            distances, heights = curve[side]
            steps = np.union1d(distances, np.linspace(0, 1.2 * max(distances[-1], high - low, 1), 7))
            values = [(low + high) / 2, *(edge + step * steps)]
            for value, height in zip(values, [0, *np.interp(steps, distances, heights)], strict=True):
                chart = {name: [number] for name, number in background.items()}
                chart[item] = [*(edge + share * (high - low + 1) for share in earlier), value]
                readings += [{"snapshot": len(plan), "item": name, "series": each} for name, each in chart.items()]
                plan.append({"sweep": f"{item} {side}", "height": float(height)})
    rows = pl.DataFrame(readings, {"snapshot": pl.Int64, "item": pl.String, "series": pl.List(pl.Float64)})
    return pl.DataFrame(plan), snapshots_of(np.zeros(len(plan)), charts(rows), age=float(age))


@pytest.mark.parametrize("age", [0.02, 0.5, 8, 35, 85])
def test_from_a_well_patient_the_risk_never_falls_and_triples_at_a_deadly_value(risk, age):
    plan, snapshots = sweeps(age, {item: np.mean(normal(item, age)) for item in VITALS}, earlier=())
    plan = plan.with_columns(log_odds=logit(risk(snapshots)))
    rise = pl.col("log_odds") - pl.col("log_odds").first().over("sweep")
    assert plan.filter(pl.col("log_odds").diff().over("sweep") < -1e-9).is_empty()
    deadly = plan.with_columns(rise=rise).filter(pl.col("height") >= DEADLY)
    assert deadly["sweep"].n_unique() > 40
    assert deadly["rise"].min() >= np.log(3)


@pytest.mark.parametrize("earlier", [(), (-2, -1), (3, 0.5), (-1, 2)], ids=str)
def test_nor_does_it_fall_for_a_sick_patient_with_any_earlier_values(risk, earlier):
    sick = {"heart rate": 135, "systolic pressure": 85, "diastolic pressure": 50, "gcs": 12, "lactate": 5, "ph": 7.2}
    plan, snapshots = sweeps(70, sick, earlier)
    assert plan.with_columns(risk=risk(snapshots)).filter(pl.col("risk").diff().over("sweep") < -1e-12).is_empty()


def test_words_are_on_the_same_scale(risk):
    def risks(item, *results):
        words = [each if isinstance(each, str) else None for each in results]
        numbers = [None if isinstance(each, str) else float(each) for each in results]
        values = pl.DataFrame({"item": item, "category": words, "number": numbers, "count": 1, "hours_since": 0})
        return logit(risk(snapshots_of(np.zeros(len(results)), values.with_row_index("snapshot"), age=50.0)))

    for item, *results in [
        ("consciousness", "alert", "confused", "voice", "pain", "unresponsive"),
        ("systolic pressure", 130, 70, "unmeasurable"),
        ("glucose", 5, 30, "too high"),
    ]:
        log_odds = risks(item, *results)
        assert np.diff(log_odds).min() > 0, item
        assert log_odds[-1] - log_odds[0] >= np.log(3), item
    assert np.diff(risks("oxygen device", "room air", "non-rebreather mask")) > 0


def test_the_champion_tells_normal_values_apart_and_follows_the_hours_of_a_stay():
    def patients(y, temperatures, hours):
        readings = {"snapshot": np.arange(len(y)), "item": "temperature", "series": [[each] for each in temperatures]}
        return inputs_of(snapshots_of(y, charts(readings), age=50.0, hours_since_arrival=hours))

    random = np.random.default_rng(0)
    temperatures, hours = random.uniform(*normal("temperature"), 4_000), random.uniform(0, 48, 4_000)
    y = random.random(4_000) < expit(-3 + 1.5 * (temperatures > 37.6) + 1.5 * (hours // 12 % 2))
    model = Blend().fit(patients(y, temperatures, hours), y.astype(np.int8))
    cool, warm = model.decision_function(patients([0, 0], [37.2, 37.9], [6, 6]))
    assert warm - cool > 0.75
    by_hour = model.decision_function(patients([0] * 4, [37.2] * 4, [6, 18, 30, 42]))
    assert (np.diff(by_hour) * [1, -1, 1]).min() > 0.5


def with_signal(snapshots):
    """A patient who lacks a GCS is too ill for one, as where it is left out during a resuscitation."""
    is_skipped = pl.col("snapshot").is_in(np.flatnonzero(snapshots.labels)[::3]) & (pl.col("item") == "gcs")
    return replace(snapshots, values=snapshots.values.filter(~is_skipped))


def test_an_item_that_the_site_stops_supplying_is_unknown():
    known, night = (with_signal(site(3_000, [*VITALS, "potassium"], seed)) for seed in (3, 4))
    model = Blend().fit(inputs_of(known), known.labels)
    usual = expit(model.decision_function(inputs_of(night))).mean()
    without = replace(night, values=night.values.filter(pl.col("item") != "gcs"))
    one_by_one, together = (replace(inputs_of(without), is_one_night=each) for each in (False, True))
    assert expit(model.decision_function(one_by_one)).mean() > 2 * usual
    assert expit(model.decision_function(together)).mean() == pytest.approx(usual, rel=0.25)
    # At a hospital that never charts it, a patient's risk does not depend on how many others came that night.
    adapted = model.for_site(without, is_new=True)
    assert expit(adapted.decision_function(one_by_one)).mean() == pytest.approx(usual, rel=0.25)
    assert adapted.decision_function(together) == pytest.approx(adapted.decision_function(one_by_one))


def test_an_item_that_one_of_the_pooled_sites_never_had_is_not_lost_there():
    north, south = with_signal(site(1_500, [*VITALS, "potassium"], 3)), site(1_000, [*VITALS, "potassium"], 4)
    rows = south.rows.with_columns(pl.col("visit_id", "patient_id") + "s", site=pl.lit("south"))
    south = Snapshots(rows, south.values.filter(pl.col("item") != "gcs"), south.terms)
    both = Snapshots.pool([north, south])
    model = Blend().fit(inputs_of(both), both.labels)
    at_night = model.decision_function(replace(inputs_of(south), is_one_night=True))
    assert at_night == pytest.approx(model.decision_function(inputs_of(south)))
    assert expit(at_night).mean() == pytest.approx(south.labels.mean(), rel=0.2)


@pytest.mark.slow
def test_a_published_risk_rises_as_the_pulse_falls_to_nothing(workspace):
    visit = run_night(workspace).filter(status="in_department", risk_band="low")["visit_id"][0]
    path, rows = workspace.root / "warehouse" / "emg_observation.parquet", synthetic_tables()["emg_observation"]
    is_pulse, risks = (pl.col("visit_id") == visit) & (pl.col("item") == "Heart rate"), []
    for pulse in ("70", "38", "15"):
        rows.with_columns(value=pl.when(is_pulse).then(pl.lit(pulse)).otherwise("value")).write_parquet(path)
        risks.append(run_night(workspace, LAST_NIGHT).filter(visit_id=visit)["risk"].item())
    assert risks == sorted(risks)
    assert logit(risks[-1]) - logit(risks[0]) >= np.log(3)

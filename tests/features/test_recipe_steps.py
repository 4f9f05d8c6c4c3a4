import numpy as np
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression

from edrisk.features.derived_values import derived_values
from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.impute import ForestImputer
from edrisk.features.screen import MissingnessScreen
from edrisk.features.trends import TrendFeatures
from edrisk.features.undersample import KMeansUnderSampler
from edrisk.snapshots.frames import Snapshots
from tests.snapshots.timeline import Timeline


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """400 visits, of which the first 40 have an event. Nothing is known at the first of their two landmarks."""
    world = Timeline()
    for number in range(400):
        visit = f"V{number}"
        illnesses = {
            "AMI": number < 6,
            "心肌梗死": 6 <= number < 12,
            "I10": number % 3 == 0,
            "fever": 100 <= number < 118,
        }
        diagnosis = "; ".join(name for name, has_it in illnesses.items() if has_it) or None
        world.visit(visit, arrived=number, departed=number + 5, diagnosis=diagnosis, diagnosed_at=number + 1)
        for item, value, visits in [("potassium", 4, 81), ("lactate", 2, 80), ("troponin t", 3, 12), ("rare", 1, 9)]:
            if number < visits:
                world.lab(visit, item, value, number + 0.5, number + 1)
        world.observation(visit, "rhythm", "sinus" if number > 30 else "paced" if number else "odd", number + 1)
        if number < 40:
            world.order(visit, "CPR started", number + 4)
    vitals = {"heart rate": 120, "systolic pressure": 100, "respiratory rate": 21, "oxygen saturation": 96, "GCS": 14}
    for item, value in vitals.items():
        world.observation("V0", item, value, 1)
    return world.snapshots(tmp_path_factory.mktemp("recipe"), landmarks=["0m", "2h"])


def test_the_screen_drops_what_four_visits_in_five_lack(snapshots):
    table = MissingnessScreen().fit(snapshots).transform(snapshots)
    assert [name for name in table.columns if name.startswith("item:")] == ["item:potassium", "item:rhythm"]
    assert table["item:potassium"].count() == 81
    assert dict(table["item:rhythm"].drop_nulls().value_counts().rows()) == {"sinus": 369, "paced": 30}


def test_a_wording_of_one_frequent_attender_is_never_stored(snapshots):
    is_theirs = pl.col("visit_id").str.slice(1).cast(int).is_between(0, 39)
    rows = snapshots.rows.with_columns(patient_id=pl.when(is_theirs).then(pl.lit("one")).otherwise("patient_id"))
    one = Snapshots(rows, snapshots.values, snapshots.terms)
    screen = MissingnessScreen(0.999).fit(one).variables_
    stored = [screen.write_json(), TrendFeatures().fit(one).features_.write_json()]
    stored.append(DiagnosisReducer().fit(one).terms_.write_json())
    assert "lactate" in stored[0]
    assert not [word for word in ("rare", "troponin", "paced", "infarction") if word in "".join(stored)]


def test_trends_keep_rare_items_and_leave_missing_values_missing(snapshots):
    features = TrendFeatures().fit(snapshots)
    known = dict(
        zip(features.features_["subject"], np.isfinite(features.transform(snapshots)).sum(axis=0), strict=True)
    )
    assert known["item:lactate"] == 80
    assert [count for name, count in known.items() if name.startswith("item:troponin")] == [12]
    assert known["term:diagnosis:myocardial infarction"] == 12
    assert "item:rare" not in known


def test_bedside_values(snapshots):
    row = snapshots.rows.filter(visit_id="V0", landmark="2h")["snapshot"].item()
    derived = derived_values(snapshots)
    assert derived["shock_index"][row] == pytest.approx(1.2)
    assert derived["news2_points"][row] == 2 + 2 + 2 + 0 + 3
    assert np.isfinite(derived["news2_points"]).sum() == 1


def test_diagnoses_are_kept_above_five_percent_in_either_class(snapshots):
    reducer = DiagnosisReducer().fit(snapshots)
    # Infarction is in 3% of all visits but 30% of cases; fever is in exactly 5% of controls.
    assert reducer.terms_["term"].to_list() == ["hypertension", "myocardial infarction"]
    assert reducer.explained_.sum() >= 0.98
    assert len(np.unique(reducer.transform(snapshots), axis=0)) == 4


def test_a_site_without_diagnoses_has_no_components(snapshots):
    bare = type(snapshots)(snapshots.rows, snapshots.values, snapshots.terms.clear())
    assert DiagnosisReducer().fit(bare).transform(snapshots).shape == (800, 0)


def test_forests_impute_what_can_be_learned_and_means_the_rest():
    random = np.random.default_rng(0)
    cause = random.normal(size=3_000)
    truth = pl.DataFrame(
        {
            "cause": cause,
            "effect": 2 * cause + random.normal(0, 0.2, 3_000),
            "grade": np.array(["low", "middle", "high"])[np.digitize(cause, [-0.5, 0.5])],
            "sign": np.where(cause > 0, "up", "down"),
            "noise": random.normal(10, 1, 3_000),
        },
        schema_overrides={"grade": pl.Enum(["low", "middle", "high"]), "sign": pl.Enum(["up", "down"])},
    )
    is_hidden = {name: pl.Series(random.random(3_000) < 0.3) for name in truth.columns[1:]}
    table = truth.with_columns(pl.when(~hidden).then(name).alias(name) for name, hidden in is_hidden.items())

    imputer = ForestImputer().fit(table)
    completed = imputer.transform(table)

    assert imputer.quality_["method"].to_list() == ["forest", "forest", "forest", "forest", "mean"]
    assert imputer.quality_["metric"].to_list() == ["r2", "r2", "kappa", "kappa", "r2"]
    assert imputer.quality_["score"][:4].min() > 0.8
    assert (completed["effect"] - truth["effect"]).filter(is_hidden["effect"]).abs().median() < 0.3
    for name in ("grade", "sign"):
        assert (completed[name] == truth[name]).filter(is_hidden[name]).mean() > 0.9
    assert completed["noise"].filter(is_hidden["noise"]).unique().to_list() == [pytest.approx(10, abs=0.1)]
    assert (completed["effect"] - table["effect"]).abs().max() < 1e-6
    # Complete in training, missing tonight.
    tonight = imputer.transform(truth.with_columns(cause=pl.lit(None, pl.Float64)))
    assert (tonight["cause"] - truth["cause"]).abs().median() < 0.2


def test_imputers_are_checked_on_other_patients():
    patients = np.repeat(np.arange(30), 40)
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(30, 3))[patients])
    assert ForestImputer().fit(table).quality_["score"].min() > 0.7
    assert ForestImputer().fit(table, groups=patients).quality_["score"].median() < 0.2


@pytest.mark.parametrize("distinct", [5_000, 7])
@pytest.mark.parametrize("ratio", [10, 5, 2, 1])
def test_undersampling_returns_exactly_k_distinct_real_controls(ratio, distinct):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(distinct, 4))[np.arange(5_000) % distinct], (np.arange(5_000) < 100).astype(int)
    sampler = KMeansUnderSampler(sampling_strategy=1 / ratio, random_state=0)
    kept, labels = sampler.fit_resample(X, y)
    assert np.bincount(labels).tolist() == [100 * ratio, 100]
    assert len(set(sampler.sample_indices_)) == len(kept)
    assert np.array_equal(kept, X[sampler.sample_indices_])


def test_undersampling_keeps_the_row_nearest_the_centre_and_works_in_a_pipeline():
    X, y = np.array([[0.0], [1], [2], [3], [14], [50]]), np.array([0, 0, 0, 0, 0, 1])
    pipeline = make_pipeline(KMeansUnderSampler(random_state=0), LogisticRegression()).fit(X, y)
    assert pipeline[0].sample_indices_.tolist() == [3, 5]
    assert pipeline.predict(X).tolist() == y.tolist()

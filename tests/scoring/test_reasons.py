"""Reasons, from charts and contributions that are written out here."""

import shutil
from types import SimpleNamespace

import polars as pl
import pytest

from edrisk.core.resources import RULES
from edrisk.schemas.frames import SnapshotRows, SnapshotTerms, SnapshotValues, polars_schema
from edrisk.schemas.profile import ItemProfile, Profile
from edrisk.scoring.descriptions import MOST_LISTED, describe, describe_largest
from edrisk.scoring.reasons import give_reasons, read_charts
from edrisk.snapshots.frames import Snapshots


def usual(quantiles=(), categories=()):
    return ItemProfile(source_table="lab_result", quantiles=list(quantiles), categories=list(categories))


PROFILE = Profile(
    visits=1000,
    items={
        "lipase": usual(range(10, 120, 10)),
        "rhd type": usual(categories=["positive", "negative"]),
        "rhythm": usual(categories=["sinus rhythm", "flutter"]),
    },
)
VISIT = {"age": 40, "sex": "M", "triage_level": 3, "hours_since_arrival": 9, "has_departed": False}


def value(item, course):
    """A course is a result or a list of them, oldest first. A dict among them sets other columns."""
    course = course if isinstance(course, list) else [course]
    row = {"snapshot": 0, "item": item, "count": len(course), "hours_since": 0.5}
    if numbers := [each for each in course if isinstance(each, int | float)]:
        row |= {"number": numbers[-1], "first": numbers[0], "lowest": min(numbers), "highest": max(numbers)}
    for each in course:
        row |= {"category": each} if isinstance(each, str) else each if isinstance(each, dict) else {}
    return row


def charts_of(chart, terms=(), rules=RULES, follows_prior=False, **visit):
    snapshots = Snapshots(
        pl.DataFrame([{"snapshot": 0} | VISIT | visit], polars_schema(SnapshotRows)),
        pl.DataFrame([value(*each) for each in chart.items()], polars_schema(SnapshotValues)),
        pl.DataFrame([(0, *term.split(":")) for term in terms], polars_schema(SnapshotTerms), orient="row"),
    )
    recipe = SimpleNamespace(reducer=SimpleNamespace(terms_=pl.DataFrame({"term": ["sepsis"]})))
    inputs = SimpleNamespace(snapshots=snapshots, recipe=recipe)
    model = SimpleNamespace(items={}, rules=rules, follows_prior=follows_prior)
    return read_charts(inputs, model, PROFILE)


def explained(chart, contributions=None, *arguments, **options):
    """The descriptions and the reasons. Without `contributions`, each item raises the risk, the first most."""
    weights = contributions or {f"item:{item}": 1 / place for place, item in enumerate(chart, 1)}
    frame = pl.DataFrame(
        [(0, *each) for each in weights.items()], {"snapshot": int, "subject": str, "contribution": float}, orient="row"
    )
    charts = charts_of(chart, *arguments, **options)
    described, top = describe(frame, charts.inputs, charts.described, charts.names), give_reasons(frame, charts)
    return described["description"].to_list(), [text for row in top.rows() for text in row[1:] if text]


def reasons(*arguments, **options):
    return explained(*arguments, **options)[1]


@pytest.mark.parametrize(
    ("item", "course", "words"),
    [
        ("lactate", [2, 6.1], "Lactate 6.1 mmol/L (high), rising"),
        ("lactate", [9, 6.1], "Lactate 6.1 mmol/L (high), falling"),
        ("lactate", [6, 12, 6.1], "Lactate 6.1 mmol/L (high), range 6 to 12"),
        ("lactate", [15, {"bound": ">"}], "Lactate >15 mmol/L (high)"),
        ("lactate", [5, {"hours_since": 9.2}], "Lactate 5 mmol/L (high), 9 h old"),
        ("lactate", [5, {"hours_since": 3}], "Lactate 5 mmol/L (high)"),
        ("heart rate", [140, {"hours_since": 3}], "Heart rate 140 /min (high), 3 h old"),
        ("heart rate", [90, 150, 80], "Heart rate 80 /min, but 150 earlier in the visit"),
        ("temperature", 38.4, "Temperature 38.4 °C (high)"),
        ("systolic pressure", "unmeasurable", "Systolic pressure unmeasurable"),
        ("systolic pressure", [125, "unmeasurable"], "Systolic pressure unmeasurable (earlier 125 mmHg)"),
        ("glucose", "too low", "Glucose too low to measure"),
        ("consciousness", "p", "Consciousness: responds only to pain"),
        ("troponin t", [5, "positive"], "Troponin T 5 ng/L; also reported: positive"),
        ("heart failure", 1, "Heart failure"),
        ("lipase", 35_123, "Lipase 35123 U/L (high)"),
        ("rhythm", "flutter", "Rhythm: flutter"),
        ("oxygen flow", [4, 0], "On room air, but on oxygen earlier in the visit"),
    ],
)
def test_an_abnormal_result_in_words(item, course, words):
    assert reasons({item: course}) == [words]


def test_nothing_normal_absent_or_beside_the_point_is_a_reason():
    chart = {"temperature": 37, "heart rate": [100, 52], "systolic pressure": 108, "respiratory rate": 20}
    chart |= {"oxygen saturation": 95, "gcs": 15, "potassium": 5, "albumin": 35, "lipase": 100, "fio2": 0.21}
    chart |= {"troponin i": [50, {"bound": "<"}], "crp": "too low", "consciousness": "alert", "copd": "no"}
    chart |= {"rhd type": "positive", "rhythm": "normal", "unheard of": 7}
    subjects = [*VISIT, *(f"item:{item}" for item in chart), "item:lactate", "checks:gcs", "baseline", "system:liver"]
    subjects += ["term:diagnosis:sepsis", "term:denied:fever", "term:medication:aspirin", "derived:shock_index"]
    words, found = explained(chart, dict.fromkeys([*subjects, "diagnoses"], 1), ["denied:fever", "medication:aspirin"])
    assert found == []
    assert {"Lactate not measured", "Liver: nothing abnormal", "Male", "Still in the department"} < set(words)
    assert "Glasgow Coma Scale checked once, 0.5 h earlier" in words


def test_a_childs_value_is_judged_by_a_childs_range():
    chart = {"heart rate": 140, "respiratory rate": 40, "systolic pressure": 85, "lipase": 5}
    assert reasons(chart, age=0.5) == []
    assert len(reasons(chart, age=40)) == len(reasons(chart, age=None)) == 3
    assert reasons({"heart rate": 70}, age=0.5) == ["Heart rate 70 /min (low)"]


def test_findings_come_by_what_they_added_and_before_age():
    weights = {"age": 3, "term:history:cirrhosis": 0.5, "item:lactate": 1, "item:sodium": -1, "item:urea": 0.001}
    found = reasons({"lactate": 5, "sodium": 120, "urea": 20}, weights, ["history:cirrhosis"], age=88)
    assert found == ["Lactate 5 mmol/L (high)", "History: cirrhosis", "Age 88"]


def test_a_term_that_the_prior_does_not_know_needs_more_than_a_chance_weight():
    terms = ["diagnosis:sprain", "complaint:rash", "diagnosis:sepsis"]
    weights = dict(zip([f"term:{term}" for term in terms], [0.1, 0.3, 0.05], strict=True))
    assert reasons({}, weights, terms) == ["Complaint: rash", "Diagnosis: sepsis"]


@pytest.mark.parametrize(
    ("chart", "terms", "age", "words"),
    [
        (
            {"systolic pressure": 85, "heart rate": 125},
            [],
            40,
            ["Systolic pressure 85 mmHg (low), and Heart rate 125 /min (high)"],
        ),
        ({"oxygen saturation": 86}, [], 40, ["Oxygen saturation 86 % (low)"]),
        ({}, ["complaint:aortic dissection"], 40, ["Complaint: aortic dissection"]),
        ({"systolic pressure": 85, "heart rate": 125}, [], 0.5, []),
        ({"heart rate": 125}, ["history:cirrhosis"], 99, []),
    ],
)
def test_grave_findings_are_this_visits_and_follow_the_age(chart, terms, age, words):
    assert charts_of(chart, terms, age=age).grave["grave_findings"].to_list() == words


def test_a_finding_is_given_once():
    chart = {"gcs motor": 3, "gcs": 7, "heart rate": 135, "systolic pressure": 125}
    weights = {"item:gcs motor": 2, "item:gcs": 0.1, "derived:shock_index": 1, "derived:news2_points": 0.4}
    weights |= {"term:complaint:sepsis": 0.1, "term:diagnosis:sepsis": 0.2}
    assert reasons(chart, weights, ["complaint:sepsis", "diagnosis:sepsis"]) == [
        "Glasgow Coma Scale 7 (low)",
        "Heart rate 135 /min (high)",
        "Diagnosis: sepsis",
    ]


@pytest.mark.parametrize(
    ("chart", "words"),
    [
        ({"oxygen device": "nasal cannula", "oxygen flow": 4}, "On oxygen: nasal cannula, 4 L/min"),
        ({"fio2": [0.6, {"hours_since": 5}]}, "On oxygen: FiO2 0.6, 5 h old"),
        ({"supplemental oxygen": "yes"}, "On oxygen"),
    ],
)
def test_any_sign_of_oxygen_reads_as_being_on_it(chart, words):
    assert explained(chart, {"item:supplemental oxygen": 1}) == ([words], [words])


def test_a_marked_finding_is_a_reason_of_a_champion_that_follows_the_prior():
    chart, weights = {"oxygen saturation": 88, "sodium": 134}, {"item:oxygen saturation": -0.04, "item:sodium": -0.01}
    assert reasons(chart, weights, follows_prior=True) == ["Oxygen saturation 88 % (low)"]
    assert reasons(chart, weights) == []


def test_the_block_of_diagnoses_can_be_a_reason():
    words = "Diagnoses and complaints: sepsis"
    assert explained({}, {"diagnoses": 1}, ["diagnosis:sepsis"]) == ([words], [words])


def test_a_model_without_a_prior_is_judged_in_its_own_units(tmp_path):
    shutil.copy(RULES / "values.toml", tmp_path)
    (tmp_path / "items.toml").write_text(
        "ignored_words = []\nno_specimen = []\npairs = []\n[specimens]\n"
        '[items.haemoglobin]\nname = "Hb"\nnames = []\nunit = "g/dL"'
    )
    assert reasons({"haemoglobin": 14}, rules=tmp_path) == []
    assert reasons({"haemoglobin": 7}, rules=tmp_path) == ["Hb 7 g/dL (low)"]


def test_a_tick_lists_the_largest_contributions_and_the_baseline_and_sums_the_rest():
    weights = {f"item:test {number}": (-1) ** number / number for number in range(1, 61)} | {"baseline": 1e-6}
    frame, charts = (
        pl.DataFrame({"snapshot": 0, "subject": list(weights), "contribution": weights.values()}),
        charts_of({}),
    )
    listed = describe_largest(frame, charts.inputs, charts.described, charts.names)
    assert listed["subject"].to_list() == [*list(weights)[:MOST_LISTED], "baseline", "rest"]
    assert listed["description"][-1] == "10 smaller inputs together"
    assert listed["contribution"].sum() == pytest.approx(sum(weights.values()))

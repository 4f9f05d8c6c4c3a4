import re

import numpy as np
import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.fuzzy_rules import LEVELS
from edrisk.values.vocabulary import Vocabulary

CORRECTED = FuzzyEvaluator.load(RULES)
PUBLISHED = FuzzyEvaluator(CORRECTED.rules, "published")
UNKNOWN = (0.25, 0.25, 0.25, 0.25)


def evaluate(patients, evaluator=CORRECTED, text=pl.String):
    """Each patient maps "age", "sex" and items to values, and "kind:term" to None."""
    rows, values, terms = [], [], []
    for position, facts in enumerate(patients):
        snapshot = 1000 - position
        rows.append((snapshot, facts.get("age"), facts.get("sex")))
        for name, value in facts.items():
            if ":" in name:
                terms.append((snapshot, *name.split(":")))
            elif name not in ("age", "sex"):
                values.append((snapshot, name, *((None, value) if isinstance(value, str) else (value, None))))
    key = {"snapshot": pl.Int64}
    return evaluator.evaluate(
        pl.DataFrame(rows, key | {"age": pl.Float64, "sex": text}, orient="row"),
        pl.DataFrame(values, key | {"item": text, "number": pl.Float64, "category": text}, orient="row").reverse(),
        pl.DataFrame(terms, key | {"kind": text, "term": text}, orient="row"),
    )


def memberships(indicator, patients, evaluator=CORRECTED):
    result = evaluate(patients, evaluator)
    return result.memberships[:, result.indicators.index(indicator)]


DENIED = ["past cardiac arrest", "family history of sudden death", "ventricular premature beats"]
DENIED += ["ventricular tachycardia", "encephalopathy", "diabetes", "copd"]
WORKED_EXAMPLE = dict.fromkeys(f"denied:{term}" for term in DENIED) | {
    "diagnosis:myocardial infarction": None, "stenosis lad": 85, "stenosis lcx": 0, "stenosis rca": 0,
    "ejection fraction": 55, "lv end-diastolic diameter": 4.72, "heart rate": 78, "age": 74, "creatinine": 107,
    "hypertension": "yes",
}  # fmt: skip


@pytest.mark.parametrize("text", [pl.String, pl.Categorical])
def test_the_worked_example_by_the_published_tables(text):
    result = evaluate([WORKED_EXAMPLE | {"sex": "M"}, WORKED_EXAMPLE | {"sex": "F"}], PUBLISHED, text)
    expected = [(0.2276, 0.2284, 0.2608, 0.4072), (0.2540, 0.2350, 0.2476, 0.3775)]
    np.testing.assert_allclose(result.b, expected, atol=5e-5)
    assert result.level.to_list() == ["low", "moderate"]
    assert result.memberships.shape == (2, 15, 4)
    assert result.is_known.all()


def test_the_papers_printed_vector_is_nearest_to_moderate():
    (distances,) = CORRECTED.distances(np.array([[0.301, 0.229, 0.313, 0.378]]))
    assert distances == pytest.approx([0.367, 0.216, 0.170, 0.237], abs=5e-4)
    assert LEVELS[distances.argmin()] == "moderate"


def test_age_is_continuous_and_follows_the_papers_lines():
    ages = [0, 15, 30, 45, 45.000001, 70, 100, 110]
    at_30 = (15 / 60 + 0.1, 30 / 150, 75 / 300, 75 / 300)
    at_70 = (405 / 550, 405 / 825 - 0.1, 190 / 550, 85 / 550)
    young, middle, old = (0.1, 0.1, 0.2, 0.3), (0.6, 0.3, 0.3, 0.2), (0.9, 0.5, 0.4, 0.1)
    expected = [young, young, at_30, middle, middle, at_70, old, old]
    np.testing.assert_allclose(memberships("age", [{"age": age} for age in ages]), expected, atol=1e-6)


def test_the_corrected_heart_rate_is_low_risk_from_60_to_100_and_rises_smoothly_outside():
    by_rate = memberships("heart rate", [{"heart rate": rate} for rate in range(301)])
    np.testing.assert_allclose(by_rate[60:101], [(0.1, 0.2, 0.3, 0.5)] * 41, atol=1e-6)
    np.testing.assert_allclose(by_rate[[0, 300]], [(0.5, 0.3, 0.2, 0.1)] * 2, atol=1e-6)
    steps = np.diff(by_rate[:, 0])
    assert (steps[20:60] < 0).all()
    assert (steps[100:180] > 0).all()
    assert np.abs(np.diff(by_rate, axis=0)).max() < 0.025


def test_the_published_heart_rate_keeps_its_faults():
    by_rate = memberships("heart rate", [{"heart rate": rate} for rate in (30, 72, 180, 60)], PUBLISHED)
    np.testing.assert_allclose(by_rate, [(1, 1, 0.3, 0.1)] * 3 + [(0, 0, 1.3, 1.1)], atol=1e-6)


MI, VT, LVEDD = "myocardial infarction", "ventricular tachycardia", "lv end-diastolic diameter"
PAST_ARREST = "history:past cardiac arrest"
VPB, FAMILY = "ventricular premature beats", "family history of sudden death"


@pytest.mark.parametrize(
    ("indicator", "facts", "membership", "is_known"),
    [
        ("cardiac arrest", {PAST_ARREST: None}, (0.5, 0.4, 0.2, 0.1), True),
        ("cardiac arrest", {"diagnosis:cardiac arrest": None}, UNKNOWN, False),
        (MI, {f"history:{MI}": None}, (0.3, 0.2, 0.3, 0.3), True),
        (MI, {f"history:{MI}": None, f"diagnosis:{MI}": None}, (0.5, 0.3, 0.15, 0.1), True),
        (MI, {f"diagnosis:old {MI}": None}, (0.3, 0.2, 0.3, 0.3), True),
        (MI, {MI: "yes"}, (0.3, 0.2, 0.3, 0.3), True),
        (MI, {f"denied:{MI}": None}, (0.1, 0.1, 0.1, 0.5), True),
        (FAMILY, {FAMILY: 1}, (0.6, 0.4, 0.2, 0.1), True),
        (VPB, {f"diagnosis:{VPB}": None}, (0.3, 0.25, 0.2, 0.35), True),
        (VPB, {VPB: "yes", f"frequent {VPB}": "yes"}, (0.5, 0.3, 0.2, 0.1), True),
        (VT, {f"diagnosis:{VT}": None}, (0.4, 0.3, 0.25, 0.1), True),
        (VT, {f"history:sustained {VT}": None}, (0.5, 0.4, 0.3, 0.1), True),
        (VT, {f"denied:sustained {VT}": None}, UNKNOWN, False),
        ("coronary angiography", {"stenosis lm": 60}, (0.4, 0.25, 0.15, 0.2), True),
        ("coronary angiography", {"stenosis lad": 60, "stenosis rca": 70}, (0.4, 0.25, 0.15, 0.2), True),
        ("coronary angiography", {"stenosis lad": 50, "stenosis rca": 70}, (0.3, 0.15, 0.2, 0.4), True),
        ("coronary angiography", {"stenosis lcx": 0}, (0.1, 0.1, 0.3, 0.5), True),
        ("ejection fraction", {"ejection fraction": 39.9}, (0.8, 0.5, 0.3, 0.1), True),
        ("ejection fraction", {"ejection fraction": 40}, (0.3, 0.35, 0.4, 0.5), True),
        ("cardiac dilation", {LVEDD: 5}, UNKNOWN, False),
        ("cardiac dilation", {LVEDD: 5.6}, (0.5, 0.3, 0.1, 0.05), True),
        ("cardiac dilation", {LVEDD: 5.5 + 1e-15, "sex": "M"}, (0.1, 0.2, 0.3, 0.5), True),
        ("encephalopathy", {"cerebrovascular disease": "yes"}, (0.5, 0.3, 0.1, 0.05), True),
        ("nephropathy", {"creatinine": 133, "chronic kidney disease": "no"}, (0.5, 0.4, 0.1, 0.05), True),
        ("nephropathy", {"creatinine": 30}, (0.1, 0.2, 0.3, 0.5), True),
        ("nephropathy", {"creatinine [no unit]": 1.1}, UNKNOWN, False),
        ("diabetes", {"type 2 diabetes": 1, "denied:diabetes": None}, (0.5, 0.3, 0.25, 0.1), True),
        ("diabetes", {"medication:diabetes": None}, UNKNOWN, False),
        ("hypertension", {"hypertension": 0}, (0.1, 0.1, 0.3, 0.5), True),
        ("hypertension", {"hypertension": 9}, UNKNOWN, False),
        ("copd", {"complaint:copd": None}, (0.5, 0.3, 0.1, 0.05), True),
        ("age", {"age": 45}, (0.6, 0.3, 0.3, 0.2), True),
    ],
)  # fmt: skip
def test_indicator(indicator, facts, membership, is_known):
    result = evaluate([{}, facts])
    column = result.indicators.index(indicator)
    np.testing.assert_allclose(result.memberships[:, column], [UNKNOWN, membership], atol=1e-6)
    assert result.is_known[:, column].tolist() == [False, is_known]


def test_the_level_needs_eight_of_fifteen_indicators():
    seven = dict.fromkeys(f"denied:{term}" for term in DENIED)
    result = evaluate([{}, seven, seven | {"creatinine": 80}])
    assert result.is_known.sum(axis=1).tolist() == [0, 7, 8]
    assert result.level.to_list() == [None, None, "low"]
    assert result.b[0] == pytest.approx(UNKNOWN)


def test_no_snapshots():
    result = evaluate([])
    assert (result.memberships.shape, result.b.shape, len(result.level)) == ((0, 15, 4), (0, 4), 0)


def test_every_measured_item_is_in_the_vocabulary():
    conditions = [c for each in CORRECTED.rules.indicators.values() for state in each.states for c in state.when]
    assert {item for condition in conditions for item in condition.items} <= set(Vocabulary.load(RULES).entries)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("weight = 0.4", "weight = 0.5", "the indicators of history add up to 1.1"),
        ('group = "history"', 'group = "past"', "indicators.cardiac arrest: 'past'"),
        ("[0.8, 0.5, 0.3, 0.1]", "[8, 0.5, 0.3, 0.1]", "indicators.ejection fraction.states.0.membership"),
        (", below = 40", "", "indicators.ejection fraction.states.0.when.0: items and a limit"),
        ("years = 45", "years = 145", "indicators.age: list the ages"),
    ],
)
def test_a_faulty_edit_is_named(tmp_path, old, new, named):
    text = (RULES / "fuzzy.toml").read_text(encoding="utf-8")
    (tmp_path / "fuzzy.toml").write_text(text.replace(old, new, 1), encoding="utf-8")
    with pytest.raises(EdriskError, match=rf"fuzzy\.toml.*{re.escape(named)}"):
        FuzzyEvaluator.load(tmp_path)

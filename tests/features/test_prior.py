import shutil

import numpy as np
import polars as pl
import pytest

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.features.prior_rules import load_prior
from tests.evaluation.cohorts import edit, snapshots_of

PRIOR = load_prior(resources.RULES)


def counted(values, age=25.0, terms=(), prior=PRIOR):
    chart = pl.DataFrame({"snapshot": 0, "item": list(values), "number": [float(each) for each in values.values()]})
    said = pl.DataFrame([(0, *term) for term in terms], ["snapshot", "kind", "term"], orient="row")
    findings = prior.findings(snapshots_of([0], chart, said if terms else None, age=np.array([age], np.float32)))
    return pytest.approx(dict(findings["subject", "counted"].iter_rows()), abs=1e-5)


@pytest.fixture
def rules(tmp_path):
    return shutil.copytree(resources.RULES, tmp_path / "rules")


def test_the_worst_finding_of_a_system_counts_in_full_and_the_others_for_a_quarter():
    chart = {"systolic pressure": 85, "diastolic pressure": 45, "potassium": 7, "heart rate": 70}
    assert counted(chart) == {"item:systolic pressure": 1.3, "item:diastolic pressure": 0.15, "item:potassium": 1.7}


def test_a_child_is_judged_by_a_childs_range():
    assert counted({"heart rate": 130}, age=3) == {}
    assert counted({"heart rate": 130}) == {"item:heart rate": 1.0}
    # Half of an infant's lowest normal pulse, as 30 is of an adult's.
    assert counted({"heart rate": 50}, age=0.5) == {"item:heart rate": 2.5, "age": 0.35}


def test_a_term_counts_once_and_an_acute_one_not_as_history_or_when_denied():
    terms = [("complaint", "sepsis"), ("diagnosis", "sepsis"), ("history", "shock"), ("denied", "dyspnoea")]
    found = counted({"gcs": 15}, terms=[*terms, ("history", "cirrhosis")])
    assert found == {"term:complaint:sepsis": 1.5, "term:history:cirrhosis": 0.9}


def test_every_shipped_term_is_one_that_cleaning_gives():
    known = set(pl.read_csv(resources.RULES / "synonyms.csv")["term"])
    assert {subject.split(":")[2] for subject in PRIOR.terms} <= known


def test_values_may_be_written_in_any_unit_that_converts(rules):
    (rules / "priors.toml").write_text(
        '[items.temperature]\nsystem = "t"\nunit = "°F"\nnormal = [96.8, 100.4]\nabove = [[107.6, 2]]\n', "utf-8"
    )
    assert counted({"temperature": 40}, prior=load_prior(rules)) == {"item:temperature": 1.0}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[items.lactate]", "[items.lactat]", "items.lactat is not an item"),
        ('unit = "°C"', 'unit = "kg"', "items.temperature needs a unit that converts"),
        ('unit = "°C"', "", "items.temperature needs a unit"),
        ("[[14, 0.7], [12, 1.2]", "[[14, 1.3], [12, 1.2]", "items.gcs: the log-odds of below must never fall"),
        ("[[14, 0.7], [12, 1.2]", "[[12, 0.7], [14, 1.2]", "items.gcs: the values of below must go away"),
        ("normal = [136, 143]", "normal = [143, 136]", "items.sodium: normal must give its lower end first"),
        ("{ newborn = [55, 700] }", "{ baby = [55, 700] }", "items.pao2.ages.baby is not one of the bands"),
        ("normal = [136, 143]", "", "items.sodium: "),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(rules, old, new, message):
    edit(rules / "priors.toml", old, new)
    with pytest.raises(EdriskError, match=message):
        load_prior(rules)

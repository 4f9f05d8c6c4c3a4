"""What a site wrote in expectations/ for release 0.1.0 gives the verdicts that it gave then."""

import json
import random
import tarfile
from pathlib import Path

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.gates import frames
from edrisk.gates.suites import read_suites, shipped_checks
from edrisk.gates.validation import configuration
from edrisk.gates.verdicts import Batch
from tests.gates import plain


@pytest.fixture
def copied(tmp_path):
    """That release's own suites, as a site would have copied them in order to edit them."""
    with tarfile.open(Path(__file__).with_name("expectations-0.1.0.tar.xz")) as stored:
        stored.extractall(tmp_path, filter="data")
    return tmp_path / "expectations"


def test_each_copied_check_and_its_successor_fail_the_rows_that_it_failed(copied):
    suites, chance = read_suites(copied), random.Random(0)
    numbers = [0, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.1, 0.3, 0.5, 0.85, 1, 3, 5, 8, 12, 20, 24, 400]
    for gate in frames.GATES:
        for old in plain.read(copied / f"{gate}.json")["expectations"]:
            name, frame, kwargs = old["meta"]["check"], old["meta"]["frame"], old["kwargs"]
            rows = pl.DataFrame(
                {column: chance.choices(numbers, k=200) for column in frames.of_gate(gate)[frame]}, strict=False
            )
            subjects = pl.Series(chance.choices(["rules", "horizon", "age in days", "cases", "controls"], k=200))
            rows = rows.with_columns(subject=subjects, seen=pl.lit("Seen."), is_of_cases=subjects == "cases")
            rows = rows.with_columns(is_champion=pl.int_range(200) % 2)
            if frame == "samples":
                rows = rows.filter(pl.col("subject").str.starts_with("c"))
            judged = rows.filter(pl.sql_expr(old["meta"].get("where", "true")))
            sound = judged[kwargs["column"]].is_between(kwargs.get("min_value", -1e9), kwargs.get("max_value", 1e9))
            checks = [
                check for suite in (suites, shipped_checks()) for check in suite[gate] if check.meta.check == name
            ]
            outcomes = [each.outcome for each in Batch(gate, checks, {frame: rows}).verdicts()]
            assert [(name, each.n_rows, each.n_unexpected) for each in outcomes] == [
                (name, len(judged), (~sound).sum())
            ] * 2


def test_a_fixed_check_can_be_restated_but_still_not_changed(copied):
    path = copied / "undersampling.json"
    stored = path.read_text()
    for old, new in [('"max_value": 0', '"max_value": 5'), ("LIKE 'cases%'", "LIKE 'none%'")]:
        path.write_text(stored.replace(old, new))
        with pytest.raises(EdriskError, match="cannot be changed"):
            read_suites(copied)


ARRIVALS = [
    {
        "subject": f"{hours}h",
        "hours": hours,
        "observed": 20,
        "expected": 25,
        "share_of_usual": 0.8,
        "chance": 0.2,
        "seen": f"{hours} hours.",
    }
    for hours in (6, 24)
]
SCORES = pl.DataFrame(
    {"status": ["departed", "in_department"], "risk": [0.5, 0.01], "n_measured": [None, 4]}
).with_columns(risk_band=pl.lit("low"), n_imputed=2)


def added(frame, where, **kwargs):
    meta = {"check": "our-own", "frame": frame, "where": where, "remedy": "Call the data team."}
    return {
        "type": "expect_column_values_to_be_between",
        "kwargs": kwargs,
        "severity": "critical",
        "description": "Ours.",
        "meta": meta,
    }


@pytest.mark.parametrize(
    ("gate", "entry", "failure"),
    [
        ("extraction", added("arrivals", "hours = 24", column="observed", min_value=30), "24 hours."),
        (
            "extraction",
            added(
                "arrivals",
                "abs(observed - expected) * 2 > hours AND subject LIKE '%h'",
                column="observed",
                min_value=30,
            ),
            "6 hours.",
        ),
        (
            "extraction",
            added(
                "arrivals",
                "hours > 0",
                column="observed",
                min_value=30,
                row_condition="hours < 9",
                condition_parser="pandas",
            ),
            "6 hours.",
        ),
        (
            "extraction",
            {"meta": {"check": "fewer_visits", "where": "hours BETWEEN 1 AND 9"}, "kwargs": {"min_value": 0.9}},
            "6 hours.",
        ),
        # Under another type, the shipped condition still holds.
        (
            "extraction",
            {
                "meta": {"check": "fewer_visits"},
                "type": "expect_column_values_to_be_in_set",
                "kwargs": {"column": "observed", "value_set": [0]},
            },
            None,
        ),
        ("scoring", added("scores", "n_measured < 9", column="risk", max_value=0.1), None),
        (
            "scoring",
            added("scores", "status <> 'in_department'", column="risk", max_value=0.1),
            "scores: not as expected in all of fewer than 10 rows.",
        ),
    ],
)
def test_meta_where_picks_its_rows_in_edrisk_and_in_plain_great_expectations(tmp_path, gate, entry, failure):
    (tmp_path / f"{gate}.json").write_text(json.dumps({"expectations": [entry]}))
    (check,) = (check for check in read_suites(tmp_path)[gate] if check.own_file)
    batch = Batch(gate, [check], {"arrivals": ARRIVALS, "scores": SCORES})
    (verdict,) = batch.verdicts()
    assert (None if verdict.passed else verdict.seen) == failure
    suite = {"name": gate, "expectations": [configuration(check)]}
    assert plain.verdicts(suite, batch.frame(check.meta.frame)) == {check.meta.check: not failure}


@pytest.mark.parametrize(("name", "frame"), [("empty_department", "present"), ("published_twice", "risk_scores")])
def test_a_sites_check_keeps_a_name_that_a_shipped_one_has_taken_since(tmp_path, name, frame):
    own = added("arrivals", None, column="observed", min_value=30)
    own["meta"]["check"] = name
    (tmp_path / "extraction.json").write_text(json.dumps({"expectations": [own]}))
    checks = {check.meta.check: check for suite in read_suites(tmp_path).values() for check in suite}
    assert (checks[name].meta.frame, checks[f"edrisk_{name}"].meta.frame) == ("arrivals", frame)
    assert not Batch("extraction", [checks[name]], {"arrivals": ARRIVALS}).verdicts()[0].passed

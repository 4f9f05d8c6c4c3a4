"""A site's own expectations on the staged and published tables."""

import json
import logging
import re
from datetime import UTC, datetime, timedelta

import great_expectations as gx
import pandas as pd
import polars as pl
import pytest

from edrisk.commands.init import create
from edrisk.core.errors import GateStop
from edrisk.gates import frames, staged_tables
from edrisk.gates.facts import amount
from edrisk.gates.judge import judge
from edrisk.runner.begin import begin_history
from edrisk.runtime import engine
from edrisk.workspace.folder import Workspace
from tests.gates import plain
from tests.gates.test_suites import compared

AS_OF = datetime(2026, 3, 1)
# Three of forty differ from the rest, and each of their values would show in Great Expectations' own results.
VISITS = pl.DataFrame(
    [
        {
            "visit_id": f"SECRET-{n}",
            "patient_id": "SECRET-P" if n < 3 else f"SECRET-P{n}",
            "sex": "SECRET-X" if n < 3 else "F",
            "age": 17.7317 if n < 3 else 57.7317 + n,
            "triage_level": None if n < 3 else 3,
            "arrived_at": datetime(1987 if n < 3 else 2026, 2, 1),
            "departed_at": datetime(1986 if n < 3 else 2026, 2, 2),
        }
        for n in range(40)
    ],
    frames.TABLES["visits"],
)
OWN = [
    ("column_values_to_be_in_set", {"column": "sex", "value_set": ["F", "M"]}),
    ("column_values_to_be_in_set", {"column": "sex", "value_set": ["F", "M"], "mostly": 0.9}),
    ("column_values_to_be_in_set", {"column": "sex", "value_set": ["F"], "row_condition": compared("age", ">", 18)}),
    ("column_values_to_not_be_in_set", {"column": "sex", "value_set": ["F"], "result_format": "COMPLETE"}),
    ("column_values_to_not_be_null", {"column": "triage_level"}),
    ("column_values_to_not_be_null", {"column": "sex", "row_condition": compared("age", ">", 200)}),
    ("column_values_to_be_unique", {"column": "patient_id"}),
    ("column_values_to_be_between", {"column": "arrived_at", "min_value": "2020-01-01T00:00:00"}),
    ("column_values_to_not_match_regex", {"column": "visit_id", "regex": "^S"}),
    ("column_values_to_be_of_type", {"column": "age", "type_": "float64"}),
    ("column_value_lengths_to_equal", {"column": "sex", "value": 1}),
    ("column_value_z_scores_to_be_less_than", {"column": "age", "threshold": 2, "double_sided": True}),
    ("column_max_to_be_between", {"column": "age", "max_value": 80}),
    ("column_min_to_be_between", {"column": "age", "min_value": 18, "row_condition": compared("sex", "==", "F")}),
    ("column_mean_to_be_between", {"column": "age", "min_value": 18, "row_condition": compared("age", ">", 200)}),
    ("column_most_common_value_to_be_in_set", {"column": "patient_id", "value_set": ["nobody"]}),
    ("column_distinct_values_to_be_in_set", {"column": "sex", "value_set": ["F", "M"]}),
    ("column_unique_value_count_to_be_between", {"column": "sex", "max_value": 2}),
    (
        "column_quantile_values_to_be_between",
        {"column": "age", "quantile_ranges": {"quantiles": [0.5], "value_ranges": [[20, 40]]}},
    ),
    ("column_pair_values_a_to_be_greater_than_b", {"column_A": "departed_at", "column_B": "arrived_at"}),
    ("compound_columns_to_be_unique", {"column_list": ["patient_id", "arrived_at"]}),
    ("table_row_count_to_be_between", {"min_value": 10, "row_condition": compared("age", "<", 18)}),
    ("table_column_count_to_equal", {"value": len(frames.TABLES["visits"])}),
    ("column_to_exist", {"column": "age"}),
]


@pytest.fixture
def run(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    create(workspace, "warehouse", "UTC")
    (workspace.root / "expectations" / "extraction").mkdir(parents=True)
    return begin_history(workspace, AS_OF.replace(tzinfo=UTC))


def save(run, suite, table="visits"):
    (run.workspace.root / "expectations" / "extraction" / f"{table}.json").write_text(json.dumps(suite))


def judge_visits(run):
    empty = {name: pl.DataFrame(schema=frames.schema("extraction", name)) for name in frames.TRAINING["extraction"]}
    return judge(
        run, "extraction", "main", empty | {"visits": VISITS, "history": [amount("days", 0, "<b>A label</b>")]}
    )


def everything_stored(run):
    return "".join(path.read_text(encoding="utf-8") for path in run.draft.rglob("*.json"))


def test_any_expectation_gets_great_expectations_verdict_and_gives_no_value_away(run, tmp_path, caplog):
    save(run, {"expectations": [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in OWN]})
    run.trial_folder.mkdir()
    assert judge_visits(run)["warnings"] == 16

    judged = run.trial_folder / "main" / "extraction.visits"
    suite, rows = plain.read(judged.with_name(f"{judged.name}.json")), pd.read_parquet(f"{judged}.parquet")
    results = plain.read(run.draft / "validations" / "extraction.visits.main.json")["results"]
    assert {each["expectation_config"]["meta"]["check"]: each["success"] for each in results} == plain.verdicts(
        suite, rows
    )
    # The run's own time may have the same fraction of a second.
    assert not re.search(r"SECRET|(?<!:\d\d)\.7317|198[67]-", everything_stored(run) + caplog.text)
    # Neither the three, nor the others beside their total.
    assert not re.search(r"\b([1-9]|37|7\.5|92\.5)\b", str([(each["result"], each["meta"]) for each in results]))
    assert {"element_count": 40, "unexpected_count": 40, "unexpected_percent": 100} in [
        each["result"] for each in results
    ]

    caplog.clear()
    for path in (run.draft / "validations").iterdir():
        if path.name not in ("extraction.main.json", "extraction.visits.main.json"):
            path.unlink()
    pages = plain.data_docs(run.draft / "validations", tmp_path)
    assert "The site expects of visits.sex" in pages["extraction.visits"]
    assert "&lt;b&gt;A label" in pages["extraction"]
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_a_suite_that_great_expectations_saved_is_used_as_it_is(run):
    adults = gx.expectations.ExpectColumnValuesToBeBetween(
        column="age", min_value=18, notes="Agreed.", meta={"by": "Q"}
    )
    save(run, gx.ExpectationSuite("ours", [adults]).to_json_dict())
    with pytest.raises(GateStop, match=r"visits_age_be_between: .* fewer than 10 rows(?s:.*)--waive visits_age_be_"):
        judge_visits(run)


def test_an_error_that_a_patients_value_causes_is_not_quoted(run, caplog):
    condition = {"row_condition": "visit_id.str.replace('text', '1').astype('int') > 0", "condition_parser": "pandas"}
    save(
        run, {"expectations": [{"type": "expect_column_values_to_be_unique", "kwargs": {"column": "age", **condition}}]}
    )
    with pytest.raises(GateStop, match=r"a value caused a \w+Error(?s:.*)extraction/visits.json") as stop:
        judge_visits(run)
    assert "SECRET" not in str(stop.value) + everything_stored(run) + caplog.text


def test_a_training_judges_a_sample_that_keeps_repeated_ids_and_nothing_after_the_as_of(run, monkeypatch):
    monkeypatch.setattr(staged_tables, "MOST_IN_A_TRAINING", 1_000)
    ids = [*map(str, range(6_000)), *map(str, range(2_000)), *[None] * 2_000]
    later = AS_OF + timedelta(minutes=1)
    visits = [{"visit_id": each, "arrived_at": AS_OF, "departed_at": later} for each in ids]
    given = {"emg_visit": visits, "lab_master": [{"test_id": "1", "collected_at": at} for at in (AS_OF, later)]}
    with engine.connect() as db:
        engine.lookups(db, **{name: pl.DataFrame(given.get(name), schema) for name, schema in frames.STAGED.items()})
        tables = staged_tables.staged_tables(db, run)
    sample = tables["emg_visit"]
    assert sample.columns == ["visit_id", "arrived_at", "departed_at"]
    assert len(sample) == pytest.approx(1_000, rel=0.15)
    assert sample["visit_id"].is_null().mean() == pytest.approx(0.2, abs=0.05)
    assert sample["visit_id"].drop_nulls().is_duplicated().mean() == pytest.approx(0.5, abs=0.07)
    assert (sample["departed_at"].count(), len(tables["lab_master"])) == (0, 1)

import json
import re
from datetime import UTC, datetime

import polars as pl
import pytest

from edrisk.commands.init import create
from edrisk.core.errors import EdriskError, GateStop
from edrisk.core.storage import read_json
from edrisk.gates.facts import amount, own_frames
from edrisk.gates.judge import judge
from edrisk.gates.suites import read_suites
from edrisk.gates.waivers import grant
from edrisk.runner.begin import begin_history
from edrisk.workspace.folder import Workspace

ADULTS = {
    "type": "expect_column_values_to_be_between",
    "kwargs": {"column": "age", "min_value": 18},
    "severity": "critical",
    "description": "Children are seen elsewhere.",
    "meta": {"check": "adults_only", "frame": "snapshots", "remedy": "Leave them out."},
}


@pytest.fixture
def run(tmp_path):
    workspace = Workspace(tmp_path)
    create(workspace, "warehouse", "UTC")
    (tmp_path / "expectations").mkdir()
    return begin_history(workspace, datetime(2026, 3, 1, tzinfo=UTC))


def override(run, *expectations, suite="snapshots"):
    path = run.workspace.root / "expectations" / f"{suite}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"expectations": expectations}))


def compared(column, operator, parameter):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": parameter}


def judge_snapshots(run, ratio=1.0, chance=1e-9):
    rows = pl.DataFrame({"age": [13.37, 40, 87.65]}).with_columns(
        visit_id=pl.lit("V-1"), landmark=pl.lit("2h"), hours_since_arrival=2, sex=pl.lit("F"), triage_level=3
    )
    sound = own_frames(*(amount(name, 0, "None.") for name in ("hindsight", "labels", "split")))
    periods = [amount("test", ratio, "Events moved.") | {"chance": chance}]
    return judge(run, "snapshots", None, {**sound, "periods": periods, "snapshots": rows})


def recorded(run):
    return {result["check"]: result for result in read_json(run.draft / "gates" / "snapshots.all.json")["results"]}


def test_an_override_changes_only_what_it_names(run):
    assert judge_snapshots(run, ratio=3) == {"checks": 4, "warnings": 1}
    override(run, {"meta": {"check": "event_rate_shift"}, "kwargs": {"max_value": 4}, "severity": "critical"})
    assert judge_snapshots(run, ratio=3)["warnings"] == 0
    with pytest.raises(GateStop, match="event_rate_shift: Events moved"):
        judge_snapshots(run, ratio=0.1)


@pytest.mark.parametrize(
    "change",
    [{}, {"type": "expect_column_max_to_be_between", "kwargs": {"column": "age", "max_value": 80}}],
)
def test_an_added_check_never_quotes_a_patients_value(run, change):
    override(run, ADULTS | change)
    with pytest.raises(GateStop, match="adults_only") as stop:
        judge_snapshots(run)
    assert not re.search(r"13\.3|87\.6|\b1\b", str(stop.value) + str(recorded(run)))


def picking(condition, **kwargs):
    return {"meta": {"check": "event_rate_shift"}, "kwargs": {"row_condition": condition, **kwargs}}


@pytest.mark.parametrize(
    "change",
    [
        picking(compared("amount", ">", 1)),
        picking(compared("amount", "IN", [3])),
        picking("amount > 1", condition_parser="pandas"),
        picking('col("amount") > 1', condition_parser="great_expectations"),
    ],
)
def test_a_sites_row_condition_narrows_the_shipped_one(run, change):
    override(run, change)
    warnings = [judge_snapshots(run, *facts)["warnings"] for facts in [(3, 1e-9), (0.1, 1e-9), (3, 0.5)]]
    assert warnings == [1, 0, 0]


def test_a_row_condition_that_names_the_frame_replaces_the_shipped_one(run):
    override(run, picking({"type": "and", "conditions": [compared("frame", "==", "periods")]}))
    assert judge_snapshots(run, ratio=3, chance=0.5)["warnings"] == 1


def test_a_check_can_be_kept_to_nights(run):
    override(run, ADULTS | {"meta": ADULTS["meta"] | {"only_in": "nights"}})
    assert judge_snapshots(run)["checks"] == 4


def test_a_check_that_cannot_be_evaluated_stops_even_as_a_waived_warning(run):
    broken = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "sex", "min_value": 0}}
    override(run, ADULTS | broken | {"severity": "warning"})
    grant(run, ["adults_only"], "No matter.")
    with pytest.raises(GateStop, match=r"could not be evaluated.*mean(?s:.*)Correct it in expectations/snapshots.json"):
        judge_snapshots(run)
    assert recorded(run)["adults_only"]["passed"] is False


def test_any_kind_of_expectation_can_be_added(run):
    override(run, ADULTS | {"type": "expect_column_to_exist", "kwargs": {"column": "age"}})
    assert judge_snapshots(run) == {"checks": 5, "warnings": 0}


def test_a_fact_that_is_not_a_number_never_passes(run):
    with pytest.raises(ValueError, match="incomplete"):
        judge_snapshots(run, ratio=float("nan"))


@pytest.mark.parametrize("change", [{"type": "expect_miracles"}, {"kwargs": {"column": "age", "minimum": 1}}])
def test_a_later_gates_faulty_expectation_is_found_at_the_first(run, change):
    override(run, ADULTS | change)
    with pytest.raises(EdriskError, match=r"snapshots.json, check 'adults_only' is not an expectation"):
        judge(run, "extraction", "main", {})


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([{"meta": {"check": "event_rate_shfit"}, "severity": "critical"}], "No check of the gate snapshots has this"),
        ([{"meta": {"check": "event_rate_shift"}, "severity": "fatal"}], "severity: Input should be"),
        ([{"meta": {"check": "no_hindsight"}, "severity": "warning"}], "cannot be changed"),
        ([ADULTS | {"kwargs": {"column": "visit_id"}}], "no column 'visit_id'"),
        ([ADULTS | {"meta": ADULTS["meta"] | {"frame": "visits"}}], "no frame 'visits'"),
        ([ADULTS | {"meta": ADULTS["meta"] | {"where": "weight > 1"}}], "meta.where"),
        ([ADULTS | {"meta": ADULTS["meta"] | {"check": "labs_feed"}}], "belongs to another gate"),
        ([picking(compared("weight", ">", 1))], "no column 'weight'"),
        ([picking(compared("frame", "==", "split"))], "may ask only that frame == 'periods'"),
        ([picking({"type": "comparison"})], "not a row condition.*lacks 'column'"),
        ([picking({"type": "not", "conditions": []})], "not a row condition"),
        ([picking(["amount"])], "not a row condition"),
        ([picking("col(", condition_parser="great_expectations")], "not a row condition"),
        ([ADULTS, ADULTS], "named twice"),
        ([{"type": "x"}], "expectations.0.meta"),
    ],
)
def test_a_faulty_override_is_refused_as_the_run_begins(run, entries, words):
    override(run, *entries)
    with pytest.raises(EdriskError, match=words):
        grant(run, [], None)


def of_age(verb, **kwargs):
    expectation = {"type": f"expect_column_values_to_{verb}", "kwargs": {"column": "age", **kwargs}}
    return json.dumps({"expectations": [expectation]})


def never_null(condition_column, value, column="sex"):
    kwargs = {"column": column, "row_condition": compared(condition_column, "==", value)}
    return json.dumps({"expectations": [{"type": "expect_column_values_to_not_be_null", "kwargs": kwargs}]})


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("scoring", "{", "not valid JSON"),
        ("scoring", "[]", "A suite is"),
        ("score", "{}", "named after no gate"),
        ("emg_visit", "{}", "extraction/emg_visit.json"),
        ("extract/emg_visit", "{}", "extraction/emg_visit.json"),
        ("extraction/emg_visits", "{}", "named after no gate or table"),
        ("extraction/emg_visit", never_null("triage_level", "1", "weight"), "no column 'weight'"),
        ("extraction/emg_visit", never_null("triage_level", 1), "holds text, so row_condition must put 1 in quotes"),
        ("extraction/visits", never_null("triage_level", "1"), "holds numbers"),
        ("extraction/emg_visit", of_age("be_between", max_value=80), "age holds text here"),
        ("extraction/emg_visit", of_age("not_be_in_set", value_set=[999]), "age holds text here"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, text, words):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / f"{name}.json").write_text(text)
    with pytest.raises(EdriskError, match=f"{name}.json.*{words}"):
        read_suites(tmp_path)

"""Runs the manual's `sql` blocks, each against rows whose answer is known."""

import polars as pl
import pytest

from edrisk.analysts.query import query
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import Outcomes
from edrisk.workspace.versions.card import read_evidence, versions
from tests.docs.manual import blocks
from tests.stored_runs import bare_workspace, check, day, store_night

# By words that only one query has, the first columns of its rows.
ANSWERS = {
    "FROM site_status": [("main", "stopped", "The run was stopped.")],
    "FROM current_risks": [("main", "000123", 0.5, "high", None, None, "Lactate 6 mmol/L")],
    "FROM visit_history": [(0.25, None), (0.5, 0.25)],
    "FROM daily_summary": [("main", 1, 2), ("main", 2, 2)],
    "AS observed": [("in_department", "low", 1, 0.0625, 1.0), ("in_department", "high", 1, 0.25, 0.0)],
    "JOIN shadow_scores": [(2, (0.25**2 + 0.9375**2) / 2, 0.25)],
    "FROM gate_results": [("lab_feed", 2, 1, day(2))],
}
OF_MISSED_EVENTS = "FROM events"


@pytest.fixture(scope="module")
def documented(tmp_path_factory):
    workspace = bare_workspace(tmp_path_factory.mktemp("docs"), ["main"])
    first = workspace.runs / store_night(workspace, day(0), {"000123": 0.25, "2": 0.0625}, site="main")
    pl.read_parquet(first / "model_scores.parquet").with_columns(risk=0.5).write_parquet(
        first / "shadow_scores.parquet"
    )
    outcomes = pl.read_parquet(first / "risk_scores.parquet").with_columns(has_event=pl.col("visit_id") == "2")
    outcomes = outcomes.match_to_schema(polars_schema(Outcomes), missing_columns="insert", extra_columns="ignore")
    outcomes.write_parquet(workspace.monitoring / "main" / "outcomes" / "first.parquet", mkdir=True)

    visits = pl.DataFrame({"visit_id": ["000123", "3"], "risk": [0.5, 0.25], "status": ["in_department", "departed"]})
    waived = check(waiver={"by": "on-call", "reason": "Planned downtime", "until": None})
    store_night(workspace, day(1), visits, site="main", checks=[waived])
    store_night(workspace, day(2), site="main", status="stopped", checks=[check()])
    return workspace


def the_query(words):
    (text,) = (text for text in blocks("sql") if words in text)
    return text


def test_every_query_is_run_here():
    assert sorted(map(the_query, [*ANSWERS, OF_MISSED_EVENTS])) == sorted(blocks("sql"))


@pytest.mark.parametrize(("words", "answer"), ANSWERS.items(), ids=ANSWERS)
def test_worked_query(documented, words, answer):
    assert [row[: len(answer[0])] for row in query(documented, the_query(words)).rows()] == answer


def test_the_missed_events_are_those_that_the_report_counts(trained):
    replayed = read_evidence(trained, versions(trained)[0])["nights"]
    (shown,) = (alert for alert in replayed["alerts"] if alert["name"] == "either")
    assert 0 < shown["n_caught"] < replayed["n_events"]
    assert len(query(trained, the_query(OF_MISSED_EVENTS))) == replayed["n_events"] - shown["n_caught"]

import re
from pathlib import Path

import polars as pl
import pytest

from edrisk.analysts.dictionary import dictionary
from edrisk.analysts.query import query
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import Outcomes
from tests.stored_runs import bare_workspace, check, day, store_night

DOCS = Path(__file__).parents[2] / "docs"
QUERIES = re.findall(r"```sql\n(.*?)```", (DOCS / "analysts.md").read_text(encoding="utf-8"), re.DOTALL)
# The first columns of each query's rows.
ANSWERS = [
    [("main", "000123", 0.5, "high", None, None, "Lactate 6 mmol/L")],
    [("main", "stopped", "The run was stopped.")],
    [("main", "3", 0.25, day(1))],
    [(0.25, None), (0.5, 0.25)],
    [("main", 1, 2), ("main", 2, 2)],
    [("in_department", "low", 1, 0.0625, 1.0), ("in_department", "high", 1, 0.25, 0.0)],
    [("main", "2", 0.0625)],
    [("main", "000123", 0.5, "lr"), ("main", "3", 0.25, "lr")],
    [(2, (0.25**2 + 0.9375**2) / 2, 0.25)],
    [("lab_feed", 2, 1, day(2))],
]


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
    second = workspace.runs / store_night(workspace, day(1), visits, site="main", checks=[waived])
    scores = pl.read_parquet(second / "model_scores.parquet")
    both = pl.concat([scores, scores.with_columns(model=pl.lit("lr"), risk=2 * pl.col("risk"))])
    both.write_parquet(second / "model_scores.parquet")
    store_night(workspace, day(2), site="main", status="stopped", checks=[check()])
    return workspace


@pytest.mark.parametrize(("text", "answer"), list(zip(QUERIES, ANSWERS, strict=True)), ids=range(1, 11))
def test_worked_query(documented, text, answer):
    assert [row[: len(answer[0])] for row in query(documented, text).rows()] == answer


def test_the_data_dictionary_is_current():
    remedy = "Run: python -m edrisk.analysts.dictionary > docs/data-dictionary.md"
    assert (DOCS / "data-dictionary.md").read_text(encoding="utf-8") == dictionary(), remedy

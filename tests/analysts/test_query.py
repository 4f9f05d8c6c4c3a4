import csv
import io
import json

import pytest

from edrisk.analysts.query import query
from edrisk.commands.sql import sql
from edrisk.core.errors import EdriskError
from tests.stored_runs import bare_workspace, day, store_night


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    workspace = bare_workspace(tmp_path_factory.mktemp("query") / "workspace")
    store_night(workspace, day(0), {"MRN-4711": 0.25})
    (workspace.root / "runs-elsewhere").mkdir()
    for outside in (workspace.root.parent, workspace.root / "runs-elsewhere"):
        (outside / "other.parquet").write_bytes(workspace.published("north")[day(0)].read_bytes())
    return workspace


@pytest.mark.parametrize(
    "text",
    [
        "COPY (SELECT 1) TO '{file}'",
        "WITH written AS (COPY (SELECT 1) TO '{file}') SELECT 1",
        "DESCRIBE WITH written AS (COPY (SELECT 1) TO '{file}') SELECT 1",
        "FROM query($$WITH written AS (COPY (SELECT 1) TO '{file}') SELECT 1$$)",
        "FROM enable_logging(storage = 'file', storage_path = '{root}/runs/log')",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "SELECT 1; COPY (SELECT 1) TO '{file}'",
        "ATTACH '{root}/runs/new.duckdb'",
        "SET enable_external_access = true",
        "",
    ],
)
def test_nothing_is_written(published, text):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in published.root.rglob("*")}

    before = contents()
    with pytest.raises(EdriskError, match="never changes the workspace"):
        query(published, text.format(root=published.root, file=published.published("north")[day(0)]))
    assert contents() == before


@pytest.mark.parametrize("path", ["../other.parquet", "runs/../../other.parquet", "runs-elsewhere/other.parquet"])
@pytest.mark.parametrize("text", ["FROM '{}'", "FROM read_parquet('{}')"])
def test_nothing_else_is_read(published, path, text):
    assert len(query(published, text.format(published.published("north")[day(0)]))) == 1
    with pytest.raises(EdriskError, match="Permission Error"):
        query(published, text.format(f"{published.root}/{path}"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("FROM risks", "The views are risk_scores, current_risks"),
        ("SELEC 1", "not valid SQL"),
        ("FROM risk_scores WHERE visit_id = 4711", "Ids are text"),
        ("SELECT strptime(visit_id, '%Y') FROM risk_scores", "failed on a value"),
        ("PIVOT risk_scores ON status", "PIVOT needs its values"),
    ],
)
def test_a_mistake_gets_advice_and_no_id(published, text, advice):
    with pytest.raises(EdriskError, match=advice) as raised:
        query(published, text)
    assert "MRN" not in str(raised.value)


def test_csv_holds_no_formula(published, capsys):
    texts = ["=1+1", " @SUM(1)", "+1", "-1+1", "\t=1", "a;=1", "a\n=1", "＝1", "a - b"]
    columns = ", ".join(f"$${text}$$ AS c{n}" for n, text in enumerate(texts))
    sql(published.root, f"""SELECT {columns}, -1.5 AS "=name", '=1'::ENUM('=1') AS e, [1] AS l""", "csv")
    header, row = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header[-3] == "'=name"
    assert row[:5] == ["'=1+1", "' @SUM(1)", "'+1", "'-1+1", "'\t=1"]
    assert row[5:] == ["a;'=1", "a\n'=1", "'＝1", "a - b", "-1.5", "'=1", "[1]"]


def test_json_is_strict_and_keeps_numbers(published, capsys):
    columns = "sum(1) AS n, 1.5 AS d, 'inf'::DOUBLE AS i, ['nan'::DOUBLE] AS l, max(as_of) AS t, INTERVAL 2 DAY AS s"
    sql(published.root, f"SELECT {columns} FROM risk_scores; -- the end", "json")
    assert json.loads(capsys.readouterr().out) == [
        {"n": 1, "d": 1.5, "i": None, "l": [None], "t": "2026-01-01T02:00:00+00:00", "s": "2 days"}
    ]


def test_columns_may_share_a_name_and_rows_keep_their_order(published):
    result = query(published, 'SELECT range AS a, -range AS a, 0 AS "x.y" FROM range(3) ORDER BY 2')
    assert result.rows() == [(2, -2, 0), (1, -1, 0), (0, 0, 0)]
    assert result.columns[-1] == "x.y"


def test_a_type_that_cannot_be_shown_says_to_cast_it(tmp_path):
    with pytest.raises(EdriskError, match="Cast it to VARCHAR"):
        query(bare_workspace(tmp_path), "SELECT union_value(a := 1)")

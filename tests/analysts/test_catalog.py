import shutil
import subprocess
import sys
from datetime import timedelta

import duckdb
import pandas as pd
import polars as pl
import pytest

from edrisk.analysts.catalog import write_catalog
from edrisk.analysts.query import query
from edrisk.commands.sql import catalog
from edrisk.core.errors import EdriskError
from edrisk.runtime import clock, engine
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import VIEWS
from edrisk.workspace.folder import Workspace
from tests.stored_runs import bare_workspace, check, day, store_night


@pytest.fixture
def bare(tmp_path):
    return bare_workspace(tmp_path / "workspace")


@pytest.fixture
def analyst(bare):
    """A connection that was opened before the first night."""
    write_catalog(bare, bare.catalog)
    with engine.connect(bare.catalog, read_only=True) as db:
        yield lambda text: db.sql(text).pl()


def test_every_view_has_its_documented_columns_with_and_without_files(bare, analyst):
    expected = {name: polars_schema(schema) for name, schema in VIEWS.items()}
    assert set(analyst("SHOW TABLES")["name"]) == set(VIEWS)
    assert {name: analyst(f"FROM {name}").schema for name in VIEWS} == expected
    store_night(bare, day(0), checks=[check()])
    assert {name: analyst(f"FROM {name}").schema for name in VIEWS} == expected
    assert len(analyst("FROM current_risks")) == 1
    shutil.rmtree(bare.runs)
    assert analyst("SELECT risk, last_run_status FROM current_risks").rows() == [(0.2, None)]
    shutil.rmtree(bare.risk_scores)
    assert [name for name in VIEWS if len(analyst(f"FROM {name}"))] == []


def test_the_catalog_has_the_format_and_the_queries_of_duckdb_1(bare):
    def as_duckdb_1(text):
        with engine.connect(bare.catalog, read_only=True) as db:
            db.execute("CREATE TEMP MACRO version() AS 'v1.4.0'")
            return db.sql(text).pl()

    write_catalog(bare, bare.catalog)
    assert "v1.4" in as_duckdb_1("SELECT tags['storage_version'] FROM duckdb_databases() WHERE NOT internal").item()
    assert as_duckdb_1("FROM current_risks").schema == polars_schema(VIEWS["current_risks"])
    store_night(bare, day(0))
    with pytest.raises(duckdb.Error, match=r"Open risk\.duckdb again"):
        as_duckdb_1("FROM current_risks")
    write_catalog(bare, bare.catalog)
    store_night(bare, day(1), {"v1": 0.3})
    assert as_duckdb_1("SELECT risk FROM current_risks").item() == 0.3


@pytest.mark.drill
def test_duckdb_1_4_queries_every_view(bare):
    store_night(bare, day(0), checks=[check()])
    write_catalog(bare, bare.catalog)
    script = (
        "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); "
        "print(duckdb.__version__[:3], *(len(db.sql(f'FROM {view}').fetchall()) for view in sys.argv[2:]))"
    )
    older = ["-m", "uv", "run", "--isolated", "--no-project", "--with=duckdb==1.4.*", "--with=pytz", "python"]
    printed = subprocess.check_output([sys.executable, *older, "-c", script, bare.catalog, *VIEWS], text=True)
    assert printed.split() == ["1.4", *(str(len(query(bare, f"FROM {view}"))) for view in VIEWS)]


def test_current_risks_tell_of_a_stop_until_a_later_night_is_published(bare, analyst):
    def current():
        return analyst("SELECT site, risk, last_run_status FROM current_risks ORDER BY site").rows()

    store_night(bare, day(0), {"v1": 0.1})
    store_night(bare, day(1), {"v1": 0.2})
    store_night(bare, day(0), {"v1": 0.5}, site="south")
    store_night(bare, day(-5), kind="backfill", status="stopped")
    assert current() == [("north", 0.2, "published"), ("south", 0.5, "published")]
    store_night(bare, day(900), {"v1": 0.9}, status="stopped")
    store_night(bare, day(1), site="south", status="failed")
    assert current() == [("north", 0.2, "stopped"), ("south", 0.5, "failed")]
    store_night(bare, day(2), {"v1": 0.3})
    assert current()[0] == ("north", 0.3, "published")
    age = analyst("SELECT age_hours FROM current_risks WHERE site = 'north'").item()
    assert age == pytest.approx((clock.now() - day(2)).total_seconds() / 3600, abs=0.1)


def test_a_night_without_visits_leaves_no_current_risks_but_a_status(bare, analyst):
    store_night(bare, day(0))
    store_night(bare, day(1), {})
    store_night(bare, day(1), site="south", status="stopped")
    assert analyst("FROM current_risks").is_empty()
    assert analyst("SELECT site, as_of, last_run_status FROM site_status ORDER BY site").rows() == [
        ("north", day(1), "published"),
        ("south", None, "stopped"),
    ]


def test_a_night_is_published_by_its_rename(bare, analyst):
    expected = {
        store_night(bare, day(0)): "published",
        store_night(bare, day(0), renamed=False): "failed",
        store_night(bare, day(1), marked=False): "published",
        store_night(bare, day(2), renamed=False): "failed",
    }
    assert dict(analyst("SELECT run_id, status FROM runs").rows()) == expected


def test_a_damaged_record_does_not_hide_the_risks(bare, analyst):
    (bare.runs / store_night(bare, day(0)) / "run.json").write_text('{"run_id": ')
    assert analyst("SELECT risk, last_run_status FROM current_risks").rows() == [(0.2, None)]


def test_only_standing_runs_have_model_and_shadow_scores(bare, analyst):
    for risk, status in ((0.1, "done"), (0.2, "done"), (0.3, "stopped")):
        folder = bare.runs / store_night(bare, day(0), {"v1": risk}, status=status)
        shutil.copyfile(folder / "model_scores.parquet", folder / "shadow_scores.parquet")
    assert analyst("SELECT risk FROM model_scores UNION ALL SELECT risk FROM shadow_scores").rows() == [(0.2,), (0.2,)]


def test_history_and_summary(bare, analyst):
    store_night(bare, day(0), {"v1": 0.0625, "v2": 0.25})
    store_night(bare, day(0, hours=12), {"v1": 0.5, "v3": None})
    store_night(bare, day(0, hours=6), {"v1": 0.75}, site="south")
    changes = analyst("SELECT risk_change FROM visit_history WHERE visit_id = 'v1' ORDER BY site, as_of")
    assert changes.to_series().to_list() == [None, 0.4375, None]
    assert analyst("SELECT * EXCLUDE (site) FROM daily_summary WHERE site = 'north' ORDER BY risk_band").rows() == [
        (day(0).date(), "high", 2, 2, 0, 0.375, 0.75, 0, 0, 0),
        (day(0).date(), None, 1, 0, 1, None, None, 0, 0, 0),
    ]


def test_gate_results_show_waivers(bare, analyst):
    waiver = {"by": "on-call", "reason": "Planned downtime", "until": "2026-01-03"}
    run_id = store_night(bare, day(0), checks=[check("a", waiver=waiver), check("b", passed=True)])
    assert analyst("SELECT run_id, check_name, has_passed, waived_by, waived_until FROM gate_results").rows() == [
        (run_id, "a", False, "on-call", "2026-01-03"),
        (run_id, "b", True, None, None),
    ]


@pytest.mark.parametrize("name", ["it's a [急诊] *", "site=west/score_date=1999-01-01", 'a"b;{c,d}%$'])
def test_odd_characters_in_the_path(tmp_path, name):
    odd = bare_workspace(tmp_path / name)
    store_night(odd, day(0), checks=[check()])
    store_night(bare_workspace(tmp_path / "it's a [急诊] decoy"), day(1))
    text = "SELECT site, score_date, last_run_status, (SELECT count(*) FROM gate_results) FROM current_risks"
    write_catalog(odd, odd.catalog)
    with engine.connect(odd.catalog, read_only=True) as db:
        assert db.sql(text).fetchall() == query(odd, text).rows() == [("north", day(0).date(), "published", 1)]


@pytest.mark.parametrize("name", ["why?", "back\\slash"])
def test_a_path_that_duckdb_would_misread_is_refused(bare, tmp_path, name):
    for workspace, target in ((tmp_path / name, tmp_path / "mine.duckdb"), (bare.root, tmp_path / name)):
        with pytest.raises(EdriskError, match="Rename it"):
            catalog(workspace, target)


def test_the_files_read_without_the_catalog(bare):
    store_night(bare, day(0), {"007": 0.25})
    store_night(bare, day(1), {})
    store_night(bare, day(2), {"008": None})
    frames = (
        duckdb.sql(f"FROM '{bare.risk_scores}/*/*.parquet'").df(),
        pl.read_parquet(bare.risk_scores).to_pandas(),
        pd.read_parquet(bare.risk_scores),
    )
    for frame in frames:
        assert list(frame["visit_id"]) == ["007", "008"]
        assert [str(each)[:10] for each in frame["score_date"]] == ["2026-01-01", "2026-01-03"]


def test_a_writer_in_another_process_does_not_block_or_spoil_the_catalog(bare):
    write_catalog(bare, bare.catalog)
    script = "import duckdb, sys; d = duckdb.connect(sys.argv[1]); d.sql('CREATE TABLE t (a INT)'); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, bare.catalog], **pipes) as writer:
        writer.stdout.readline()
        write_catalog(bare, bare.catalog)
        writer.kill()
    with engine.connect(bare.catalog, read_only=True) as db:
        assert {name for (name,) in db.sql("SHOW TABLES").fetchall()} == set(VIEWS)


def test_a_catalog_of_ones_own_follows_a_moved_workspace(bare, tmp_path):
    store_night(bare, day(0))
    catalog(bare.root, tmp_path / "mine.duckdb")
    moved = Workspace(bare.root.rename(tmp_path / "mounted"))
    catalog(moved.root, tmp_path / "mine.duckdb")
    with engine.connect(tmp_path / "mine.duckdb") as db:
        assert db.sql("SELECT risk FROM current_risks").fetchall() == [(0.2,)]


@pytest.mark.parametrize("work", ["text", "empty database", "CREATE TABLE t AS SELECT 1", "CREATE VIEW v AS SELECT 1"])
def test_a_catalog_never_replaces_anyones_work(bare, tmp_path, work):
    target = tmp_path / "mine.csv"
    if work == "text":
        target.write_text("a,b\n1,2\n")
    else:
        if work.startswith("CREATE"):
            catalog(bare.root, tmp_path / "mine.duckdb")
        with engine.connect(tmp_path / "mine.duckdb") as db:
            db.execute(work if work.startswith("CREATE") else "SELECT 1")
        target = tmp_path / "mine.duckdb"
    before = target.read_bytes()
    with pytest.raises(EdriskError, match="is left as it is"):
        catalog(bare.root, target)
    assert target.read_bytes() == before


def test_filling_a_gap_does_not_hide_the_stop_after_it(bare, analyst):
    store_night(bare, day(-5))
    store_night(bare, day(-3) + timedelta(seconds=4), status="stopped")
    store_night(bare, day(-4), {"v1": 0.4}, kind="backfill")
    assert analyst("SELECT risk, last_run_status FROM current_risks").rows() == [(0.4, "stopped")]
    store_night(bare, day(-3), {"v1": 0.3}, kind="backfill")
    assert analyst("SELECT risk, last_run_status FROM current_risks").rows() == [(0.3, "published")]


def test_a_damaged_gate_file_hides_no_other(bare, analyst):
    store_night(bare, day(0), checks=[check()])
    next((bare.runs / store_night(bare, day(1), checks=[check()]) / "gates").iterdir()).write_text("{")
    assert len(analyst("FROM gate_results")) == 1

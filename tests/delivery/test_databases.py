import socket
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from uuid import uuid4

import pytest
import sqlalchemy as sa

from edrisk.delivery import database, dispatch
from edrisk.delivery.tables import KEYS
from edrisk.delivery.writer import Writer
from tests.delivery.ward import (
    add_destination,
    assert_equals_the_views,
    deliver,
    edit_settings,
    front_page,
    rows,
    run,
)
from tests.servers import SERVERS, engine_for, execute, frozen
from tests.stored_runs import bare_workspace, day

ODD_IDS = {"007": 0.1 + 0.2, "7": 0.01, "a1": 0.4, "A1": 0.02, "a1 ": 0.5, "急诊𠮷'%s": 1e-300, "rescued": None}


@pytest.fixture(params=["sqlite", *SERVERS])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=SERVERS)
def server(request):
    return request.getfixturevalue(request.param)


@contextmanager
def statements():
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def test_the_tables_follow_runs_reruns_backfills_and_stops(ward, url):
    add_destination(ward, "bi", url)
    run(ward, day(1), ODD_IDS)
    run(ward, day(1), {"007": 0.3}, site="south")
    run(ward, day(2), {"007": 0.6, "wrong": 0.01})
    assert deliver(ward) == {}
    assert rows(url, "SELECT risk FROM edrisk_risk_scores WHERE visit_id = 'a1'") == [(0.4,)]

    run(ward, day(2), {"007": 0.7})
    run(ward, day(0), {"old": 0.2}, kind="backfill")
    run(ward, day(1), {}, site="south")
    run(ward, day(3), status="stopped")
    assert deliver(ward) == {}
    assert_equals_the_views(ward, url)
    assert rows(url, "SELECT visit_id, risk, last_run_status, age_hours FROM edrisk_current_risks") == [
        ("007", 0.7, "stopped", None)
    ]
    assert rows(url, "SELECT count(*) FROM edrisk_risk_scores") == [(9,)]

    with statements() as seen:
        assert deliver(ward) == deliver(ward, verify=True) == {}
    assert seen
    assert not [each for each in seen if each.lstrip().startswith(("INSERT", "DELETE", "UPDATE", "CREATE", "ALTER"))]


def test_a_restored_database_catches_up_and_keeps_its_users_views(ward, url):
    add_destination(ward, "bi", url)
    run(ward, day(1), {"a": 0.2})
    deliver(ward)
    execute(url, "CREATE VIEW my_list AS SELECT visit_id FROM edrisk_current_risks")
    execute(url, *(f"CREATE TABLE backup_{view} AS SELECT * FROM edrisk_{view}" for view in KEYS))
    run(ward, day(0), {"old": 0.2}, kind="backfill")
    run(ward, day(2), {"b": 0.2})
    deliver(ward)
    for view in KEYS:
        execute(url, f"DELETE FROM edrisk_{view}", f"INSERT INTO edrisk_{view} SELECT * FROM backup_{view}")
    assert deliver(ward) == {}
    assert_equals_the_views(ward, url)
    assert rows(url, "SELECT * FROM my_list") == [("b",)]


@pytest.mark.drill
def test_a_catch_up_goes_newest_first_in_bounded_parts_and_a_steady_delivery_reads_one_day(ward, sqlite, monkeypatch):
    for number in range(5):
        run(ward, day(number), {f"v{number}": 0.01})
    add_destination(ward, "bi", sqlite)
    monkeypatch.setattr(database, "_ROWS_A_TRANSACTION", 2)
    assert "catching up" in deliver(ward, time_limit=timedelta.resolution)["bi"]
    assert rows(sqlite, "SELECT visit_id FROM edrisk_risk_scores ORDER BY 1") == [("v3",), ("v4",)]
    assert "Days with risks that wait: 3." in front_page(ward)
    assert deliver(ward) == {}

    run(ward, day(5), {"v5": 0.01})
    read, tables = [], database.published_days.tables
    monkeypatch.setattr(database.published_days, "tables", lambda *key: read.append(key[1:]) or tables(*key))
    deliver(ward)
    assert read == [(day(5).date(), "north")]

    execute(sqlite, "DELETE FROM edrisk_risk_scores WHERE visit_id = 'v3'")
    deliver(ward, verify=True)
    execute(sqlite, "DROP TABLE edrisk_site_status")
    deliver(ward)
    assert_equals_the_views(ward, sqlite)


def test_a_failure_halfway_leaves_the_last_run_whole(ward, url, monkeypatch):
    add_destination(ward, "bi", url)
    run(ward, day(1), {"a": 0.2})
    deliver(ward)
    run(ward, day(2), {"b": 0.2})
    monkeypatch.setattr(Writer, "merge_runs", lambda self, *_: self.connection.execute(sa.text("SELECT patient_b")))
    assert "patient_b" not in deliver(ward)["bi"]
    for view in ("current_risks", "alerts", "risk_scores"):
        assert rows(url, f"SELECT visit_id FROM edrisk_{view}") == [("a",)]


def test_a_cell_that_a_database_would_refuse_stops_no_other(ward, url):
    add_destination(ward, "bi", url)
    run(ward, day(1), {"x" * 3000 + "1": 0.2, "x" * 3000 + "2": 0.01, "nul\0": 0.01, "nan": float("nan")})
    assert deliver(ward) == {}
    assert rows(url, "SELECT count(DISTINCT visit_id), count(risk) FROM edrisk_current_risks") == [(4, 3)]


def test_two_workspaces_share_the_tables(ward, sqlite, tmp_path):
    other = bare_workspace(tmp_path / "other", ["east"])
    for workspace, site in ((ward, "north"), (other, "east")):
        add_destination(workspace, "bi", sqlite)
        run(workspace, day(1), site=site)
        deliver(workspace)
    assert rows(sqlite, "SELECT site FROM edrisk_current_risks ORDER BY 1") == [("east",), ("north",)]


@pytest.mark.drill
def test_a_login_with_the_documented_grants_delivers_and_is_told_of_a_new_column(ward, server, monkeypatch):
    schema, user, is_postgres = f"s{uuid4().hex}", f"u{uuid4().hex[:8]}", server.startswith("postgres")
    execute(server, f"CREATE SCHEMA {schema}")
    add_destination(ward, "bi", server, f'schema = "{schema}"\nretries = 0')
    dispatch.recipient(ward, "bi", ward.settings().deliver["bi"]).check()
    login = user if is_postgres else f"{user}@'127.0.0.1'"
    execute(server, f"CREATE USER {login} {'PASSWORD' if is_postgres else 'IDENTIFIED BY'} 'p@ss/word'")
    execute(server, *(f"GRANT SELECT, INSERT, DELETE ON {schema}.edrisk_{view} TO {login}" for view in KEYS))
    execute(server, *([f"GRANT USAGE ON SCHEMA {schema} TO {login}"] if is_postgres else []))
    own = sa.make_url(server).set(username=user, **{} if is_postgres else {"database": schema})
    edit_settings(ward, f'{server}"', f'{own}"\npassword_env = "WRITER"')
    run(ward, day(1))

    monkeypatch.setenv("WRITER", "not-the-p@ss")
    assert "Connecting failed" in deliver(ward)["bi"]
    assert not [path for path in ward.root.rglob("*") if path.is_file() and b"p@ss" in path.read_bytes()]
    monkeypatch.setenv("WRITER", "p@ss/word")
    assert deliver(ward) == {}

    edit_settings(ward, "[sources.south]", 'show_columns = ["order"]\n[sources.south]')
    run(ward, day(2), {"v2": 0.3}, patients={"shown_order": "visit_id"})
    statements = deliver(ward)["bi"].partition("owner run: ")[2].split("; ")
    assert rows(server, f"SELECT visit_id FROM {schema}.edrisk_current_risks") == [("v2",)]
    execute(server, *statements)
    assert deliver(ward) == {}
    assert_equals_the_views(ward, server, prefix=f"{schema}.")


def test_an_owner_adds_a_new_column(ward, sqlite):
    add_destination(ward, "bi", sqlite)
    run(ward, day(1))
    deliver(ward)
    edit_settings(ward, "[sources.south]", 'show_columns = ["bed"]\n[sources.south]')
    run(ward, day(2), {"v2": 0.3}, patients={"shown_bed": "visit_id"})
    assert deliver(ward) == {}
    assert rows(sqlite, "SELECT bed FROM edrisk_current_risks") == [("v2",)]


def test_a_locked_table_costs_one_timeout(ward, url):
    add_destination(ward, "bi", url, "timeout_seconds = 1")
    deliver(ward)
    run(ward, day(1))
    lock = {
        "sqlite": "BEGIN EXCLUSIVE",
        "postgresql": "BEGIN; LOCK edrisk_alerts",
        "mariadb": "LOCK TABLE edrisk_alerts WRITE",
        "mysql": "LOCK TABLE edrisk_alerts WRITE",
    }
    with engine_for(url).connect() as other:
        other.exec_driver_sql(lock[url.partition(":")[0]])
        assert "holds a lock" in deliver(ward)["bi"]
    assert deliver(ward) == {}


def test_a_server_that_freezes_in_a_delivery_is_given_up(ward, server, monkeypatch):
    add_destination(ward, "bi", server, "timeout_seconds = 1")
    run(ward, day(1))
    merge = Writer.merge_runs

    def freeze(*arguments):
        stack.enter_context(frozen(server))
        return merge(*arguments)

    with monkeypatch.context() as patch, ExitStack() as stack:
        patch.setattr(Writer, "merge_runs", freeze)
        assert "did not answer" in deliver(ward)["bi"]
    assert deliver(ward) == {}


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
def test_a_silent_port_holds_up_no_other_destination(ward, sqlite, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        add_destination(ward, "down", f"{scheme}://writer@127.0.0.1:{silent.getsockname()[1]}/x", "timeout_seconds = 1")
        add_destination(ward, "up", sqlite)
        run(ward, day(1))
        assert list(deliver(ward)) == ["down"]
    assert rows(sqlite, "SELECT visit_id FROM edrisk_current_risks") == [("v1",)]
    assert "The destination down is behind since" in front_page(ward)

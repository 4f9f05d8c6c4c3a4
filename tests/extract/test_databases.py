import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from uuid import uuid4

import pytest
import sqlalchemy as sa

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.databases.row_server import to_series
from edrisk.extract.feed import Feed
from edrisk.extract.scope import Scope, Window
from tests.servers import SERVERS, engine_for, execute

slow = pytest.mark.slow
on_servers = pytest.mark.parametrize("form", SERVERS)
AS_OF = datetime(2021, 3, 15, tzinfo=UTC)
NIGHT = Scope(AS_OF, Window(AS_OF - timedelta(1), AS_OF - timedelta(5)))


@pytest.fixture
def during_the_first_batch(monkeypatch):
    def arrange(action):
        pending, typed = [action], Feed._typed

        def interrupted(feed, batch):
            if pending:
                pending.pop()()
            return typed(feed, batch)

        monkeypatch.setattr(Feed, "_typed", interrupted)

    return arrange


def drop_connections(url):
    if url.startswith("postgresql"):
        others = "pg_stat_activity WHERE datname = current_database() AND application_name = 'edrisk'"
        return execute(url, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    with engine_for(url).connect() as connection:
        others = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        return execute(url, *(f"KILL {id_}" for id_ in connection.exec_driver_sql(others).scalars()))


@on_servers
def test_tables_are_read_in_one_state(stage, save, warehouse, form, during_the_first_batch):
    url = save(warehouse, form)
    during_the_first_batch(lambda: execute(url, "DELETE FROM lab_result"))
    assert stage(url).lab_result.height == 1
    assert stage(url).lab_result.height == 0


@on_servers
@pytest.mark.parametrize("scope", [None, NIGHT])
def test_a_dropped_connection_leaves_nothing_and_is_retried(
    stage, save, warehouse, form, scope, during_the_first_batch, tmp_path
):
    url = save(warehouse, form)
    during_the_first_batch(lambda: drop_connections(url))
    with pytest.raises(SourceUnavailable):
        stage(url, scope)
    assert list((tmp_path / "staging").iterdir()) == []
    during_the_first_batch(lambda: drop_connections(url))
    assert stage(url, scope, retries=1).lab_result.height == 1


@on_servers
def test_the_password_comes_from_the_environment_and_is_never_shown(stage, save, warehouse, form, monkeypatch):
    url, user, password = save(warehouse, form), f"reader{uuid4().hex[:8]}", "p@ss/w%rd ?#:"
    secret = f"PASSWORD '{password}'" if form == "postgres" else f"IDENTIFIED BY '{password}'"
    execute(url, f"CREATE USER {user} {secret}", *(f"GRANT SELECT ON {table} TO {user}" for table in warehouse))
    url = str(sa.make_url(url).set(username=user))
    with pytest.raises(EdriskError, match="is not set"):
        stage(url, password_env="ED_PASSWORD")
    monkeypatch.setenv("ED_PASSWORD", password)
    assert stage(url, password_env="ED_PASSWORD").emg_visit.height == 1
    monkeypatch.setenv("ED_PASSWORD", "hunter2")
    with pytest.raises(EdriskError, match="login was refused") as caught:
        stage(url, password_env="ED_PASSWORD")
    assert "hunter2" not in str(caught.value)


@on_servers
def test_a_wrong_select_is_explained_and_not_retried(stage, save, warehouse, form):
    with pytest.raises(EdriskError, match=r"emg_order.*nonesuch") as caught:
        stage(save(warehouse, form), tables={"emg_order": {"select": "SELECT nonesuch FROM emg_order"}})
    assert not isinstance(caught.value, SourceUnavailable)


@slow
@pytest.mark.parametrize("scope", [None, NIGHT])
@pytest.mark.parametrize("record", ["clinical_record::int", "nextval('counter')"])
def test_a_select_cannot_write_and_its_fault_quotes_no_row(stage, save, warehouse, scope, record):
    url = save(warehouse, "postgres")
    execute(url, "CREATE SEQUENCE counter")
    select = f"SELECT order_id, visit_id, ordered_at, {record} AS clinical_record FROM emg_order"
    with pytest.raises(EdriskError, match=r"Reading emg_order .*select") as caught:
        stage(url, scope, tables={"emg_order": {"select": select}})
    assert "said" not in str(caught.value)
    assert not isinstance(caught.value, SourceUnavailable)


@slow
def test_postgresql_types(stage, save, warehouse):
    url, test = save(warehouse, "postgres"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    execute(
        url,
        "CREATE DOMAIN moment AS timestamptz; CREATE TYPE sex AS ENUM ('女')",
        "ALTER TABLE emg_visit ALTER visit_id TYPE char(8), ALTER sex TYPE sex USING sex::sex",
        "ALTER TABLE emg_visit ALTER age TYPE numeric(5, 2)",
        "UPDATE emg_visit SET departed_at = 'infinity'",
        f"ALTER TABLE lab_master ALTER test_id TYPE uuid USING '{test}', ALTER visit_id TYPE numeric(10, 1)",
        f"ALTER TABLE lab_result ALTER test_id TYPE uuid USING '{test}', ALTER value TYPE real USING 5.4, "
        "ALTER resulted_at TYPE moment USING '2021-03-01 10:00+02'",
    )
    staged = stage(url, NIGHT, timezone="Asia/Tokyo")
    assert staged.emg_visit.select("visit_id", "sex", "age").rows() == [("1", "女", "54")]
    assert staged.emg_visit["departed_at"].item().year > 9000
    assert staged.lab_result.rows() == [(test, "NA", "5.4", datetime(2021, 3, 1, 8), None)]


@pytest.mark.parametrize("form", SERVERS[1:])
def test_mysql_types(stage, save, warehouse, form):
    url = save(warehouse, form)
    execute(
        url,
        "SET sql_mode = '', time_zone = '+02:00'",
        "ALTER TABLE lab_master MODIFY visit_id INT(6) ZEROFILL",
        "ALTER TABLE lab_result MODIFY resulted_at TIMESTAMP NULL, MODIFY value DECIMAL(6, 3)",
        "INSERT INTO lab_result VALUES (10, 'K', 4, '0000-00-00')",
        "ALTER TABLE emg_order ADD is_event BIT DEFAULT 1",
    )
    staged = stage(url, NIGHT, timezone="Asia/Tokyo")
    # The zero date is null, and cleaning sets a result without a time aside.
    assert set(staged.lab_result.rows()) == {
        ("10", "NA", "0.123", datetime(2021, 3, 14, 8, 15), None),
        ("10", "K", "4", None, None),
    }
    assert staged.rejects.is_empty()
    assert staged.emg_order["is_event"].to_list() == ["1"]


def test_sqlite_columns_of_mixed_types(stage, save, warehouse, tmp_path):
    save(warehouse, "sqlite")
    with closing(sqlite3.connect(tmp_path / "site.db")) as connection, connection:
        connection.execute("CREATE TABLE emg_observation (visit_id, observed_at DATETIME, item, value)")
        rows = [(1, 80.0), ("1", "high"), (1.0, 7)]
        connection.executemany("INSERT INTO emg_observation VALUES (?, '2021-03-01 10:00', 'pulse', ?)", rows)
    staged = stage("sqlite:///site.db", NIGHT)
    assert staged.emg_observation.select("visit_id", "value").rows() == [("1", "7"), ("1", "80"), ("1", "high")]


def test_driver_values_lose_no_digit_and_no_zone(monkeypatch):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")
    assert to_series("id", [Decimal("1" * 38), Decimal("1E+2"), None]).to_list() == ["1" * 38, "100", None]
    in_india = datetime(2021, 3, 1, 10, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    assert to_series("at", [None, in_india]).to_list() == [None, datetime(2021, 3, 1, 4, 30, tzinfo=UTC)]


def test_a_missing_driver_names_its_extra(stage, monkeypatch):
    monkeypatch.setitem(sys.modules, "edrisk.extract.databases.oracle", None)
    with pytest.raises(EdriskError, match=r"edrisk\[oracle\]"):
        stage("oracle://reader@warehouse/ed")

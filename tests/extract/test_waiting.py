"""Sources that are being loaded, are slow or have frozen."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import pytest

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.databases.postgresql import PostgreSQL
from edrisk.extract.databases.urls import open_database
from edrisk.extract.databases.waiting import Timeouts
from tests.delivery.ward import rows
from tests.servers import SERVERS, engine_for, execute, frozen

SECOND = timedelta(seconds=1)
ORDERS = "SELECT order_id, visit_id, ordered_at, {} AS clinical_record FROM emg_order"
RELOADS = {
    "truncate": "TRUNCATE lab_result; INSERT INTO lab_result SELECT * FROM loaded",
    "rename": "INSERT INTO spare SELECT * FROM loaded; DROP TABLE lab_result; ALTER TABLE spare RENAME TO lab_result",
}


def opened(url, **timeouts):
    limits = Timeouts(**timeouts)
    return closing(open_database(url, None, base=Path(), schemas=[], timezone="UTC", section="s", timeouts=limits))


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def reloadable(save, warehouse):
    results = warehouse["lab_result"]
    return lambda form: save(warehouse | {"loaded": results.vstack(results), "spare": results.clear()}, form)


@pytest.mark.slow
@pytest.mark.parametrize("reload", RELOADS)
def test_a_reload_under_way_is_waited_for_and_not_blocked(stage, reloadable, reload):
    url = reloadable("postgres")
    with ThreadPoolExecutor() as pool, engine_for(url).connect() as loader:
        loader.exec_driver_sql(f"BEGIN; {RELOADS[reload]}")
        staged = pool.submit(stage, url, tables={"lab_result": {"select": "SELECT * FROM lab_result"}})
        until(lambda: rows(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        loader.exec_driver_sql("LOCK emg_visit NOWAIT; COMMIT")
        assert staged.result().lab_result.height == 2


@pytest.mark.slow
@pytest.mark.parametrize("reload", RELOADS)
def test_a_reload_between_the_snapshot_and_the_locks_is_noticed(stage, reloadable, reload, monkeypatch):
    url, pending, start = reloadable("postgres"), [RELOADS[reload]], PostgreSQL._start_transaction

    def start_then_reload(server):
        start(server)
        if server._has_read and pending:
            execute(url, pending.pop())

    monkeypatch.setattr(PostgreSQL, "_start_transaction", start_then_reload)
    assert stage(url).lab_result.height == 2


@pytest.mark.slow
def test_a_reloaded_table_that_was_not_locked_is_never_read_as_empty(reloadable):
    with opened(url := reloadable("postgres")) as server:
        list(server.read("SELECT 1", [], "another table"))
        execute(url, RELOADS["truncate"])
        with pytest.raises(SourceUnavailable, match="reloaded"):
            list(server.read("SELECT * FROM lab_result", [], "lab_result"))


@pytest.mark.parametrize("form", SERVERS[1:])
def test_a_table_that_mysql_renames_into_place_is_read_full(reloadable, form):
    with opened(url := reloadable(form)) as server:
        server.describe("emg_visit", "emg_visit")
        execute(url, "INSERT INTO spare SELECT * FROM loaded", "RENAME TABLE lab_result TO old, spare TO lab_result")
        server.describe("lab_result", "lab_result")
        assert sum(map(len, server.read("SELECT item FROM lab_result", [], "lab_result"))) == 2


@pytest.mark.parametrize("form", ["sqlite", *SERVERS])
def test_a_lock_is_waited_for_only_so_long(stage, save, warehouse, form):
    url = save(warehouse, form)
    lock = {"sqlite": "BEGIN EXCLUSIVE", "postgres": "BEGIN; LOCK emg_order"}.get(form, "LOCK TABLE emg_order WRITE")
    with engine_for(url).connect() as loader:
        loader.exec_driver_sql(lock)
        with pytest.raises(SourceUnavailable, match="held a lock for longer than lock_timeout"):
            stage(url, lock_timeout=SECOND / 10, query_timeout=4 * SECOND)


@pytest.mark.parametrize("form", SERVERS)
def test_a_slow_query_is_given_up_and_stopped_on_the_server(stage, save, warehouse, form):
    url, running = save(warehouse, form), "information_schema.processlist WHERE info"
    if form == "postgres":
        running = "pg_stat_activity WHERE state = 'active' AND query"
    select = ORDERS.format("pg_sleep(60)::text" if form == "postgres" else "SLEEP(60)")
    with pytest.raises(SourceUnavailable, match=r"Reading emg_order .*no answer within.*query_timeout"):
        stage(url, tables={"emg_order": {"select": select}}, query_timeout=SECOND)
    until(lambda: not rows(url, f"SELECT 1 FROM {running} LIKE CONCAT('%', '(6', '0)%')"))


@pytest.mark.slow
def test_the_servers_own_time_limit_stands_and_is_named(stage, save, warehouse):
    url, select = save(warehouse, "postgres"), ORDERS.format("pg_sleep(60)::text")
    with pytest.raises(EdriskError, match="server's own time limit"):
        stage(f"{url}?options=-cstatement_timeout%3D500", tables={"emg_order": {"select": select}})


@pytest.mark.drill
@pytest.mark.parametrize("form", ["postgres", "mysql"])
def test_a_frozen_server_is_given_up_and_its_connection_is_not_used_again(request, form):
    url, began = request.getfixturevalue(form), time.monotonic()
    with opened(url, query=SECOND) as server, frozen(url):
        for _ in range(2):
            with pytest.raises(SourceUnavailable, match="no answer"):
                list(server.read("SELECT 'a'", [], "a table"))
        server.close()
        assert time.monotonic() - began < 20


@pytest.mark.drill
def test_mysql_sends_rows_no_faster_than_they_are_taken(mariadb, monkeypatch):
    monkeypatch.setattr("edrisk.extract.databases.mysql.BATCH_ROWS", 50)
    digits = " UNION ALL ".join(f"SELECT {digit}" for digit in range(10))
    tables = ", ".join(f"({digits}) t{n}" for n in range(5))
    with opened(mariadb) as server, ExitStack() as tracing:
        # The driver's buffer is Python's. The whole process's size also follows what earlier tests left behind.
        tracemalloc.start()
        tracing.callback(tracemalloc.stop)
        n_rows = 0
        for batch in server.read(f"SELECT REPEAT('x', 2000) AS note FROM {tables}", [], "200 MB of notes"):
            n_rows += len(batch)
            time.sleep(0.0005)
        peak = tracemalloc.get_traced_memory()[1]
    assert n_rows == 100_000
    assert peak < 100e6

"""Oracle and SQL Server, with their real drivers loaded but `connect` replaced: no server runs these statements."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import MagicMock

import polars as pl
import pytest

from edrisk.core.errors import SourceUnavailable
from edrisk.extract.databases.urls import open_database
from edrisk.extract.feed import Feed
from edrisk.extract.origin import Origin
from edrisk.schemas.source import TABLES
from edrisk.settings.source import TableSource


def open_tests(driver, location, description, monkeypatch):
    monkeypatch.setattr(driver, "connect", connect := MagicMock())
    monkeypatch.setenv("ED_PASSWORD", "p;}w")
    cursor = connect.return_value.cursor.return_value
    cursor.description, cursor.fetchmany.return_value = description, []
    server = open_database(location, "ED_PASSWORD", base=Path(), schemas=["ED"], timezone="UTC", section="sources.main")
    origin = Origin(TABLES["lab_master"], server, TableSource(), timezone="UTC", section="sources.main")
    return Feed(TABLES["lab_master"], origin, TableSource()), connect, cursor


@pytest.fixture
def oracle(monkeypatch):
    driver = pytest.importorskip("oracledb")
    columns = [
        ("test_id", driver.DB_TYPE_NUMBER),
        ("visit_id", driver.DB_TYPE_CHAR),
        ("collected_at", driver.DB_TYPE_TIMESTAMP_TZ),
    ]
    return lambda location="oracle://reader@warehouse/ed": open_tests(driver, location, columns, monkeypatch)


@pytest.mark.parametrize(
    ("location", "dsn"),
    [
        ("oracle://reader@warehouse:1522/ed", "(PORT=1522))(CONNECT_DATA=(SERVICE_NAME=ed))"),
        ("oracle://reader@warehouse?sid=ed", "(PORT=1521))(CONNECT_DATA=(SID=ed))"),
        ("oracle://reader@tns_alias", "tns_alias"),
    ],
)
def test_oracle_addresses(oracle, location, dsn):
    _, connect, cursor = oracle(location)
    assert dsn in connect.call_args.kwargs["dsn"]
    assert connect.call_args.kwargs["password"] == "p;}w"
    assert cursor.execute.call_args_list[0].args == ("SET TRANSACTION READ ONLY",)


def test_oracle_thick_mode_loads_the_client(oracle, monkeypatch):
    monkeypatch.setattr("oracledb.init_oracle_client", load := MagicMock())
    _, connect, _ = oracle("oracle://reader@warehouse/ed?thick_mode=true")
    load.assert_called_once()
    assert "thick_mode" not in connect.call_args.kwargs


def test_oracle_keeps_long_ids_and_zones(oracle):
    feed, _, cursor = oracle()
    cursor.fetchmany.side_effect = [[(Decimal("9" * 30), "V1    ", "2021-03-14 10:15:00.000000Z")], []]
    [rows] = feed.between("collected_at", datetime(2021, 3, 14, tzinfo=UTC), datetime(2021, 3, 15, tzinfo=UTC))
    assert rows.row(0)[:3] == ("9" * 30, "V1", datetime(2021, 3, 14, 10, 15))
    assert 'SYS_EXTRACT_UTC("collected_at")' in cursor.execute.call_args.args[0]
    assert cursor.execute.call_args.kwargs == {"fetch_lobs": False, "fetch_decimals": True}
    cursor.fetchmany.side_effect = None
    list(feed.having("visit_id", pl.Series(["V1"])))
    assert cursor.execute.call_args.args[0].endswith('"ED"."lab_master" t WHERE "visit_id" IN (CAST(:1 AS CHAR(255)))')


def test_oracle_takes_a_thousand_ids_at_a_time(oracle):
    feed, _, cursor = oracle()
    cursor.execute.reset_mock()
    list(feed.having("test_id", pl.Series([*map(str, range(1500)), "A1"])))
    assert [len(call.args[1]) for call in cursor.execute.call_args_list] == [1000, 500]


def test_sql_server_binds_its_bounds_and_retries_a_lost_link(monkeypatch):
    driver = pytest.importorskip("mssql_python")
    columns = [("test_id", int), ("visit_id", str), ("collected_at", datetime)]
    feed, connect, cursor = open_tests(driver, "mssql://reader@warehouse:1433/ed", columns, monkeypatch)
    assert connect.call_args.args == ("Server=warehouse,1433;Database=ed;UID=reader;PWD={p;}}w}",)
    start = datetime(2021, 3, 14, tzinfo=UTC)
    list(feed.between("collected_at", start, start + timedelta(1)))
    sql, bounds = cursor.execute.call_args.args
    assert sql.endswith("FROM [ED].[lab_master] t WHERE ([collected_at] >= ?) AND ([collected_at] < ?)")
    assert bounds == [datetime(2021, 3, 13), datetime(2021, 3, 16)]
    cursor.execute.side_effect = driver.OperationalError("Communication link failure", "", sqlstate="08S01")
    with pytest.raises(SourceUnavailable, match="08S01"):
        list(feed.everything())

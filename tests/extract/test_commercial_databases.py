"""Oracle and SQL Server, with their real drivers loaded but `connect` replaced: no server runs these statements."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import MagicMock

import polars as pl
import pytest

from edrisk.core.errors import EdriskError, SourceUnavailable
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
    ("location", "address"),
    [
        ("oracle://reader@warehouse:1522/ed", {"host": "warehouse", "port": 1522, "service_name": "ed"}),
        ("oracle://reader@warehouse?sid=ed", {"host": "warehouse", "port": 1521, "sid": "ed"}),
        ("oracle://reader@warehouse:2484/ed", {"protocol": "tcps", "port": 2484}),
        ("oracle://reader@warehouse/ed?ssl_server_dn_match=Yes", {"protocol": "tcps", "ssl_server_dn_match": True}),
        ("oracle://reader@tns_alias?mode=sysdba", {"dsn": "tns_alias", "mode": 2}),
    ],
)
def test_oracle_addresses(oracle, location, address):
    _, connect, cursor = oracle(location)
    assert (address | {"password": "p;}w"}).items() <= connect.call_args.kwargs.items()
    assert cursor.execute.call_args_list[0].args == ("SET TRANSACTION READ ONLY",)


def test_airflows_schema_does_not_replace_oracles_service(oracle):
    _, connect, _ = oracle("oracle://reader@warehouse/CLARITY?service_name=ed")
    assert connect.call_args.kwargs["service_name"] == "ed"
    assert connect.return_value.current_schema == "CLARITY"


@pytest.mark.parametrize(("value", "n_loads"), [("true", 1), ("True", 1), ("1", 1), ("False", 0)])
def test_oracle_thick_mode_loads_the_client(oracle, monkeypatch, value, n_loads):
    monkeypatch.setattr("oracledb.init_oracle_client", load := MagicMock())
    _, connect, _ = oracle(f"oracle://reader@warehouse/ed?thick_mode={value}&thick_mode_lib_dir=/opt/oracle")
    assert [call.kwargs["lib_dir"] for call in load.call_args_list] == ["/opt/oracle"] * n_loads
    assert "thick_mode" not in str(connect.call_args)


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
    columns = [("test_id", int, None, 10), ("visit_id", str, None, 20), ("collected_at", datetime, None, 27)]
    feed, connect, cursor = open_tests(driver, "mssql://reader@warehouse:1433/ed", columns, monkeypatch)
    assert connect.call_args.args == ("Server=warehouse,1433;Database=ed;UID=reader;PWD={p;}}w}",)
    start = datetime(2021, 3, 14, tzinfo=UTC)
    list(feed.between("collected_at", start, start + timedelta(1)))
    sql, bounds = cursor.execute.call_args.args
    assert sql.endswith("FROM [ED].[lab_master] t WHERE ([collected_at] >= ?) AND ([collected_at] < ?)")
    # Wide enough for a column in any time zone.
    assert bounds == [datetime(2021, 3, 13, 9), datetime(2021, 3, 15, 15)]
    cursor.execute.side_effect = driver.OperationalError("Communication link failure", "", sqlstate="08S01")
    with pytest.raises(SourceUnavailable, match="08S01"):
        list(feed.everything())


def test_sql_server_names_the_system_libraries_that_its_driver_lacks(monkeypatch):
    driver = pytest.importorskip("mssql_python")
    fault = driver.OperationalError("Connection operation failed", "Failed to load the driver. Please read the docs.")
    monkeypatch.setattr(driver, "connect", MagicMock(side_effect=fault))
    with pytest.raises(EdriskError, match="libltdl7"):
        open_database("mssql://reader@warehouse/ed", None, base=Path(), schemas=[], timezone="UTC", section="s")

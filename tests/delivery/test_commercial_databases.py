"""SQL Server and Oracle, with their real drivers and dialects loaded: no server runs these statements."""

from datetime import datetime
from pathlib import Path
from unittest.mock import MagicMock

import polars as pl
import pytest
import sqlalchemy as sa

from edrisk.delivery import engines, tables
from edrisk.delivery.protocol import Unreachable
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import VIEWS
from edrisk.settings.destinations import Destination
from tests.stored_runs import day

DRIVERS = {"mssql": "mssql_python", "oracle": "oracledb"}
TYPES = {
    "mssql": [
        "visit_id NVARCHAR(400) COLLATE Latin1_General_100_BIN2 NOT NULL",
        "as_of DATETIME2(6) NOT NULL",
        "risk DOUBLE PRECISION NULL",
        "red_flag NVARCHAR(max) NULL",
    ],
    "oracle": ["visit_id NVARCHAR2(400) NOT NULL", "as_of TIMESTAMP NOT NULL", "risk BINARY_DOUBLE", "NVARCHAR2(2000)"],
}


@pytest.mark.parametrize("kind", DRIVERS)
def test_the_tables_keep_ids_times_and_text(kind):
    dialect = sa.make_url(f"{kind}://").get_dialect()()
    defined = {view: tables.define(view, polars_schema(VIEWS[view]), "ed", dialect) for view in tables.KEYS}
    statements = {view: str(sa.schema.CreateTable(table).compile(dialect=dialect)) for view, table in defined.items()}
    assert [each for each in TYPES[kind] if each not in statements["risk_scores"]] == []
    assert "IDENTITY" not in "".join(statements.values())
    assert tables.Moment().process_bind_param(day(0), dialect) == datetime(2026, 1, 1, 2)
    notes = tables.define("site_status", {"site": pl.String(), "note": pl.String()}, None, dialect)
    kept = tables.storable(pl.DataFrame({"site": "a", "note": "𠮷" * 1500}), notes, dialect)["note"].item()
    assert len(kept) == {"mssql": 1500, "oracle": 1000}[kind]


@pytest.mark.parametrize(("kind", "timeout"), [("mssql", "timeout"), ("oracle", "tcp_connect_timeout")])
def test_the_driver_gets_the_password_and_timeout_and_its_fault_is_told_without_them(kind, timeout, monkeypatch):
    driver = pytest.importorskip(DRIVERS[kind])
    fault = driver.OperationalError(*["Login with s3cret failed"] * (2 if kind == "mssql" else 1))
    monkeypatch.setattr(driver, "connect", connect := MagicMock(side_effect=fault))
    monkeypatch.setenv("WRITER", "s3cret")
    destination = Destination(location=f"{kind}://writer@127.0.0.1/ed", password_env="WRITER", timeout_seconds=7)
    with pytest.raises(Unreachable, match=r"Login with \*\*\* failed"), engines.connected("bi", destination, Path()):
        pass
    assert "s3cret" in str(connect.call_args)
    assert connect.call_args.kwargs[timeout] == 7

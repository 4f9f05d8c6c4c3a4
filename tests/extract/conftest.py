from ctypes.util import find_library
from datetime import UTC, datetime
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest

from edrisk.extract.scope import Scope
from edrisk.extract.staging import stage_source
from edrisk.schemas.source import TABLES
from edrisk.settings.source import Source
from tests.servers import SERVERS, load_table


@pytest.fixture
def stage(tmp_path):
    """Stages a location, and returns each table sorted."""

    def run(location, scope=None, timezone="UTC", **settings):
        source = Source(**{"location": str(location), "retries": 0, **settings})
        target = tmp_path / "staging" / "site.duckdb"
        scope = scope or Scope(datetime(2300, 1, 1, tzinfo=UTC))
        counts = stage_source(source, scope, target, site="main", base=tmp_path, timezone=timezone)
        with duckdb.connect(target, read_only=True) as staged:
            tables = {name: staged.sql(f"FROM {name} ORDER BY ALL").pl() for name in [*TABLES, "rejects", "supplied"]}
        assert counts == {name: tables[name].height for name in TABLES}
        return SimpleNamespace(**tables)

    return run


@pytest.fixture
def warehouse():
    """One visit, with a row in each required table."""
    arrival = datetime(2021, 3, 14, 10, 15)
    return {
        "emg_visit": pl.DataFrame(
            {"visit_id": 1, "patient_id": "007", "arrived_at": arrival, "departed_at": None, "sex": "女", "age": 54.0},
            schema_overrides={"departed_at": pl.Datetime},
        ),
        "lab_master": pl.DataFrame({"test_id": 10, "visit_id": 1, "collected_at": arrival}),
        "lab_result": pl.DataFrame({"test_id": 10.0, "item": "NA", "value": 0.123456789012, "resulted_at": arrival}),
        "emg_order": pl.DataFrame(
            {"order_id": "A", "visit_id": 1, "ordered_at": arrival, "clinical_record": 'said "50%", then\nleft'}
        ),
    }


@pytest.fixture
def save(tmp_path, request):
    """Stores tables in one of the formats or on one of the servers, and returns the location."""

    def run(tables, form="parquet"):
        if form in ("postgres", "mariadb", "mysql", "sqlite"):
            url = f"sqlite:///{tmp_path}/site.db" if form == "sqlite" else request.getfixturevalue(form)
            for name, rows in tables.items():
                load_table(name, rows, url)
            return url
        folder = tmp_path / f"{form} [x=1]"
        folder.mkdir(exist_ok=True)
        for name, rows in tables.items():
            with (folder / f"{name}.{form}").open("wb") as file:
                if form == "csv":
                    rows.write_csv(file)
                elif form == "parquet":
                    rows.write_parquet(file)
            if form == "xlsx":
                rows.write_excel(folder / f"{name}.xlsx")
        return folder

    return run


@pytest.fixture(params=["parquet", "csv", "xlsx", "sqlite", *SERVERS])
def form(request):
    return request.param


@pytest.fixture
def sql_server_driver():
    pytest.importorskip("mssql_python")
    if not find_library("ltdl"):
        pytest.skip("libltdl7 is not installed")

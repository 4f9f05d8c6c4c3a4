"""Microsoft's real driver, against a listener that gives prepared answers."""

from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.databases.urls import open_database
from edrisk.extract.databases.waiting import Timeouts
from tests.extract.memory import memory_growth
from tests.listeners import Tds, listening, tds_error, tds_rows

pytestmark = pytest.mark.usefixtures("sql_server_driver")


@contextmanager
def opened(listener, options="Encrypt=False", seconds=60):
    with listening(listener) as port:
        url, limits = f"mssql://reader@127.0.0.1:{port}/ed?{options}", Timeouts(timedelta(seconds=seconds))
        server = open_database(url, None, base=Path(), schemas=[], timezone="UTC", section="s", timeouts=limits)
        with closing(server):
            yield server.read("SELECT note FROM notes", [], "notes")


@pytest.mark.parametrize(
    ("number", "is_retried", "cause"),
    [
        (601, True, "reloaded"),
        (3961, True, "reloaded"),
        (1222, True, r"lock_timeout \(10m\)"),
        (3952, False, "snapshot=false"),
        (102, False, "select"),
    ],
)
def test_an_error_is_told_by_its_number(number, is_retried, cause):
    with opened(Tds(tds_error(number))) as batches, pytest.raises(EdriskError, match=f"{number}.*{cause}") as caught:
        list(batches)
    assert isinstance(caught.value, SourceUnavailable) == is_retried
    assert "Jane" not in str(caught.value)


def test_a_wide_column_costs_little_memory_and_loses_no_row():
    notes = list(map(str, range(5_000)))
    with opened(Tds(tds_rows(8_000, notes))) as batches, memory_growth() as growth:
        assert pl.concat(batches)["note"].to_list() == notes
    assert max(growth) < 150e6


@pytest.mark.parametrize(("option", "has_snapshot"), [("", True), ("&snapshot=false", False)])
def test_the_transaction_has_its_settings_and_ends_with_the_reading(option, has_snapshot):
    with opened(listener := Tds(), f"Encrypt=no&TrustServerCertificate=True{option}"):
        [begin] = [each for each in listener.statements if "BEGIN TRANSACTION" in each]
    assert "SET LOCK_TIMEOUT 600000;" in begin
    assert ("LEVEL SNAPSHOT" in begin) == has_snapshot
    assert listener.closed.wait(5)


def test_a_query_without_an_answer_is_cancelled():
    with opened(listener := Tds(), seconds=0.5) as batches, pytest.raises(SourceUnavailable, match="query_timeout"):
        list(batches)
    assert listener.cancelled.wait(5)

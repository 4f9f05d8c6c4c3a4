from datetime import datetime

import polars as pl
import pytest

from edrisk.synthetic import catalogue
from edrisk.synthetic.warehouse import generate


@pytest.fixture(scope="session")
def last_night():
    return datetime(2026, 3, 4, 2)


@pytest.fixture(scope="session")
def synthetic(last_night):
    return generate(until=last_night)


@pytest.fixture(scope="session")
def record_kinds():
    """Every phrase of a clinical record, with what it was written to mean."""
    driver = pl.col("driver")
    return (
        catalogue.read("records")
        .select(
            clinical_record=pl.col("spellings").str.split("|"),
            kind=pl.when(driver.is_in(["rescue", "death"])).then(driver),
        )
        .explode("clinical_record")
    )


@pytest.fixture(scope="session")
def outcomes(synthetic, record_kinds):
    """The visits, with the times of their event and death."""
    at = pl.col("ordered_at")
    events = (
        synthetic["emg_order"]
        .join(record_kinds.drop_nulls(), on="clinical_record")
        .group_by("visit_id")
        .agg(event_at=at.min(), died_at=at.filter(pl.col("kind") == "death").min())
    )
    visits = synthetic["emg_visit"].join(events, on="visit_id", how="left", maintain_order="left")
    return visits.with_columns(is_case=pl.col("event_at").is_not_null())


@pytest.fixture(scope="session")
def lab_results(synthetic):
    return synthetic["lab_result"].join(synthetic["lab_master"], on="test_id", validate="m:1")

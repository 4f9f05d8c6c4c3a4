"""The columns that tell staff which patient a row is about. No model sees them by this way."""

from collections.abc import Mapping

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.errors import EdriskError
from edrisk.schemas.alerts import SHOWN
from edrisk.values.people import read_age, read_sex, read_triage

_LONGEST_TEXT = 1000
_PLACED = """
SELECT visit_id, arrived_at, age, sex, CASE WHEN triaged_at NOTNULL THEN triage_level END AS triage_level, complaint
FROM visits SEMI JOIN roster USING (visit)
"""
# Cleaning has set these visits aside. One may have no id at all, so staff have nothing else to find the patient by.
_UNPLACED = """
SELECT
    unplaced_visits.visit_id, CASE WHEN arrived_at <= getvariable('as_of') THEN arrived_at END AS arrived_at, age, sex,
    CASE WHEN triaged_at > getvariable('as_of') THEN NULL ELSE triage_level END AS triage_level, complaint, birth_date,
    getvariable('as_of') AS as_of
FROM unplaced_visits JOIN emg_visit ON emg_visit.rowid = source_row
"""


def patients_of_the_night(db: DuckDBPyConnection, sex_codes: Mapping[str, str]) -> pl.DataFrame:
    """The `Patients` of the table `roster`. The variable `as_of` must be set."""
    patients = db.sql(_PLACED).pl()
    if len(unplaced := db.sql(_UNPLACED).pl()):
        patients = pl.concat([patients, _read(unplaced, sex_codes).select(patients.columns)], how="vertical_relaxed")
    patients = patients.with_columns(
        pl.col("arrived_at").dt.replace_time_zone("UTC"),
        pl.col("age", "triage_level").cast(pl.Float64).round(3),
        pl.col("complaint").str.head(_LONGEST_TEXT),
    )
    # A visit's rows may disagree, and staff should then see both beds.
    value = pl.col("value").unique().sort().str.join(" / ").str.head(_LONGEST_TEXT)
    for (name,), rows in db.sql("FROM shown ORDER BY column_name").pl().group_by("column_name", maintain_order=True):
        patients = patients.join(rows.group_by("visit_id").agg(value.alias(SHOWN + name)), on="visit_id", how="left")
    return patients


def _read(rows: pl.DataFrame, sex_codes: Mapping[str, str]) -> pl.DataFrame:
    try:
        sexes = read_sex(rows["sex"].drop_nulls(), sex_codes)
    except EdriskError:
        sexes = pl.DataFrame(schema={"text": pl.String, "sex": pl.String})
    ages, levels = read_age(rows["age"].drop_nulls()), read_triage(rows["triage_level"].drop_nulls())
    read = rows.with_columns(
        pl.col(name).replace_strict(known["text"], known[name], default=None, return_dtype=known[name].dtype)
        for name, known in {"sex": sexes, "age": ages, "triage_level": levels}.items()
    )
    years = (pl.col("as_of").dt.date() - pl.col("birth_date")).dt.total_days() / 365.25
    return read.with_columns(age=pl.coalesce("age", pl.when(years >= 0).then(years)))

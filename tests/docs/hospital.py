"""The warehouse that docs/how-to/connect.md describes: other names, coded sexes, local times and a read-only login."""

from uuid import uuid4

import polars as pl

from tests.servers import execute, load_table

PASSWORD = "p@ss:word/1"
ZONE = "America/New_York"
_NAMES = {
    "emg_visit": (
        "ed.encounters",
        "encounter_no mrn registered discharged gender age_years esi chief_complaint dx dx_entered",
    ),
    "lab_master": ("lis.specimens", "accession encounter_no drawn material"),
    "lab_result": ("lis.results", "accession analyte result_text units released status"),
    "emg_order": ("ed.orders", "order_no encounter_no placed order_text category"),
    "emg_observation": ("ed.vitals", "encounter_no charted measure reading units"),
}


def open_hospital(tables, url):
    """Fill the database, and return the URL of a login that may only read it."""
    results = tables["lab_result"]
    drafts = results.gather_every(7).with_columns(value=pl.col("value") + "9", status=pl.lit("preliminary"))
    categories = {"medication": "MED", "diagnosis": "DX", "record": "NOTE"}
    tables = tables | {
        "emg_visit": tables["emg_visit"].with_columns(pl.col("sex").replace_strict({"M": 1, "F": 2})),
        "lab_result": pl.concat([results.with_columns(status=pl.lit("final")), drafts]),
        "emg_order": tables["emg_order"].with_columns(pl.col("order_type").replace_strict(categories)),
    }
    local = pl.col(pl.Datetime).dt.replace_time_zone("UTC").dt.convert_time_zone(ZONE).dt.replace_time_zone(None)
    execute(url, "CREATE SCHEMA ed", "CREATE SCHEMA lis")
    for ours, (theirs, columns) in _NAMES.items():
        schema, name = theirs.split(".")
        rows = tables[ours].with_columns(local)
        load_table(name, rows.rename(dict(zip(rows.columns, columns.split(), strict=True))), url)
        execute(url, f"ALTER TABLE {name} SET SCHEMA {schema}")
    reader = f"reader_{uuid4().hex[:8]}"
    execute(
        url,
        f"CREATE ROLE {reader} LOGIN PASSWORD '{PASSWORD}'",
        f"GRANT USAGE ON SCHEMA ed, lis TO {reader}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA ed, lis TO {reader}",
        "ANALYZE",
    )
    return url.replace("edrisk@", f"{reader}@")

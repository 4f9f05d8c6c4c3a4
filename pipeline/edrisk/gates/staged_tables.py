"""The staged tables' rows as the extraction gate judges them: what was known by the as-of."""

import math

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.gates import frames
from edrisk.gates.suites import checks_of
from edrisk.runtime.engine import set_variables
from edrisk.workspace.run import Run

# A training judges about this many rows of a longer table, since Great Expectations needs them in pandas.
MOST_IN_A_TRAINING = 100_000
# Rows that share this id are sampled together, so that a repeated id is as common in the sample as in the table.
_KEYS = {"lab_master": "test_id", "lab_result": "test_id", "emg_order": "order_id"}


def staged_tables(db: DuckDBPyConnection, run: Run) -> dict[str, pl.DataFrame]:
    """The tables that the run's checks judge, with the columns that they need. A trial gets every one of both."""
    checks, is_trial, tables = checks_of(run)["extraction"], run.trial_folder.exists(), {}
    set_variables(db, as_of=run.plan.as_of)
    for name, schema in frames.STAGED.items():
        needs = [None] if is_trial else [check.needed_columns for check in checks if check.meta.frame == name]
        if columns := [column for column in schema if any(needed is None or column in needed for needed in needs)]:
            sample = "" if run.plan.window_start else _sample(db, name)
            known = read_sql(f"gates/tables/{name}")
            tables[name] = db.sql(f"SELECT {', '.join(columns)} FROM ({known}) {sample}").pl()
    return tables


def _sample(db: DuckDBPyConnection, name: str) -> str:
    one_in = math.ceil(len(db.table(name)) / MOST_IN_A_TRAINING)
    if one_in <= 1:
        return ""
    key = _KEYS.get(name, "visit_id")
    # The limit is for an id that a faulty load has given to most rows.
    return f"WHERE if({key} IS NULL, hash(source_row), hash({key})) % {one_in} = 0 LIMIT {2 * MOST_IN_A_TRAINING}"

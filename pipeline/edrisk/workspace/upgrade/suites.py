"""Gives a site's expectations of release 0.1.0 today's form. They are read this way each time, and never rewritten."""

from typing import Any

import polars as pl

_TYPE, _KWARGS = "expect_column_values_to_be_between", {"column": "amount", "max_value": 0}
# The checks that could not be changed, each with its `meta.where`.
_FIXED = {
    **dict.fromkeys(("one_snapshot_each", "no_hindsight", "mature_labels", "patients_apart"), "true"),
    **dict.fromkeys(("imputation_complete", "components_finite", "one_score_each", "risk_in_range"), "true"),
    "cases_kept": "subject LIKE 'cases%'",
    "exact_ratio": "subject LIKE 'controls%'",
}


def without_restatement(entry: dict[str, Any]) -> dict[str, Any]:
    """The entry, less what only repeats a fixed check of 0.1.0, as a copy of that release's whole suite does."""
    meta = dict(entry["meta"])
    where = _FIXED.get(meta["check"])
    is_same = meta.pop("where", where) == where and entry.get("type", _TYPE) == _TYPE
    if not (where and is_same and _KWARGS | entry["kwargs"] == _KWARGS):
        return entry
    return {key: value for key, value in entry.items() if key != "type"} | {"kwargs": {}, "meta": meta}


def where_column(check: str) -> str:
    """The column that says which rows a check's `meta.where` picks. Its row condition asks for true there."""
    return f"where_{check}"


def with_where_column(rows: pl.DataFrame, check: str, where: str) -> pl.DataFrame:
    """The rows with that column. A row condition has no arithmetic or patterns, so the SQL cannot be translated."""
    is_picked = pl.when(pl.sql_expr(where)).then(True).otherwise(False)
    return rows.with_columns(is_picked.alias(where_column(check)))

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
_OTHERS = frozenset(
    """new_wording no_common_diagnoses source_stale no_visits labs_feed observations_feed orders_feed medications_feed
    complaints_feed diagnoses_feed triage_feed departures_feed false_departures clock_behind clock_ahead
    clock_in_future clock_moved clock_rhythm changed_scale changed_unit impossible_values stuck_values
    many_items_gone conflicting_duplicates broken_joins too_many_rejects missing_demographics more_rejects
    same_age fewer_labs fewer_observations fewer_visits surge item_gone new_item new_category item_drift
    unclosed_visits old_model rules_changed horizon_changed history_rejects history_joins history_clock
    history_some_rejects history_orphans history_duplicates history_gap history_unclosed history_stale
    nothing_measured no_common_items collapsed_scores sicker_night refit_collapsed refit_ranking refit_level
    refit_others too_many_unscored more_unscored event_rate_shift""".split()  # noqa: SIM905
)


def is_namesake(entry: dict[str, Any], shipped_frame: str) -> bool:
    """Whether the entry is a site's own check, whose name a check of another frame has been given since 0.1.0."""
    meta = entry["meta"]
    is_newer = meta["check"] not in _FIXED and meta["check"] not in _OTHERS
    return is_newer and "type" in entry and meta.get("frame", shipped_frame) != shipped_frame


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

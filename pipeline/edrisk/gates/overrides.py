"""Makes a check of a suite's entry, on top of the shipped check of that name, and says what is wrong with it."""

import re
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from edrisk.core.errors import EdriskError
from edrisk.gates import conditions, frames
from edrisk.gates.checks import Check
from edrisk.gates.frames import FRAME
from edrisk.workspace.upgrade.suites import where_column, with_where_column, without_restatement


def merged(shipped: Check | None, entry: dict[str, Any], gate: str, path: Path) -> Check:
    """The check that an entry of the file `path` gives. Raises EdriskError, naming the file, if it is faulty.

    What the entry leaves out stays as shipped. Under another `type`, the shipped `kwargs` do not.
    """
    place = f"{path}, check {entry['meta']['check']!r}"
    entry = without_restatement(entry)
    if entry.get("severity") == "info":
        entry = entry | {"severity": "warning"}
    if shipped:
        base = shipped.model_dump()
        kept = base["kwargs"] if entry.get("type", shipped.type) == shipped.type else {}
        if shipped.is_of_facts:
            kept.pop("row_condition", None)
        entry = base | entry | {"kwargs": kept | entry["kwargs"], "meta": base["meta"] | entry["meta"]}
    try:
        check = Check.model_validate(entry)
    except ValidationError as error:
        needed = "type, kwargs, severity, description, meta.frame and meta.remedy"
        hint = "" if shipped else f" No check of the gate {gate} has this name, and a new one needs {needed}."
        raise EdriskError(f"{place}: {faults_in(error)}.{hint}") from None
    known = frames.of_gate(gate)
    if check.meta.frame not in known:
        raise EdriskError(f"{place}: there is no frame {check.meta.frame!r}. This gate has {', '.join(known)}.")
    try:
        check = Check.model_validate(entry | {"kwargs": _with_whole_condition(check, shipped)})
        fault = _fault(check, frames.schema(gate, check.meta.frame))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise EdriskError(f"{place}: row_condition is not a row condition of Great Expectations: {cause}.") from None
    if shipped and shipped.meta.is_fixed and check.model_dump() != shipped.model_dump():
        raise EdriskError(f"{place} guards the integrity of the results and cannot be changed. Remove the entry.")
    if fault:
        listing = ", ".join(known[check.meta.frame])
        raise EdriskError(f"{place}: {fault}. The frame {check.meta.frame} has the columns {listing}.")
    return check


def faults_in(error: ValidationError) -> str:
    """The first few faults that pydantic found, each with its place."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}" for fault in error.errors()[:5]
    )


def _with_whole_condition(check: Check, shipped: Check | None) -> dict[str, Any]:
    """The kwargs, with a row condition that needs nothing from `meta`.

    A site's condition narrows the shipped one, which keeps sampling noise from stopping a night. It takes that one's
    place only if it names the frame itself, as an edited copy does.
    """
    own, parts = check.branches, []
    if check.is_of_facts:
        parts.append([[conditions.equals(FRAME, check.meta.frame)]])
    if check.meta.where:
        parts.append([[conditions.equals(where_column(check.meta.check), True)]])
    elif shipped and shipped.is_of_facts and shipped.branches and FRAME not in conditions.columns_of(own or []):
        parts.append(conditions.without(FRAME, shipped.branches))
    if own is None:
        from edrisk.gates.validation import joined_with_text

        condition = joined_with_text(conditions.written(conditions.all_of(*parts)), check)
    else:
        condition = conditions.written(conditions.all_of(*parts, own))
    kwargs = {key: value for key, value in check.kwargs.items() if key not in ("row_condition", "condition_parser")}
    return kwargs | ({"row_condition": condition} if condition else {})


def _text_held_to_a_number(check: Check, schema: dict[str, pl.DataType]) -> str | None:
    values = list(given) if isinstance(given := check.kwargs.get("value_set"), list) else []
    if re.fullmatch(r"expect_column_(values|min|max|mean|median|sum|stdev)_to_be_between", check.type):
        values += [check.kwargs.get("min_value"), check.kwargs.get("max_value")]
    of_text = [column for column in check.judged_columns if schema[column] == pl.String]
    return of_text[0] if of_text and any(isinstance(value, int | float) for value in values) else None


def _fault(check: Check, schema: dict[str, pl.DataType]) -> str | None:
    meta, parts = check.meta, check.branches or []
    if check.is_of_facts:
        tests = conditions.tests_of(parts)
        if any(test["column"]["name"] == FRAME and test != conditions.equals(FRAME, meta.frame) for test in tests):
            return f"row_condition may ask only that frame == {meta.frame!r}, as meta.frame does"
        parts = conditions.without(FRAME, parts)
    if meta.where:
        parts = conditions.without(where_column(meta.check), parts)
        try:
            with_where_column(pl.DataFrame(schema=schema), meta.check, meta.where)
        except pl.exceptions.PolarsError:
            return "meta.where is not an SQL condition on its frame"
    for column in (*check.judged_columns, *conditions.columns_of(parts)):
        if not (isinstance(column, str) and column in schema):
            return f"there is no column {column!r}"
    if meta.frame in frames.STAGED and (of_text := _text_held_to_a_number(check, schema)):
        return f"{of_text} holds text here, so put its values in quotes, or judge numbers in visits or measurements"
    # Text never equals a number, so such a condition would pick no row, and the check could never fail.
    for test in conditions.tests_of(parts) if meta.frame in (*frames.STAGED, "risk_scores") else []:
        column, given = test["column"]["name"], test.get("parameter", [])
        for value in given if isinstance(given, list) else [given]:
            if schema[column] == pl.String and not isinstance(value, str):
                return f"{column} holds text, so row_condition must put {value} in quotes"
            if schema[column].is_numeric() and isinstance(value, str):
                return f"{column} holds numbers, so row_condition must not put {value} in quotes"
    return None

"""Has Great Expectations judge a frame.

Its `Batch.validate` takes 15 to 85 ms for one expectation, however few the rows: it plans the same metrics three times,
and filters the rows again for each. Here the rows are picked once and the plan is kept. The metrics and the verdict are
still Great Expectations' own. No data context is made, so there is no store, no analytics and no network call.
"""

import json
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import pandas as pd
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import ColumnMapExpectation, Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import Condition, deserialize_row_condition
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.validation_graph import ValidationGraph
from great_expectations.validator.validator import ValidationDependencies

from edrisk.core.errors import EdriskError
from edrisk.gates import conditions
from edrisk.gates.checks import Check

Detail = Literal["BOOLEAN_ONLY", "COMPLETE"]

# The plans of these do not depend on the rows. Others' may, as that of a test of types does.
_SAME_PLAN = frozenset(
    {
        "expect_column_pair_values_a_to_be_greater_than_b",
        *(f"expect_column_values_to_{ending}" for ending in ("be_between", "be_unique", "be_null", "not_be_null")),
        *(f"expect_column_values_to_{verb}" for verb in ("be_in_set", "not_be_in_set")),
        *(f"expect_column_values_to_{verb}" for verb in ("match_regex", "not_match_regex")),
    }
)


@dataclass(frozen=True)
class Outcome:
    """A verdict, without any value. Only an expectation that judges row by row counts the unexpected ones."""

    success: bool
    n_rows: int
    n_unexpected: int | None = None
    # The index labels of the unexpected rows, if the detail was COMPLETE.
    unexpected: tuple[int, ...] = ()


def configuration(check: Check) -> dict[str, Any]:
    """The check as Great Expectations loads it."""
    stored = check.model_dump(exclude_defaults=True)
    if not _takes_condition(check):
        stored["kwargs"].pop("row_condition", None)
    return stored


def require_runnable(check: Check) -> None:
    """Raise EdriskError, naming the check's file, unless Great Expectations accepts it."""
    # One that edrisk has given no condition is loaded as it was written.
    stored = configuration(check) if check.is_of_facts or check.meta.where else check.model_dump()
    try:
        _expectation(json.dumps({"type": stored["type"], "kwargs": stored["kwargs"]}))
    # Great Expectations raises its own errors, pydantic's and plain ones.
    except Exception as error:
        raise EdriskError(
            f"{check.own_file}, check {check.meta.check!r} is not an expectation that can be run: {cause_of(error)}"
        ) from None


def cause_of(error: Exception) -> str:
    """The error's own words on one line. They may quote the rows that were being judged."""
    return " ".join(str(error.__cause__ or error).split())[:300]


def joined_with_text(condition: conditions.Condition | None, check: Check) -> conditions.Condition | None:
    """One condition for the rows that both `condition` and the check's own, which is in text, pick."""
    given: dict[str, Any] = {
        key: check.kwargs[key] for key in ("row_condition", "condition_parser") if key in check.kwargs
    }
    probe: dict[str, Any] = {"type": "expect_table_row_count_to_equal", "kwargs": given | {"value": 0}}
    try:
        parsed: dict[str, Any] = _expectation(json.dumps(probe)).configuration.to_json_dict()
    except Exception as error:
        raise ValueError(cause_of(error)) from None
    own = parsed["kwargs"]["row_condition"]
    if not conditions.is_text(own):
        return conditions.written(conditions.all_of(conditions.branches(condition), conditions.branches(own)))
    if condition is None:
        return own
    ours = deserialize_row_condition(condition)
    assert isinstance(ours, Condition)
    clause = PandasExecutionEngine().condition_to_filter_clause(ours)
    return own | {"pass_through_filter": f"({clause}) and ({own['pass_through_filter']})"}


def picked(check: Check, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that the check's condition picks, with their index labels."""
    return _engine(rows).get_domain_records({"row_condition": check.row_condition}) if check.row_condition else rows


def passes_without_rows(check: Check) -> bool:
    """Whether the check judges each value of a column, so that Great Expectations passes it where there is none."""
    return check.type in _SAME_PLAN and issubclass(get_expectation_impl(check.type), ColumnMapExpectation)


def validate(definition: str, rows: pd.DataFrame, detail: Detail) -> Outcome:
    """The verdict of a check's `definition` on the rows that it has picked. What it raises may quote them."""
    expectation, engine = _expectation(definition), _engine(rows)
    is_same = expectation.expectation_type in _SAME_PLAN
    plan = _kept_plan(definition, detail) if is_same else _plan(expectation, engine, detail)
    settings = {"result_format": plan.result_format}
    resolved: dict[Any, Any] = {}

    def resolve(metric: MetricConfiguration) -> Any:
        if metric.id not in resolved:
            for needed in metric.metric_dependencies.values():
                resolve(needed)
            resolved.update(engine.resolve_metrics([metric], resolved, settings))
        return resolved[metric.id]

    # pandas' warnings may quote a value.
    with warnings.catch_warnings(action="ignore"):
        metrics = {name: resolve(metric) for name, metric in plan.metric_configurations.items()}
        # This is the method that every expectation defines. `metrics_validate` would plan again before calling it.
        verdict = expectation._validate(metrics=metrics, runtime_configuration=settings, execution_engine=engine)
    if verdict["success"] is None:
        raise ValueError("The expectation gave no verdict.")
    n_unexpected = metrics.get(f"{getattr(expectation, 'map_metric', None)}.unexpected_count")
    labels = (verdict.get("result") or {}).get("unexpected_index_list") or ()
    return Outcome(
        bool(verdict["success"]), len(rows), None if n_unexpected is None else int(n_unexpected), tuple(labels)
    )


def _takes_condition(check: Check) -> bool:
    """An expectation of a frame's shape takes none."""
    return "row_condition" in _fields_of(check.type)


@lru_cache(maxsize=256)
def _fields_of(kind: str) -> frozenset[str]:
    return frozenset(get_expectation_impl(kind).__fields__)


def _engine(rows: pd.DataFrame) -> PandasExecutionEngine:
    return PandasExecutionEngine(caching=False, batch_data_dict={"rows": rows})


@lru_cache(maxsize=1024)
def _expectation(definition: str) -> Expectation:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return ExpectationConfiguration(**json.loads(definition)).to_domain_obj()


@lru_cache(maxsize=1024)
def _kept_plan(definition: str, detail: Detail) -> ValidationDependencies:
    return _plan(_expectation(definition), PandasExecutionEngine(), detail)


def _plan(expectation: Expectation, engine: PandasExecutionEngine, detail: Detail) -> ValidationDependencies:
    """The metrics that the verdict needs, each linked to those that it needs in turn."""
    settings = {"result_format": detail}
    plan = expectation.get_validation_dependencies(execution_engine=engine, runtime_configuration=settings)
    graph = ValidationGraph(engine)
    for metric in plan.get_metric_configurations():
        graph.build_metric_dependency_graph(metric, settings)
    return plan

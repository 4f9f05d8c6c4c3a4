"""Runs a gate's suite over its frames with Great Expectations, records the results, and stops the run if it must."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import great_expectations as gx
import polars as pl
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.expectation import ColumnMapExpectation, Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from edrisk.core.errors import EdriskError, GateStop
from edrisk.core.small_counts import count_in_words
from edrisk.core.storage import write_json
from edrisk.gates import waivers
from edrisk.gates.facts import Fact
from edrisk.gates.suites import Check, checks_of, frames_of, schema
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run

log = logging.getLogger("edrisk")
MOST_QUOTED = 4


def judge(run: Run, gate: str, site: str | None, frames: Mapping[str, Sequence[Fact] | pl.DataFrame]) -> Counts:
    """Run the gate's checks on `frames`, store the results in the run's record, and return their counts.

    `frames` must hold every frame that frames.py declares for the gate, and `site` is None for pooled data. Raises
    GateStop if a critical check fails without a waiver, or if a check cannot be evaluated.
    """
    suites, waived = checks_of(run), waivers.in_force(run)
    if gate == "extraction":
        # A faulty expectation of a later gate is better found now than after the fitting.
        for check in (check for suite in suites.values() for check in suite):
            _expectation(check)
    tables = {name: _table(frames[name], columns) for name, columns in frames_of(run)[gate].items()}
    results, stops = [], []
    # Without this, a night's waiver would cover every site.
    only_here = f"--site {site} " if run.plan.window_start and len(run.settings.sources) > 1 else ""
    for check in suites[gate]:
        name, remedy = check.meta.check, check.meta.remedy
        passed, seen, failures = _evaluate(check, tables[check.meta.frame])
        is_waivable = passed is False and not check.meta.is_fixed
        waiver, severity = waived.get(name) if is_waivable else None, check.severity
        if passed is None:
            severity, remedy = "critical", f"Correct it in expectations/{gate}.json."
        results.append(
            {
                "check": name,
                "title": check.meta.title or check.description,
                "owner": check.meta.owner,
                "severity": severity,
                "passed": bool(passed),
                "why": check.description,
                "seen": seen,
                "remedy": remedy,
                "failures": failures if check.meta.row_warning else [],
                "waiver": waiver and waiver.model_dump(mode="json", include={"by", "reason", "until"}),
            }
        )
        if waiver:
            log.warning("%s failed, and is waived by %s (%s). %s", name, waiver.by, waiver.reason, seen)
        elif not passed and severity == "critical":
            way_on = f"\n  To go on regardless: {only_here}--waive {name} --reason TEXT" if is_waivable else ""
            stops.append(f"- {name}: {seen}\n  Why it matters: {check.description}\n  To do: {remedy}{way_on}")
        elif not passed:
            log.warning("%s: %s %s", name, seen, remedy)
    write_json(artifacts.GATE_RESULTS.path(run, site or "all", gate), {"gate": gate, "site": site, "results": results})
    if stops:
        raise GateStop("\n".join([f"The {gate} gate stopped the run{f' of {site}' if site else ''}.", *stops]))
    counts = {"checks": len(results), "warnings": sum(not result["passed"] for result in results)}
    n_waived = sum(bool(result["waiver"]) for result in results)
    return counts | ({"waived": n_waived} if n_waived else {})


def _table(rows: Sequence[Fact] | pl.DataFrame, columns: tuple[str, ...]) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows.select(columns).cast(schema(columns))
    table = pl.DataFrame({name: [row[name] for row in rows] for name in columns}, schema(columns), strict=False)
    # Great Expectations skips nulls and NaN, so a fact that could not be computed would pass.
    if any(cell is None or cell != cell for row in table.rows() for cell in row):
        raise ValueError("A gate's facts are incomplete.")
    return table


@cache
def _batches() -> Any:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(config, mode="ephemeral")
    return (
        context.data_sources.add_pandas("gate").add_dataframe_asset("facts").add_batch_definition_whole_dataframe("all")
    )


def _definition(check: Check) -> str:
    return json.dumps({"type": check.type, "kwargs": check.kwargs})


@cache
def _built(definition: str) -> Expectation:
    return ExpectationConfiguration(**json.loads(definition)).to_domain_obj()


def _expectation(check: Check) -> Expectation:
    try:
        return _built(_definition(check))
    # Great Expectations raises its own errors, pydantic's and plain ones.
    except Exception as error:
        detail = " ".join(str(error.__cause__ or error).split())[:300]
        raise EdriskError(
            f"The check {check.meta.check!r} in expectations/ is not an expectation that can be run: {detail}"
        ) from None


def _evaluate(check: Check, table: pl.DataFrame) -> tuple[bool | None, str, list[Fact]]:
    """Whether the check passed, or None if it could not be evaluated; what was seen; and what failed, over when."""
    expectation = _expectation(check)
    rows = table.filter(pl.sql_expr(check.meta.where))
    if rows.is_empty() and isinstance(expectation, ColumnMapExpectation):
        return True, _nothing_amiss(table, rows), []
    try:
        if "seen" in rows:
            result = _validate_facts(_definition(check), tuple(rows.columns), tuple(rows.rows()))
        else:
            result = _validate(expectation, rows, "BASIC")
    except Exception:
        result = None
    # A failed metric is reported, not raised, and its text may quote rows.
    if result is None or result.success is None or result.exception_info.get("raised_exception") is not False:
        return None, "The expectation could not be evaluated on its frame.", []
    if result.success:
        return True, _nothing_amiss(table, rows), []
    if "seen" not in rows:
        failing = result.result.get("unexpected_count")
        seen = f"Rows that fail: {count_in_words(failing)}." if failing else "The rows do not meet the expectation."
        return False, seen, [{"subject": ""}]
    failed = rows[result.result.get("unexpected_index_list") or slice(None)]
    sentences = failed.unique("subject", keep="first", maintain_order=True)["seen"]
    rest = [f"And {len(sentences) - MOST_QUOTED} more."] if len(sentences) > MOST_QUOTED else []
    failures = failed.select("^(subject|hours)$").unique(maintain_order=True).to_dicts()
    return False, " ".join([*sentences[:MOST_QUOTED], *rest]) or "There are no rows to judge.", failures


def _validate(expectation: Expectation, rows: pl.DataFrame, result_format: str) -> Any:
    return _batches().get_batch({"dataframe": rows.to_pandas()}).validate(expectation, result_format=result_format)


@lru_cache(maxsize=64)
def _validate_facts(definition: str, columns: tuple[str, ...], rows: tuple[tuple[Any, ...], ...]) -> Any:
    """Many facts are the same night after night, such as "no visit lacks a score", and so is their verdict."""
    return _validate(_built(definition), pl.DataFrame(list(rows), schema(columns), orient="row"), "COMPLETE")


def _nothing_amiss(table: pl.DataFrame, judged: pl.DataFrame) -> str:
    for rows in (judged, table):
        if "seen" in rows and rows["subject"].n_unique() == 1:
            return rows["seen"][0]
    return "Nothing out of bounds." if len(table) else "Nothing to compare."

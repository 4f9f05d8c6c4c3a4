"""Runs a suite from expectations/ over named frames, and records the result."""

import json
import logging
from itertools import groupby
from typing import Any

import great_expectations as gx
import polars as pl
from great_expectations.data_context.types.base import ProgressBarsConfig

from edrisk import resources
from edrisk.errors import GateStop
from edrisk.run import Counts, Run
from edrisk.storage import write_json

log = logging.getLogger("edrisk")
# Any other format copies the failing rows' values, ids included, into the result.
_COUNTS_ONLY = {"result_format": "BASIC", "partial_unexpected_count": 0}


def gate(run: Run, name: str, site: str | None, **frames: pl.DataFrame) -> Counts:
    """Each expectation's `meta` names its `check`, the `frame` that it reads, and the `remedy`."""
    suite = json.loads((resources.EXPECTATIONS / f"{name}.json").read_text(encoding="utf-8"))
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    results = []
    by_frame = sorted(suite["expectations"], key=lambda expectation: expectation["meta"]["frame"])
    for frame, expectations in groupby(by_frame, key=lambda expectation: expectation["meta"]["frame"]):
        batch = context.data_sources.pandas_default.read_dataframe(frames[frame].to_pandas(), asset_name=frame)
        part = gx.ExpectationSuite(name=f"{name}.{frame}", expectations=list(expectations))
        results += [_summary(result) for result in batch.validate(part, result_format=_COUNTS_ONLY).results]
    write_json(run.draft / "gates" / f"{name}.{site}.json", {"gate": name, "site": site, "results": results})

    failed = [result for result in results if not result["passed"]]
    stops = [_message(result) for result in failed if result["severity"] == "critical"]
    for result in failed:
        if result["severity"] != "critical":
            log.warning(_message(result))
    if stops:
        raise GateStop(f"The gate {name} stopped the run{f' of {site}' if site else ''}.\n" + "\n".join(stops))
    return {"checks": len(results), "warnings": len(failed)}


def _summary(result: Any) -> dict[str, Any]:
    expectation = result.expectation_config
    return {
        "check": expectation.meta["check"],
        "severity": expectation.severity.value,
        "passed": bool(result.success),
        "why": expectation.description,
        "seen": f"{result.result.get('unexpected_count')} of {result.result.get('element_count')} rows fail.",
        "remedy": expectation.meta["remedy"],
    }


def _message(result: dict[str, Any]) -> str:
    return f"{result['check']}: {result['seen']} {result['why']} {result['remedy']}"

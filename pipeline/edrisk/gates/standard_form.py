"""Stores a gate's results, and for a trial its suites and frames, as Great Expectations reads them."""

import html
import json
from collections.abc import Sequence
from typing import Any

import pandas as pd
import polars as pl
from great_expectations import __version__ as version

from edrisk.core.small_counts import is_small
from edrisk.core.storage import FORMAT_VERSION, atomically
from edrisk.gates import frames
from edrisk.gates.suites import frames_of
from edrisk.gates.validation import configuration
from edrisk.gates.verdicts import Batch, Verdict
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run


def store_results(run: Run, gate: str, site: str, verdicts: Sequence[Verdict]) -> None:
    """Put an ExpectationSuiteValidationResult for each of the gate's suites in the run's record."""
    for suite, own in _by_suite(gate, verdicts).items():
        n_passed = sum(verdict.passed for verdict in own)
        stored = {
            "suite_name": suite,
            "success": n_passed == len(own),
            "statistics": {
                "evaluated_expectations": len(own),
                "successful_expectations": n_passed,
                "unsuccessful_expectations": len(own) - n_passed,
                "success_percent": 100 * n_passed / len(own),
            },
            "meta": {
                "great_expectations_version": version,
                "run_id": {"run_name": run.id, "run_time": run.plan.started_at.isoformat()},
                "batch_spec": {"data_asset_name": site},
                "as_of": run.plan.as_of.isoformat(),
                "format_version": FORMAT_VERSION,
            },
            "results": [_result(verdict) for verdict in own],
        }
        with atomically(artifacts.VALIDATIONS.path(run, site, suite), is_durable=not run.is_one_of_many) as draft:
            draft.write_text(json.dumps(stored, separators=(",", ":")), encoding="utf-8")


def store_trial(run: Run, gate: str, site: str, batch: Batch, verdicts: Sequence[Verdict]) -> None:
    """Write each suite as it was in force, beside the frame that it judged. A table without checks is written too."""
    folder, judged = run.trial_folder / site, _by_suite(gate, verdicts)
    folder.mkdir(exist_ok=True)
    # The facts have the columns of nights and trainings alike, since the shipped suite judges both.
    of_facts = [frames.schema(gate, name) for name in frames.of_gate(gate) if name not in frames.TABLES]
    every_column = {frames.FRAME: pl.String(), **{name: kind for each in of_facts for name, kind in each.items()}}
    parts: dict[str, list[pd.DataFrame]] = {gate: [pl.DataFrame(schema=every_column).to_pandas()]}
    for name in frames_of(run)[gate]:
        parts.setdefault(frames.suite_name(gate, name), []).append(batch.frame(name))
    for suite, rows in parts.items():
        pd.concat(rows, ignore_index=True).to_parquet(folder / f"{suite}.parquet")
        stored = {"name": suite, "expectations": [configuration(each.check) for each in judged.get(suite, [])]}
        (folder / f"{suite}.json").write_text(json.dumps(stored, indent=2), encoding="utf-8")


def _by_suite(gate: str, verdicts: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    suites: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        suites.setdefault(frames.suite_name(gate, verdict.check.meta.frame), []).append(verdict)
    return suites


def _result(verdict: Verdict) -> dict[str, Any]:
    """Built from the verdict, and never copied from Great Expectations' result, which quotes rows in many places."""
    is_broken = verdict.outcome is None
    return {
        "success": verdict.passed,
        "expectation_config": configuration(verdict.check),
        "result": _observed(verdict),
        "meta": {"seen": verdict.seen},
        "exception_info": {
            "raised_exception": is_broken,
            "exception_message": verdict.seen if is_broken else None,
            "exception_traceback": "" if is_broken else None,
        },
    }


def _observed(verdict: Verdict) -> dict[str, Any]:
    outcome = verdict.outcome
    if outcome is None or outcome.n_unexpected is None:
        return {}
    if verdict.check.is_of_facts:
        # Data Docs put this into the page as it is, and it may quote a label of the source.
        return {"observed_value": html.escape(verdict.seen, quote=False)}
    if not outcome.n_unexpected:
        # The totals of checks that pick slightly different rows would give small counts away.
        return {"unexpected_count": 0, "unexpected_percent": 0.0}
    if is_small(outcome.n_unexpected, outcome.n_rows - outcome.n_unexpected):
        return {"observed_value": verdict.seen}
    return {
        "element_count": outcome.n_rows,
        "unexpected_count": outcome.n_unexpected,
        # Of all rows. The share of those with a value would give away how many have none.
        "unexpected_percent": 100 * outcome.n_unexpected / outcome.n_rows,
    }

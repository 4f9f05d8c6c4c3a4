"""Runs a gate's suites over its frames with Great Expectations, records the results, and stops the run if it must."""

import logging
from collections.abc import Mapping, Sequence

import polars as pl

from edrisk.core.errors import GateStop
from edrisk.core.storage import write_json
from edrisk.gates import standard_form, waivers
from edrisk.gates.facts import Fact
from edrisk.gates.suites import checks_of
from edrisk.gates.validation import require_runnable
from edrisk.gates.verdicts import Batch
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run

log = logging.getLogger("edrisk")
_OURS = "This is a fault in edrisk or its libraries. Run again, and report it if it recurs."


def judge(run: Run, gate: str, site: str | None, frames: Mapping[str, Sequence[Fact] | pl.DataFrame]) -> Counts:
    """Run the gate's checks on `frames`, store the results in the run's record, and return their counts.

    `frames` must hold the frames that frames.py declares for the gate, and `site` is None for pooled data. Raises
    GateStop if a critical check fails without a waiver, or if a check cannot be evaluated.
    """
    suites, waived = checks_of(run), waivers.in_force(run)
    # A faulty expectation of a later gate is better found at the first than after the fitting.
    for suite in suites.values() if gate == "extraction" else [suites[gate]]:
        for check in (check for check in suite if check.own_file):
            require_runnable(check)
    batch = Batch(gate, suites[gate], frames)
    verdicts = batch.verdicts()
    results, stops = [], []
    # Without this, a night's waiver would cover every site.
    only_here = f"--site {site} " if run.plan.window_start and len(run.settings.sources) > 1 else ""
    for verdict in verdicts:
        check, passed, seen = verdict.check, verdict.passed, verdict.seen
        name, title, remedy = check.meta.check, check.meta.title or check.description, check.meta.remedy
        owner, severity = check.meta.owner, check.severity
        is_waivable = verdict.outcome is not None and not (passed or check.meta.is_fixed)
        waiver = waived.get(name) if is_waivable else None
        if verdict.outcome is None:
            title, owner, severity = "A check of the data could not be carried out", "data engineer", "critical"
            remedy = f"Correct it in {check.own_file.relative_to(run.workspace.root)}." if check.own_file else _OURS
        results.append(
            {
                "check": name,
                "title": title,
                "owner": owner,
                "severity": severity,
                "passed": passed,
                "why": check.description,
                "seen": seen,
                "remedy": remedy,
                "failures": verdict.failures if check.meta.row_warning else [],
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
    stored = {"gate": gate, "site": site, "results": results}
    write_json(artifacts.GATE_RESULTS.path(run, site or "all", gate), stored, is_durable=not run.is_one_of_many)
    standard_form.store_results(run, gate, site or "all", verdicts)
    if run.trial_folder.exists():
        standard_form.store_trial(run, gate, site or "all", batch, verdicts)
    if stops:
        raise GateStop("\n".join([f"The {gate} gate stopped the run{f' of {site}' if site else ''}.", *stops]))
    counts = {"checks": len(results), "warnings": sum(not result["passed"] for result in results)}
    n_waived = sum(bool(result["waiver"]) for result in results)
    return counts | ({"waived": n_waived} if n_waived else {})

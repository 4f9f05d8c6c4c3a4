"""Runs stages, keeps their journal, and ends a run however it went."""

import logging
import time
from collections.abc import Sequence
from pkgutil import resolve_name

from edrisk import clock, records
from edrisk.errors import EdriskError, GateStop
from edrisk.progress import track
from edrisk.run import Counts, Run
from edrisk.stages.order import Stage
from edrisk.storage import remove, write_json
from edrisk.workspace import keep_files_private

log = logging.getLogger("edrisk")


def execute(stage: Stage, run: Run, site: str | None = None) -> Counts:
    keep_files_private()
    step = records.Step(stage=stage.name, site=site, started_at=clock.now())
    began = time.perf_counter()
    try:
        function = resolve_name(stage.function)
        step.counts = function(run, site) if stage.is_per_site else function(run)
    except BaseException as error:
        step.outcome = "stopped" if isinstance(error, GateStop) else "failed"
        # Only our own messages are known to name no patient.
        step.message = str(error) if isinstance(error, EdriskError) else f"An unexpected {type(error).__name__}."
        raise
    finally:
        step.seconds = round(time.perf_counter() - began, 3)
        write_json(run.folder / "journal" / f"{stage.name}.{site}.json", step.model_dump(mode="json"))
    counts = ", ".join(f"{number:,} {name}" for name, number in step.counts.items())
    log.info("%s%s (%.1f s)%s", f"{site}: " if site else "", stage.name, step.seconds, f": {counts}" if counts else "")
    return step.counts


def finish(run: Run) -> None:
    """The last step of every run, also of one that was stopped: record, report, and clear the staged rows."""
    keep_files_private()
    try:
        if run.plan.kind != "check":
            records.seal(run)
            resolve_name("edrisk.stages.report:report")(run)
    finally:
        remove(run.folder)


def execute_all(stages: Sequence[Stage], run: Run) -> None:
    for stage in track(stages, "Stages"):
        for site in run.plan.sites if stage.is_per_site else [None]:
            execute(stage, run, site)


def complete(stages: Sequence[Stage], run: Run) -> None:
    try:
        execute_all(stages, run)
    finally:
        finish(run)

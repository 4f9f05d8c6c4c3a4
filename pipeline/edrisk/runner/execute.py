"""Runs stages one after another, and keeps their journal."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import ModuleType

from edrisk.core import redaction
from edrisk.core.errors import Busy, EdriskError, GateStop
from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.progress import track
from edrisk.runner import cleanup, retention
from edrisk.runtime import clock, limits
from edrisk.schemas.stage_order import Stage
from edrisk.settings.config import Settings
from edrisk.workspace import locks, records
from edrisk.workspace.folder import Workspace, is_tick, keep_files_private
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions.card import verified_card

log = logging.getLogger("edrisk")
BEGIN = "begin"
_STALE = "The reports and risk.duckdb could not be brought up to date."


def execute(stage: Stage, run: Run, site: str | None = None) -> Counts:
    """As `perform`, then log the stage's counts and return them."""
    return _announce(perform(stage, run, site))


def perform(stage: Stage, run: Run, site: str | None) -> records.Step:
    """Run one stage, and enter it in the journal however it ends.

    Whatever the stage raises, Ctrl-C and SystemExit aside, comes out as an EdriskError whose message is safe to show.
    """
    keep_files_private()
    step = records.Step(stage=stage.name, site=site, started_at=clock.now())
    began = time.perf_counter()
    try:
        # This entry stands if the process is killed.
        records.note(run, _failed(step, f"The run was interrupted during {stage.name}."))
        # Under Airflow, hours can pass between two stages. A tick's model was verified a moment ago.
        if run.plan.model_version and not run.is_tick:
            verified_card(run.workspace, run.plan.model_version)
        function = stage.load()
        with run.naming_own_rules():
            step.counts = function(run, site) if stage.is_per_site else function(run)
        step.seconds = round(time.perf_counter() - began, 3)
        records.note(run, step)
        if run.plan.window_start is None:
            limits.release_memory()
    except (KeyboardInterrupt, SystemExit):
        raise
    # Polars' panics are not Exceptions.
    except BaseException as error:
        reraise_interrupt(error)
        step.seconds = round(time.perf_counter() - began, 3)
        ours = _note_failure(run, step, error)
        if ours is error:
            raise
        raise ours from error
    return step


def _announce(step: records.Step) -> Counts:
    counts = ", ".join(f"{number:,} {name}" for name, number in step.counts.items())
    place = f"{step.site}: " if step.site else ""
    log.info("%s%s (%.1f s)%s", place, step.stage, step.seconds, f": {counts}" if counts else "")
    return step.counts


def _failed(step: records.Step, message: str, outcome: records.Outcome = "failed") -> records.Step:
    return step.model_copy(update={"outcome": outcome, "message": message})


def _note_failure(run: Run, step: records.Step, error: BaseException) -> EdriskError:
    ours = redaction.as_ours(error)
    # On a full disk the note fails too, and must not hide the reason.
    with suppress(OSError):
        records.note(run, _failed(step, str(ours), "stopped" if isinstance(ours, GateStop) else "failed"))
    return ours


def execute_all(stages: Sequence[Stage], run: Run) -> None:
    """Run the stages in order until one fails. A stage that has passed already is not repeated."""
    passed = records.passed(run)
    for stage in track(stages, "Stages"):
        for site in run.plan.sites if stage.is_per_site else [None]:
            _announce(passed.get((stage.name, site)) or perform(stage, run, site))


def exclusive(run: Run, site: str | None = None) -> AbstractContextManager[None]:
    """The lock that keeps out other runs of this kind and site. Raises Busy after the settings' overlap_wait.

    A training or a backfill never keeps a live night waiting, and a check takes no lock.
    """
    kind = run.plan.kind
    if kind == "check":
        return nullcontext()
    site = site if kind == "train" else run.plan.sites[0]
    return locks.exclusive(run.workspace, f"{kind}.{site}" if site else kind, run.settings.schedule.overlap_wait)


def recover(run: Run) -> None:
    """Clear what killed runs left and what is past its retention, which also frees their space for this run."""
    for run_id in cleanup.end_leftovers(run.workspace, run):
        _write_page(run.workspace, run_id)
    if run.plan.kind != "backfill" and not run.is_tick:
        remove_old_files(run.workspace, run.settings)


def remove_old_files(workspace: Workspace, settings: Settings) -> None:
    """Delete dead drafts, and what is past its retention. A failure is only a warning."""
    with only_warning("Old files could not be removed."):
        cleanup.remove_old_drafts(workspace)
        retention.apply(workspace, settings.retention)


def complete(stages: Sequence[Stage], run: Run, *, refreshes: bool = True) -> None:
    """Run the stages under the run's lock, and finish the run whatever happens.

    Without `refreshes`, only the run's own page is written, and the caller must call `refresh_reports`.
    """
    try:
        if run.plan.kind != "check":
            recover(run)
        with exclusive(run):
            execute_all(stages, run)
    except Busy as error:
        _note_failure(run, records.Step(stage=BEGIN, site=None, started_at=clock.now()), error)
        raise
    finally:
        finish(run, refreshes=refreshes)


def refuse(run: Run, error: Exception, stage: str = BEGIN, site: str | None = None) -> None:
    """End a run that cannot reach its first stage, or that is stuck in the one named."""
    _note_failure(run, records.Step(stage=stage, site=site, started_at=clock.now()), error)
    finish(run)


def finish(run: Run, *, refreshes: bool = True) -> None:
    """Record the run, clear its staged rows and write its reports. What goes wrong here is only a warning."""
    with only_warning("The run could not be recorded; the next run will do that."):
        cleanup.end(run)
    if run.record.exists() and refreshes and not run.is_tick:
        with only_warning(_STALE):
            _reporting().report(run)
    elif run.record.exists():
        _write_page(run.workspace, run.id)


def refresh_reports(workspace: Workspace) -> None:
    """Bring the index and the catalog up to date, after runs that were finished with `refreshes=False`."""
    with only_warning(_STALE):
        _reporting().refresh(workspace)


def _write_page(workspace: Workspace, run_id: str) -> None:
    if is_tick(run_id):
        return
    with only_warning(f"The page of run {run_id} could not be written."):
        from edrisk.reports.run_page import write_run_page

        write_run_page(workspace, run_id)


def _reporting() -> ModuleType:
    """Imported on use, because under Airflow every task imports this module, and few of them write a page."""
    from edrisk.runner import refresh

    return refresh


@contextmanager
def only_warning(consequence: str) -> Iterator[None]:
    """Leave the block with a warning that names the consequence, if it fails."""
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)
        if redaction.is_debugging():
            raise
        log.warning("%s %s", consequence, redaction.describe(error))

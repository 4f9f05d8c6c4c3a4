"""Ends a run, however it went, and the runs that were killed before they could end themselves."""

import logging
import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from filelock import Timeout

from edrisk.core import damage, redaction
from edrisk.core.errors import DamagedFile
from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.storage import remove
from edrisk.runtime import clock
from edrisk.workspace import records
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.run import PLAN, Run

log = logging.getLogger("edrisk")
# How long Airflow may leave a run between two tasks, beyond a task's own time limit.
LONGEST_PAUSE = timedelta(days=1)
# No file takes this long to write.
_OLDEST_DRAFT = timedelta(hours=1)
_DRAFTS = ".*.draft*"


def end(run: Run) -> None:
    """Record the run and clear its staged rows. If it cannot be recorded, the next run finds it and tries again."""
    keep_files_private()
    try:
        if (run.folder / PLAN).exists() and run.plan.kind != "check" and not run.trial_folder.exists():
            # First, so that a full disk has room for the record.
            _drop_staged_rows(run)
            if run.plan.kind != "train":
                # Here, because under Airflow every task imports this module, and few of them end a night.
                from edrisk.stages.publish import settle

                settle(run)
            records.seal(run)
            for draft in run.record.glob(_DRAFTS):
                remove(draft)
            if run.workspace.delivery.exists():
                from edrisk.delivery.outbox import note_end

                with damage.tolerated():
                    note_end(run.workspace, run.id)
            if run.is_tick:
                from edrisk.runner.tick_records import close

                close(run)
        _clear(run)
    finally:
        run.sign_of_life.release(force=True)


def _drop_staged_rows(run: Run) -> None:
    """A night that published nothing keeps whom it left unscored, so that its page can say what became of them."""
    if run.plan.window_start and not (run.is_tick or run.record.exists()):
        # Here, because under Airflow every task imports this module, and few of them end a night.
        from edrisk.workspace.artifacts import DUE_VISITS

        # There are none before the first gate. A rename needs no room on a full disk.
        with suppress(OSError):
            DUE_VISITS.path(run, run.plan.sites[0]).rename(DUE_VISITS.kept_in(run.draft))
    shutil.rmtree(run.folder / "sites", ignore_errors=True)


def withdraw(run: Run) -> None:
    """Drop a run that was only prepared, leaving no record of it."""
    try:
        _clear(run)
    finally:
        run.sign_of_life.release(force=True)


def end_leftovers(workspace: Workspace, successor: Run) -> list[str]:
    """End every run that is no longer alive. Return those that now have a record."""
    locked = (path.stem.removeprefix("run.") for path in workspace.locks.glob("run.*.lock"))
    staged = (path.name for path in workspace.staging.glob("[!.]*") if path.is_dir())
    ended = []
    for run in (Run(workspace, name) for name in sorted({*locked, *staged} - {successor.id})):
        try:
            with run.sign_of_life.acquire(blocking=False):
                ended += [run.id] if _end_if_abandoned(run, successor) else []
        except Timeout:
            continue
        except Exception as error:
            reraise_interrupt(error)
            # What an earlier run left must never cost this one its night.
            log.warning("What run %s left could not be cleared. %s", run.id, redaction.describe(error))
    return ended


def _end_if_abandoned(run: Run, successor: Run) -> bool:
    """Whether that gave the run a record."""
    try:
        if not (run.folder / PLAN).exists():
            _clear(run)
        elif _is_abandoned(run, successor):
            log.warning("Run %s never ended. Recording it and clearing what it staged.", run.id)
            end(run)
            return run.record.exists()
    except DamagedFile as error:
        # Such a run can neither go on nor be recorded, and its staged rows are patients' data.
        log.warning("Run %s never ended, and is cleared without a record, because %s is damaged.", run.id, error.path)
        _clear(run)
    return False


def remove_old_drafts(workspace: Workspace) -> None:
    """Delete the drafts, over an hour old, of pages, catalogs and logs whose writer was killed."""
    cutoff = (clock.now() - _OLDEST_DRAFT).timestamp()
    drafts = [*workspace.root.glob(_DRAFTS), *workspace.models.glob(_DRAFTS), *workspace.ticks.glob(f"*/{_DRAFTS}")]
    drafts += [*workspace.alerts.rglob(_DRAFTS), *workspace.delivery.rglob(_DRAFTS)]
    for draft in (*drafts, *workspace.reports.rglob(_DRAFTS), *workspace.monitoring.rglob(_DRAFTS)):
        # A draft that is alive may be renamed at any moment.
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < cutoff:
                remove(draft)


def _is_abandoned(run: Run, successor: Run) -> bool:
    """For a run whose first process is gone."""
    plan, later = run.plan, successor.plan
    if plan.dag_run is None:
        return True
    is_same_work = (plan.dag_run, plan.kind, plan.sites) == (later.dag_run, later.kind, later.sites)
    if is_same_work and plan.started_at < later.started_at:
        return True
    schedule = plan.settings.schedule
    limit = schedule.training_time_limit if plan.kind == "train" else schedule.night_time_limit
    last_sign = max((step.ended_at for step in records.journal(run)), default=plan.started_at)
    return clock.now() > last_sign + limit + LONGEST_PAUSE


def _clear(run: Run) -> None:
    run.last_read.clear()
    while run.in_memory:
        run.in_memory.popitem()[1].close()
    # Without its plan the folder is only litter, wherever the removal may be cut short.
    remove(run.folder / PLAN)
    remove(run.folder)
    remove(Path(run.sign_of_life.lock_file))

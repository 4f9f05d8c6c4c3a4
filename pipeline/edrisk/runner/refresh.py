"""Brings the pages and the catalog up to date."""

import logging
from collections.abc import Iterable

import polars as pl

from edrisk.analysts.catalog import write_catalog
from edrisk.reports import incidents, inspection, ledger
from edrisk.reports.index import write_index
from edrisk.reports.run_page import page_path, write_run_page
from edrisk.runtime import clock
from edrisk.runtime.threads import meanwhile
from edrisk.workspace import locks
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.run import Run

log = logging.getLogger("edrisk")
# A night mends the pages of this many new runs, and leaves the rest to `edrisk monitor`.
_MENDED_AT_NIGHT = 3


def report(run: Run) -> None:
    """Write the page of a run that has a record, then refresh the rest."""
    write_run_page(run.workspace, run.id)
    refresh(run.workspace)


def refresh(workspace: Workspace) -> None:
    """Write the catalog, the index and the calendars. Each caller lists runs/ under a lock, so no run is left out."""
    keep_files_private()
    with meanwhile(lambda: inspection.warn_of_damage(workspace)) as inspected:
        with locks.lock(workspace, "reports"):
            try:
                write_catalog(workspace, workspace.catalog)
            finally:
                # Whatever is wrong with the catalog, the front page must not stay green.
                _write_pages(workspace)
        inspected()


def _write_pages(workspace: Workspace) -> None:
    with ledger.updated(workspace) as runs:
        for line in runs.removed:
            page_path(workspace, line.run_id).unlink(missing_ok=True)
        for stop in incidents.changed_stops(runs, clock.now()):
            _write(workspace, stop.run_id, runs.lines)
        _write_missing(workspace, [line.run_id for line in runs.changed[-_MENDED_AT_NIGHT:]], runs.lines)
        write_index(workspace, runs)


def restore_pages(workspace: Workspace) -> None:
    """Write the page of every recorded run that lacks one. An unreadable record is only a warning."""
    _write_missing(workspace, [path.name for path in workspace.runs.glob("[!.]*") if path.is_dir()])


def _write_missing(workspace: Workspace, run_ids: Iterable[str], lines: pl.DataFrame | None = None) -> None:
    for run_id in run_ids:
        if not page_path(workspace, run_id).exists():
            _write(workspace, run_id, lines)


def _write(workspace: Workspace, run_id: str, lines: pl.DataFrame | None) -> None:
    try:
        write_run_page(workspace, run_id, lines)
    except ledger.UNREADABLE:
        log.warning("%s cannot be read, so the run has no page. Restore it from a backup.", workspace.runs / run_id)

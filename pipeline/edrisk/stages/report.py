"""Brings the catalog up to date after a run."""

from edrisk.analysts.catalog import write_catalog
from edrisk.run import Run


def report(run: Run) -> None:
    write_catalog(run.workspace, run.workspace.catalog)

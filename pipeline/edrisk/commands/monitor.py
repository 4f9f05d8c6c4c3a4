"""edrisk monitor."""

import logging
from pathlib import Path

from edrisk.core import progress, redaction
from edrisk.core.errors import EdriskError
from edrisk.monitoring.summary import read_summary
from edrisk.runner.execute import refresh_reports
from edrisk.runner.monitor import monitor_site
from edrisk.runtime import clock
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")


def monitor(folder: Path, as_of: str | None) -> None:
    """Monitor every site and print its verdict. Failures are raised together, once all sites have been tried."""
    workspace = Workspace(folder)
    try:
        settings = workspace.settings()
    except EdriskError:
        # No night can start either, and the front page must come to say so.
        if workspace.config.exists() and workspace.runs.exists():
            refresh_reports(workspace)
        raise
    moment = clock.resolve_as_of(as_of, settings)
    failures: list[EdriskError] = []
    for site in settings.sources:
        counts = None
        with redaction.collected(failures), progress.shown():
            counts = monitor_site(workspace, site, moment)
        if counts is None:
            continue
        log.info("%s: %s", site, ", ".join(f"{number:,} {name}" for name, number in counts.items()))
        if counts["live nights"] and (summary := read_summary(workspace, site)):
            print(f"{site}{' (synthetic)' if settings.is_synthetic else ''}: {summary.verdict}.", *summary.reasons)
        else:
            print(f"{site}: no live night has been published by this as-of, so there is nothing to judge.")
    if failures:
        raise type(failures[0])("\n".join(dict.fromkeys(map(str, failures))))
    print(f"Reports: {workspace.reports / 'index.html'}")

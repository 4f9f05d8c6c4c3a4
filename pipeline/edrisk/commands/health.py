"""edrisk health."""

import sys
from collections.abc import Sequence
from pathlib import Path

from edrisk.runtime import clock
from edrisk.workspace import deliveries
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import require_sites
from edrisk.workspace.ticks.health import verdict


def health(folder: Path, sites: Sequence[str] = ()) -> None:
    """Print each site's line, and exit with 1 unless all are being watched and every destination keeps up."""
    workspace = Workspace(folder)
    settings = workspace.settings()
    require_sites(settings, sites)
    is_healthy = True
    for site in sites or settings.sources:
        is_well, words = verdict(workspace, site, settings.timezone_of(site)) or (False, "No tick has ended yet.")
        print(f"{site}: {words}")
        is_healthy &= is_well
    for name, status in deliveries.statuses(workspace).items():
        if status and status.behind_since:
            since = clock.show(status.behind_since, settings.timezone)
            print(f"The destination {name} is behind since {since}. {status.reason}")
            is_healthy = False
    if not is_healthy:
        sys.exit(1)

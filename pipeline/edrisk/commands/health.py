"""edrisk health."""

import sys
from collections.abc import Sequence
from pathlib import Path

from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import require_sites
from edrisk.workspace.ticks.health import verdict


def health(folder: Path, sites: Sequence[str] = ()) -> None:
    """Print a line for each site, and exit with 1 unless `edrisk watch` is publishing for all of them."""
    workspace = Workspace(folder)
    settings = workspace.settings()
    require_sites(settings, sites)
    is_healthy = True
    for site in sites or settings.sources:
        is_well, words = verdict(workspace, site, settings.timezone_of(site)) or (False, "No tick has ended yet.")
        print(f"{site}: {words}")
        is_healthy &= is_well
    if not is_healthy:
        sys.exit(1)

"""edrisk upgrade."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from edrisk.clean.rules import Rules
from edrisk.core.storage import atomically
from edrisk.runner.refresh import refresh
from edrisk.safety.red_flags import RedFlags
from edrisk.workspace import alerts
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.upgrade.risk_tables import upgrade_risk_tables


def upgrade(folder: Path) -> None:
    """Give the risk tables and rule files today's form. A rule file that changes is kept in rules/before-upgrade/."""
    workspace = Workspace(folder)
    workspace.settings()
    keep_files_private()
    print(f"Published nights that were given today's columns: {upgrade_risk_tables(workspace):,}")
    for site in workspace.published_sites():
        alerts.update(workspace, site)
    refresh(workspace)
    with TemporaryDirectory() as scratch:
        present = Path(scratch)
        workspace.copy_rules(present)
        Rules.load(present)
        RedFlags.load(present)
        for path in sorted(present.iterdir()):
            _install(path, workspace.rules / path.name)


def _install(new: Path, own: Path) -> None:
    if own.exists() and own.read_bytes() == new.read_bytes():
        return
    backup = own.parent / "before-upgrade" / own.name
    if own.exists():
        with atomically(backup) as draft:
            shutil.copyfile(own, draft)
    with atomically(own) as draft:
        shutil.copyfile(new, draft)
    print(f"Wrote {own}" + (f", with any edits of yours. The earlier file is {backup}." if backup.exists() else "."))

"""Deletes what [retention] says is too old. A site's latest risks, their record and every promoted model stay."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from edrisk.core import damage
from edrisk.core.storage import remove
from edrisk.runtime import clock
from edrisk.settings.operations import Retention
from edrisk.workspace import alerts, locks, records
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.versions import promotions, provenance
from edrisk.workspace.versions.card import read_card, versions

log = logging.getLogger("edrisk")


def apply(workspace: Workspace, retention: Retention) -> None:
    """Delete the risk files, alerts, run records and unpromoted models that are older than `retention` allows."""
    if retention == Retention():
        return
    with locks.lock(workspace, "retention"):
        remove(_bin(workspace))
        provenance.register_own_models(workspace)
        published = {site: workspace.published(site) for site in workspace.published_sites()}
        removed = {
            "risk files": _remove_risks(published, retention.risks),
            "alerts and notices": _remove_alerts(workspace, retention.risks),
            # A record holds its night's risks too, so it does not outlive them.
            "run records": _remove_records(
                workspace,
                min(filter(None, (retention.risks, retention.run_records)), default=None),
                latest={site: max(files) for site, files in published.items()},
            ),
            "unpromoted models": _remove_models(workspace, retention.unpromoted_models),
        }
    if any(removed.values()):
        log.info("[retention] removed %s.", ", ".join(f"{number:,} {name}" for name, number in removed.items()))


def _remove_risks(published: dict[str, dict[datetime, Path]], age: timedelta | None) -> int:
    if age is None:
        return 0
    cutoff = clock.now() - age
    old = [files[as_of] for files in published.values() for as_of in sorted(files)[:-1] if as_of < cutoff]
    for path in old:
        path.unlink()
        # Other sites' files may still be there.
        with suppress(OSError):
            path.parent.rmdir()
    return len(old)


def _remove_alerts(workspace: Workspace, age: timedelta | None) -> int:
    sites = [folder.name for folder in workspace.alerts.glob("[!.]*/")]
    return sum(alerts.remove_before(workspace, site, clock.now() - age) for site in sites) if age else 0


def _remove_records(workspace: Workspace, age: timedelta | None, latest: dict[str, datetime]) -> int:
    if age is None:
        return 0
    cutoff, removed = stamp(clock.now() - age), 0
    # A run's name is its as-of, its site and a few letters, so a damaged record need not be read.
    spared = {f"{stamp(as_of)}-{site}" for site, as_of in latest.items()}
    for folder in [path.parent for path in workspace.runs.glob(f"*/{records.RECORD}") if path.parent.name < cutoff]:
        if folder.name.rpartition("-")[0] not in spared and not (workspace.staging / folder.name).exists():
            _discard(workspace, folder)
            removed += 1
    return removed


def _remove_models(workspace: Workspace, age: timedelta | None) -> int:
    if age is None:
        return 0
    with promotions.lock(workspace):
        decided = {entry.version for entry in promotions.entries(workspace)}
        # The newest may be scoring in the shadow.
        waiting = [version for version in versions(workspace)[:-1] if version not in decided]
        old, relied_on = [], set()
        for version in versions(workspace):
            with damage.tolerated():
                card = read_card(workspace, version)
                relied_on |= set(card.other_sites.values())
                # An imported model's age says nothing of how long it has been here.
                old += [version] if version in waiting and card.sites and card.created_at < clock.now() - age else []
        old = [version for version in old if version not in relied_on]
        for version in old:
            _discard(workspace, workspace.models / version)
    return len(old)


def _bin(workspace: Workspace) -> Path:
    return workspace.staging / ".discarded"


def _discard(workspace: Workspace, folder: Path) -> None:
    """Readers see the folder whole or not at all."""
    workspace.staging.mkdir(exist_ok=True)
    remove(folder.rename(_bin(workspace)))

"""Deletes what [retention] says is too old. A site's latest risks, their record and every promoted model stay."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from edrisk.core import damage
from edrisk.core.storage import remove
from edrisk.runtime import clock
from edrisk.settings.operations import Retention
from edrisk.workspace import alerts, locks, records
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.ticks import charts, days, segments
from edrisk.workspace.ticks import log as tick_log
from edrisk.workspace.ticks.shared_files import DAY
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
        sites = workspace.published_sites()
        published = {site: files for site in sites if (files := workspace.published(site))}
        # A record holds its night's risks too, so it does not outlive them.
        of_records = min(filter(None, (retention.risks, retention.run_records)), default=None)
        removed = {
            "risk files": _remove_risks(published, retention.risks),
            "alerts and notices": _remove_alerts(workspace, retention.risks),
            "run records": _remove_records(
                workspace, of_records, latest={site: max(files) for site, files in published.items()}
            ),
            "files of ticks": sum(
                _remove_segments(workspace, site, retention.risks)
                + _remove_daily(workspace, site, [days.folder(workspace)], retention.risks)
                + _remove_daily(workspace, site, [tick_log.folder(workspace), charts.folder(workspace)], of_records)
                for site in sites
            ),
            "records of ticks": _remove_tick_records(workspace, sites, of_records),
            "unpromoted models": _remove_models(workspace, retention.unpromoted_models),
        }
    if any(removed.values()):
        log.info("[retention] removed %s.", ", ".join(f"{number:,} {name}" for name, number in removed.items()))


def _remove_risks(published: dict[str, dict[datetime, Path]], age: timedelta | None) -> int:
    if age is None:
        return 0
    cutoff = clock.now() - age
    return _remove_dated([files[at] for files in published.values() for at in sorted(files)[:-1] if at < cutoff])


def _remove_segments(workspace: Workspace, site: str, age: timedelta | None) -> int:
    """A segment ends before the next begins, and within a day."""
    files = pairwise(segments.newest_first(workspace, site))
    old = [path for (end, _), (first, path) in files if age and min(end, first + DAY) < clock.now() - age]
    return _remove_dated(old)


def _remove_daily(workspace: Workspace, site: str, folders: list[Path], age: timedelta | None) -> int:
    """The files of ticks that are named for their date. A date may be a day off that in UTC."""
    if age is None:
        return 0
    latest, _ = segments.last_tick(workspace, site) or (clock.now(), None)
    first_kept = f"{site}.{(min(clock.now() - age, latest) - DAY).date()}"
    old = [path for folder in folders for path in folder.glob(f"{site}.*") if path.name < first_kept]
    for path in old:
        path.unlink()
    return len(old)


def _remove_tick_records(workspace: Workspace, sites: list[str], age: timedelta | None) -> int:
    """Those that are left where watching has ended."""
    if age is None:
        return 0
    old = [path for path in workspace.ticks.glob("records/*") if path.name < stamp(clock.now() - age)]
    spared = {tick[1] for site in sites if (tick := segments.last_tick(workspace, site))}
    old = [path for path in old if path.name not in spared and not (workspace.staging / path.name).exists()]
    for path in old:
        _discard(workspace, path)
    return len(old)


def _remove_dated(old: list[Path]) -> int:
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

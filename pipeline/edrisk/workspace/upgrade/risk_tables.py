"""Gives the published nights of earlier releases today's columns.

Polars refuses a folder whose files differ in their columns, so all files must change at one instant, and shared storage
cannot swap two folders. Each file therefore becomes a link through the one link `current`, which is then turned from
the old copies to the new. Last, the new files take the links' places. A kill at any point leaves one whole state.
"""

import logging
import os
import shutil
from pathlib import Path

import polars as pl

from edrisk.core.storage import FORMAT_VERSION, atomically, remove, write_json
from edrisk.schemas.frames import RiskScores, polars_schema
from edrisk.workspace import locks
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")


def _mark(workspace: Workspace) -> Path:
    return workspace.risk_scores.with_name(f"format-{FORMAT_VERSION}.json")


def upgrade_once(workspace: Workspace) -> None:
    """Upgrade the risk tables, unless that is on record as done. Call it before a night is published."""
    if not _mark(workspace).exists() or workspace.upgrade_in_progress.exists():
        upgrade_risk_tables(workspace)


def upgrade_risk_tables(workspace: Workspace) -> int:
    """Rewrite every outdated night and return how many there were. One that cannot be read is left, with a warning."""
    work = workspace.upgrade_in_progress
    with locks.lock(workspace, "retention"):
        n_files = _switch(workspace) if (work / "current").is_symlink() else 0
        remove(work)
        is_whole = _prepare(workspace)
        if (work / "current").is_symlink():
            n_files += _switch(workspace)
        remove(work)
        if is_whole:
            write_json(_mark(workspace), {})
        else:
            _mark(workspace).unlink(missing_ok=True)
    if n_files:
        log.info("%s published night(s) now have the columns of format %d.", f"{n_files:,}", FORMAT_VERSION)
    return n_files


def _prepare(workspace: Workspace) -> bool:
    """Write both copies of each outdated file, and then `current`. Return whether every file could be read."""
    work, schema, is_whole = workspace.upgrade_in_progress, polars_schema(RiskScores), True
    for path in sorted(workspace.risk_scores.glob("*/*.parquet")):
        try:
            metadata = pl.read_parquet_metadata(path)
            if int(metadata.get("format_version", 1)) >= FORMAT_VERSION:
                continue
            table = pl.read_parquet(path, glob=False, hive_partitioning=False)
            table = table.match_to_schema(schema, missing_columns="insert")
        except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            log.warning("%s cannot be read. Restore it from a backup, or run that night again.", path)
            is_whole = False
            continue
        name = path.relative_to(workspace.risk_scores)
        ours = {key: text for key, text in metadata.items() if key != "ARROW:schema"}
        with atomically(work / "old" / name, scratch=work) as draft:
            shutil.copyfile(path, draft)
        with atomically(work / "new" / name, scratch=work) as draft:
            table.write_parquet(draft, metadata=ours | {"format_version": str(FORMAT_VERSION)})
            shutil.copymode(path, draft)
    if (work / "new").exists():
        _link(work / "current", work / "old", work)
    return is_whole


def _switch(workspace: Workspace) -> int:
    work = workspace.upgrade_in_progress
    names = [path.relative_to(work / "new") for path in sorted(work.glob("new/*/*.parquet"))]
    # [retention] may have removed a night since an interrupted attempt.
    names = [name for name in names if os.path.lexists(workspace.risk_scores / name)]
    for name in names:
        _link(workspace.risk_scores / name, work / "current" / name, work)
    _link(work / "current", work / "new", work)
    for name in names:
        (work / "new" / name).replace(workspace.risk_scores / name)
    # The copies may go only once the links' replacements are on the disk.
    os.sync()
    (work / "current").unlink()
    return len(names)


def _link(path: Path, target: Path, scratch: Path) -> None:
    """Relative, since readers mount the workspace under other paths."""
    draft = scratch / "link"
    draft.unlink(missing_ok=True)
    draft.symlink_to(os.path.relpath(target, path.parent))
    draft.replace(path)

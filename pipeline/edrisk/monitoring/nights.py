"""A site's published nights and how far each has been followed, kept so that old files need not be opened."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache, partial
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json, write_json
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.versions.card import read_card


class Night(BaseModel):
    """A site's published night, with when its outcomes mature and when they were last read."""

    as_of: datetime
    # Its risk file, under risk/risk_scores, and when that was last changed.
    file: str
    modified_ns: int
    run_id: str
    is_live: bool
    version: str
    matured_at: datetime
    # The as-of at which its outcomes were last read.
    read_at: datetime | None = None


def _path(workspace: Workspace, site: str) -> Path:
    return workspace.monitoring / site / "nights.json"


def outcomes_file(workspace: Workspace, site: str, night: Night) -> Path:
    """Where a night's outcomes lie, whether or not they are stored yet."""
    return workspace.monitoring / site / "outcomes" / f"{stamp(night.as_of)}.parquet"


def save_nights(workspace: Workspace, site: str, nights: Iterable[Night]) -> None:
    """Store how far each night has been followed, for the next `published_nights`."""
    write_json(_path(workspace, site), {"nights": [night.model_dump(mode="json") for night in nights]})


def published_nights(workspace: Workspace, site: str) -> list[Night]:
    """The site's published nights that had a visit, oldest first. A night that was run again starts afresh."""
    stored = read_json(_path(workspace, site))["nights"] if _path(workspace, site).exists() else []
    known = {night.as_of: night for night in map(Night.model_validate, stored)}
    card_of = cache(partial(read_card, workspace))
    nights = []
    for as_of, path in sorted(workspace.published(site).items()):
        night, modified_ns = known.get(as_of), path.stat().st_mtime_ns
        if night and night.modified_ns == modified_ns:
            nights.append(night)
            continue
        for run_id, kind, version in read_risks(path).select("run_id", "run_kind", "model_version").head(1).rows():
            outcome = card_of(version).outcome
            nights.append(
                Night(
                    as_of=as_of,
                    file=path.relative_to(workspace.risk_scores).as_posix(),
                    modified_ns=modified_ns,
                    run_id=run_id,
                    is_live=kind == "live",
                    version=version,
                    matured_at=as_of + outcome.horizon + outcome.recording_lag,
                    read_at=night.read_at if night and night.run_id == run_id else None,
                )
            )
    return nights


def read_risks(path: Path) -> pl.DataFrame:
    """A published risk table. Raises EdriskError if it is damaged."""
    try:
        return pl.read_parquet(path, glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError:
        raise EdriskError(f"{path} is damaged. Restore it from a backup, or run that night again.") from None

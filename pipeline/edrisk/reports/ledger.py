"""A line per run, kept so that a night need not open years of records. It is only a cache of runs/."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow.parquet as pq
from pydantic import BaseModel

from edrisk.core import damage, redaction
from edrisk.core.errors import DamagedFile, EdriskError
from edrisk.core.storage import atomically, read_as
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import PUBLISHED, Record, read_record

log = logging.getLogger("edrisk")
_FILE = ".runs.parquet"
# A record that says `done`, of a night whose rename has not happened, or not yet.
UNPUBLISHED = "not published"
# What reading a record raises when it is damaged, from a later release, or being deleted.
UNREADABLE = (EdriskError, OSError, ValueError, LookupError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


class _Waiver(BaseModel):
    by: str
    reason: str
    until: str | None = None


class _Result(BaseModel, extra="allow"):
    check: str
    severity: str
    passed: bool
    why: str | None
    seen: str | None
    remedy: str | None
    waiver: _Waiver | None = None


class Gate(BaseModel):
    """A file in a record's gates/."""

    gate: str
    site: str | None
    results: list[_Result]


class Line(NamedTuple):
    """What the index shows of one run. `site` is None for a training, and `day` is the as-of's local date."""

    run_id: str
    kind: str
    site: str | None
    as_of: datetime
    started_at: datetime
    day: date
    timezone: str
    status: str
    n_warnings: int
    n_waived: int
    is_synthetic: bool


_SCHEMA = pl.Schema(
    Line.__annotations__ | {"site": str, "as_of": pl.Datetime("us", "UTC"), "started_at": pl.Datetime("us", "UTC")}
)


class Ledger(NamedTuple):
    """Every readable run's line, and what has changed since the ledger was stored.

    `lines` are in order of as-of, then of start.
    """

    lines: pl.DataFrame
    changed: list[Line]
    removed: list[Line]
    unreadable: list[str]


def as_lines(frame: pl.DataFrame) -> list[Line]:
    """The rows of a part of `Ledger.lines`, in their order."""
    return list(map(Line._make, frame.iter_rows()))


def read_checks(workspace: Workspace, run_id: str) -> list[dict[str, Any]]:
    """Every check's result in a run's record, each with its gate and site. Raises DamagedFile."""
    gates = (read_as(path, Gate) for path in artifacts.GATE_RESULTS.all_kept_in(workspace.record_of(run_id)))
    return [{**result.model_dump(), "gate": gate.gate, "site": gate.site} for gate in gates for result in gate.results]


def summarise(workspace: Workspace, record: Record, checks: list[dict[str, Any]]) -> Line:
    """A run's line, from its record and its `read_checks`."""
    site = None if record.kind == "train" else record.sites[0]
    timezone = record.settings.timezone_of(site) if site else record.settings.timezone
    failed = [check for check in checks if not check["passed"]]
    return Line(
        run_id=record.run_id,
        kind=record.kind,
        site=site,
        as_of=record.as_of,
        started_at=record.started_at,
        day=record.as_of.astimezone(ZoneInfo(timezone)).date(),
        timezone=timezone,
        status=_status(workspace, record),
        n_warnings=sum(check["severity"] != "critical" and not check["waiver"] for check in failed),
        n_waived=sum(bool(check["waiver"]) for check in failed),
        is_synthetic=record.settings.is_synthetic,
    )


def _status(workspace: Workspace, record: Record) -> str:
    if record.status != "done":
        return record.status
    if record.kind == "train":
        return "trained"
    if (workspace.runs / record.run_id / PUBLISHED).exists():
        return "published"
    path = workspace.published_at(record.sites[0], record.as_of)
    return "published" if path and pl.read_parquet_metadata(path).get("run_id") == record.run_id else UNPUBLISHED


@contextmanager
def updated(workspace: Workspace) -> Iterator[Ledger]:
    """The ledger as runs/ stands now. It is stored once the block has ended, so a change is never missed by a page."""
    path, before = workspace.reports / _FILE, stored(workspace)
    # A Path for each of years of runs would take longer than the page.
    names = os.listdir(workspace.runs) if workspace.runs.is_dir() else []  # noqa: PTH208
    present = pl.Series([name for name in names if not name.startswith(".")], dtype=pl.String)
    is_present = pl.col("run_id").is_in(present.implode())
    settled = before.filter(is_present, pl.col("status") != UNPUBLISHED)
    read, unreadable = [], []
    for run_id in sorted(set(present) - set(settled["run_id"])):
        try:
            read.append(summarise(workspace, read_record(workspace, run_id), read_checks(workspace, run_id)))
        except UNREADABLE as error:
            if (workspace.runs / run_id).is_dir():
                log.warning("Run %s is left out of the reports. %s", run_id, redaction.describe(error))
                unreadable.append(run_id)
    fresh = pl.DataFrame(read, _SCHEMA, orient="row")
    lines = pl.concat([settled, fresh]).sort("as_of", "started_at")
    changed = fresh.join(before, on=["run_id", "status"], how="anti")
    yield Ledger(lines, as_lines(changed), as_lines(before.filter(~is_present)), unreadable)
    if len(changed) or len(lines) != len(before) or before.is_empty():
        with atomically(path) as draft:
            lines.write_parquet(draft, metadata={"checksum": _checksum(lines)})


def stored(workspace: Workspace) -> pl.DataFrame:
    """The lines as last stored. Without any, they are made again from runs/. Release 0.1.0 gave them no checksum."""
    path = workspace.reports / _FILE
    if not path.exists():
        return _SCHEMA.to_frame()
    try:
        lines = damage.read_parquet(path).match_to_schema(_SCHEMA)
        checksum = pq.read_metadata(path).metadata.get(b"checksum")
        if checksum and checksum.decode() != _checksum(lines):
            raise DamagedFile.at(path)
    except UNREADABLE:
        log.warning("%s is damaged, and is made again from runs/.", path)
        checksum = None
    return lines if checksum else _SCHEMA.to_frame()


def _checksum(lines: pl.DataFrame) -> str:
    """Changed bytes can read as other runs and dates, which would stay in the ledger for good."""
    return hashlib.sha256(lines.select(pl.all().to_physical()).write_csv().encode()).hexdigest()

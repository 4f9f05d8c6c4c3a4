"""A line per run, kept so that a night need not open years of records. It is only a cache of runs/."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from edrisk.errors import EdriskError
from edrisk.records import PUBLISHED, Record, read_record
from edrisk.storage import atomically, read_json
from edrisk.workspace import Workspace

# A record that says `done`, of a night whose rename has not happened, or not yet.
UNPUBLISHED = "not published"
# What reading a record raises when it is damaged, from a later release, or being deleted.
UNREADABLE = (EdriskError, OSError, ValueError, KeyError, pl.exceptions.PolarsError)


class Line(NamedTuple):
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
    """`lines` are in order of as-of, then of start."""

    lines: pl.DataFrame
    changed: list[Line]
    removed: list[Line]
    unreadable: list[str]


def as_lines(frame: pl.DataFrame) -> list[Line]:
    return list(map(Line._make, frame.iter_rows()))


def read_checks(workspace: Workspace, run_id: str) -> list[dict[str, Any]]:
    gates = map(read_json, sorted((workspace.runs / run_id / "gates").glob("*.json")))
    return [
        {"waiver": None, **result, "gate": gate["gate"], "site": gate["site"]}
        for gate in gates
        for result in gate["results"]
    ]


def summarise(workspace: Workspace, record: Record, checks: list[dict[str, Any]]) -> Line:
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
    path, stored = workspace.reports / ".runs.parquet", _SCHEMA.to_frame()
    with suppress(OSError, pl.exceptions.PolarsError):
        stored = pl.read_parquet(path, glob=False).match_to_schema(_SCHEMA)
    present = pl.Series([folder.name for folder in workspace.runs.glob("[!.]*")], dtype=pl.String)
    is_present = pl.col("run_id").is_in(present.implode())
    settled = stored.filter(is_present, pl.col("status") != UNPUBLISHED)
    read, unreadable = [], []
    for run_id in sorted(set(present) - set(settled["run_id"])):
        try:
            read.append(summarise(workspace, read_record(workspace, run_id), read_checks(workspace, run_id)))
        except UNREADABLE:
            unreadable += [run_id] if (workspace.runs / run_id).is_dir() else []
    fresh = pl.DataFrame(read, _SCHEMA, orient="row")
    lines = pl.concat([settled, fresh]).sort("as_of", "started_at")
    changed = fresh.join(stored, on=["run_id", "status"], how="anti")
    yield Ledger(lines, as_lines(changed), as_lines(stored.filter(~is_present)), unreadable)
    with atomically(path) as draft:
        lines.write_parquet(draft)

"""Finds what was published for a visit, and what its run recorded."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts, records
from edrisk.workspace.folder import Workspace, stamp


@dataclass(frozen=True)
class Publication:
    """One run's published table, and the visit's row in it."""

    run_id: str
    is_standing: bool
    row: dict[str, Any] | None


def find_night(
    workspace: Workspace, settings: Settings, visit_id: str, as_of: str | None, site: str | None, run_id: str | None
) -> list[Publication]:
    """Every publication, oldest first, of the latest night that was asked for and that listed the visit."""
    marked: dict[str, list[Path]] = {}
    for mark in workspace.runs.glob(f"[!.]*/{records.PUBLISHED}"):
        marked.setdefault(mark.parent.name.rpartition("-")[0], []).append(mark)
    sites = workspace.published_sites()
    found = {}
    for name in (each for each in sites if site in (None, each)):
        for moment, path in _nights(workspace.published(name), as_of, settings):
            night = _publications(path, marked.get(f"{stamp(moment)}-{name}", []), visit_id)
            if any(each.row and run_id in (None, each.run_id) for each in night):
                found[name] = night
                break
    if len(found) > 1:
        raise EdriskError(f"The sites {', '.join(found)} each have a visit with this id. Choose one with --site.")
    if not found:
        given = [option for option, value in (("--as-of", as_of), ("--site", site), ("--run", run_id)) if value]
        remedy = f", or leave out {' and '.join(given)} to search every night" if given else ""
        raise EdriskError(
            f"No published night{' that matches' if given else ''} lists this visit. Check the id, with any leading "
            f"zeros{remedy}."
        )
    return found.popitem()[1]


def _nights(published: dict[datetime, Path], as_of: str | None, settings: Settings) -> list[tuple[datetime, Path]]:
    """Newest first: all of them, those of a date, or the last one by a time."""
    nights = sorted(published.items(), reverse=True)
    if not as_of:
        return nights
    with suppress(ValueError):
        day = date.fromisoformat(as_of.strip())
        return [(moment, path) for moment, path in nights if path.parent.name == f"score_date={day}"]
    latest = clock.parse_time(as_of, settings)
    return [(moment, path) for moment, path in nights if moment <= latest][:1]


def _publications(standing: Path, marks: list[Path], visit_id: str) -> list[Publication]:
    def row(path: Path) -> dict[str, Any] | None:
        return next(read_rows(path, visit_id=visit_id).iter_rows(named=True), None)

    current = pl.read_parquet_metadata(standing)["run_id"]
    replaced = sorted((mark for mark in marks if mark.parent.name != current), key=published_at)
    previous = [Publication(mark.parent.name, False, row(artifacts.RISKS.kept_in(mark.parent))) for mark in replaced]
    return [*previous, Publication(current, True, row(standing))]


def published_at(mark: Path) -> datetime:
    """When the run with this mark was published."""
    return datetime.fromisoformat(read_json(mark)["published_at"])


def read_rows(path: Path, **equals: Any) -> pl.DataFrame:
    """The rows of a Parquet file whose columns have these values."""
    return pl.scan_parquet(path, glob=False).filter(**equals).collect()


def earlier_score(workspace: Workspace, row: dict[str, Any]) -> dict[str, Any] | None:
    """The visit's last published row with a risk before this one. A night that does not list it ends the search."""
    for moment, path in sorted(workspace.published(row["site"]).items(), reverse=True):
        if moment < row["as_of"]:
            found = next(read_rows(path, visit_id=row["visit_id"]).iter_rows(named=True), None)
            if found is None or found["risk"] is not None:
                return found
    return None


@dataclass(frozen=True)
class Chart:
    """What a score rested on: its snapshot's row, `values` by item, `terms`, and the champion's `contributions`."""

    visit: dict[str, Any]
    values: dict[str, dict[str, Any]]
    terms: list[tuple[str, str]]
    contributions: pl.DataFrame


def read_chart(workspace: Workspace, row: dict[str, Any]) -> Chart | None:
    """The chart behind a published row. None if the row has no risk, or its run's record has been deleted."""
    folder = workspace.runs / row["run_id"]
    if row["risk"] is None or not folder.exists():
        return None
    files = Snapshots.files(artifacts.SNAPSHOTS.kept_in(folder))
    visit = read_rows(files.rows, visit_id=row["visit_id"]).row(0, named=True)
    values, terms, contributions = (
        read_rows(path, snapshot=visit["snapshot"])
        for path in (files.values, files.terms, artifacts.CONTRIBUTIONS.kept_in(folder))
    )
    by_item = {value["item"]: value for value in values.sort("item").iter_rows(named=True)}
    return Chart(visit, by_item, terms.sort("kind", "term").select("kind", "term").rows(), contributions)


def read_notes(workspace: Workspace, row: dict[str, Any]) -> pl.DataFrame | None:
    """The row's flags and warnings with their entries. None if its run's record has none, or has been deleted."""
    path = artifacts.NOTES.kept_in(workspace.runs / row["run_id"])
    return read_rows(path, visit_id=row["visit_id"]) if path.exists() else None

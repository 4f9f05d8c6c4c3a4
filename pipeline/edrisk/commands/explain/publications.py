"""Finds what was published for a visit, and what its run recorded."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.workspace import artifacts, published, records
from edrisk.workspace.folder import Workspace, is_tick, newest_files, stamp
from edrisk.workspace.ticks import charts, segments


@dataclass(frozen=True)
class Publication:
    """One run's published table, and the visit's row in it."""

    run_id: str
    is_standing: bool
    row: dict[str, Any] | None


def find_night(
    workspace: Workspace, settings: Settings, visit_id: str, as_of: str | None, site: str | None, run_id: str | None
) -> list[Publication]:
    """Every publication, oldest first, of the latest night or tick that was asked for and that listed the visit."""
    marked: dict[str, list[Path]] = {}
    for mark in workspace.runs.glob(f"[!.]*/{records.PUBLISHED}"):
        marked.setdefault(mark.parent.name.rpartition("-")[0], []).append(mark)
    sites = workspace.published_sites()
    found = {}
    for name in (each for each in sites if site in (None, each)):
        is_wanted, night = _wanted(workspace, name, as_of, settings), []
        for moment, path in sorted(workspace.published(name).items(), reverse=True):
            if is_wanted(moment, path):
                listed = _publications(path, marked.get(f"{stamp(moment)}-{name}", []), visit_id)
                if any(each.row and run_id in (None, each.run_id) for each in listed):
                    night = listed
                    break
        since = next((each.row["as_of"] for each in night if each.row), None)
        if tick := _last_tick(workspace, name, visit_id, run_id, is_wanted, since):
            night = _with_a_tick(workspace, tick, marked)
        if night:
            found[name] = night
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


Wanted = Callable[[datetime, Path], bool]


def _wanted(workspace: Workspace, site: str, as_of: str | None, settings: Settings) -> Wanted:
    """Tells of an as-of and its file whether it was asked for: all are, those of a date, or the last one by a time."""
    if not as_of:
        return lambda *_: True
    with suppress(ValueError):
        folder = f"score_date={date.fromisoformat(as_of.strip())}"
        return lambda _, path: path.parent.name == folder
    through = clock.parse_time(as_of, settings)
    lasts = (
        next(newest_files(workspace.risk_scores, site, through), None),
        segments.last_tick(workspace, site, through),
    )
    latest = max((last[0] for last in lasts if last), default=None)
    return lambda moment, _: moment == latest


def _last_tick(
    workspace: Workspace, site: str, visit_id: str, run_id: str | None, is_wanted: Wanted, since: datetime | None
) -> dict[str, Any] | None:
    """The visit's row at the last tick that was asked for and lists it, if that is not before `since`."""
    for first, path in segments.newest_first(workspace, site):
        with damage.tolerated():
            ticks = segments.run_ids(path).items()
            if ids := [
                tick for at, tick in ticks if is_wanted(at, path) and run_id in (None, tick) and at >= (since or at)
            ]:
                rows = damage.read_parquet(path, ["visit_id", "run_id"]).filter(visit_id=visit_id)["run_id"]
                if listed := set(rows) & set(ids):
                    return segments.read(path).rows.filter(visit_id=visit_id, run_id=max(listed)).row(0, named=True)
        if since and first <= since:
            break
    return None


def _with_a_tick(workspace: Workspace, row: dict[str, Any], marked: dict[str, list[Path]]) -> list[Publication]:
    """A night of the tick's as-of stands in its place."""
    path, marks = workspace.published_at(row["site"], row["as_of"]), marked.get(row["run_id"].rpartition("-")[0], [])
    return [Publication(row["run_id"], not path, row), *(_publications(path, marks, row["visit_id"]) if path else [])]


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
    for _, table in published.tables_before(workspace, row["site"], row["as_of"]):
        found = next(table.filter(visit_id=row["visit_id"]).iter_rows(named=True), None)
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
    completed: dict[str, Any]


def read_chart(workspace: Workspace, row: dict[str, Any]) -> Chart | None:
    """The chart behind a published row. None if the row has no risk, or what its run recorded is no longer kept."""
    if row["risk"] is None or not (parts := _recorded(workspace, row)):
        return None
    return Chart(
        parts["rows"].row(0, named=True),
        {value["item"]: value for value in parts["values"].sort("item").iter_rows(named=True)},
        parts["terms"].sort("kind", "term").select("kind", "term").rows(),
        parts["contributions"],
        next(parts["completed"].iter_rows(named=True), {}),
    )


def read_notes(workspace: Workspace, row: dict[str, Any]) -> pl.DataFrame | None:
    """The row's flags and warnings with their entries. None if its run recorded none, or they are no longer kept."""
    if (path := artifacts.NOTES.kept_in(workspace.record_of(row["run_id"]))).exists():
        return read_rows(path, visit_id=row["visit_id"])
    return (_recorded(workspace, row) or {}).get("notes") if is_tick(row["run_id"]) else None


def _recorded(workspace: Workspace, row: dict[str, Any]) -> charts.Parts | None:
    if (folder := workspace.record_of(row["run_id"])).exists():
        return charts.read_parts(folder, [row["visit_id"]])[0]
    return charts.find(workspace, row) if is_tick(row["run_id"]) else None


def why_not_kept(row: dict[str, Any]) -> str:
    """A sentence for a row with a risk and no chart."""
    if is_tick(row["run_id"]):
        return "Older ticks keep their values only where an alert began, changed or peaked, within [retention]."
    return "The run's record has been deleted. See [retention] in edrisk.toml."

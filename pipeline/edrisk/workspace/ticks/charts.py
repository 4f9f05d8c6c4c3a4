"""What a tick's alerts rested on, kept after its record has gone: the visit's snapshot, contributions and notes.

A chart is kept where a visit at `high` or above is new, or has another band, flags or status than at the publication
before. So is the score before such a rise, and each episode's peak.
"""

import json
import zlib
from contextlib import suppress
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.safety.episodes import IS_HIGH
from edrisk.schemas import frames
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import alerts, artifacts, published
from edrisk.workspace.alerts.ledger import LONGEST_EPISODE
from edrisk.workspace.folder import Workspace, is_tick
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import shared_files

_PARTS = {
    "rows": frames.SnapshotRows,
    "values": frames.SnapshotValues,
    "terms": frames.SnapshotTerms,
    "contributions": frames.Contributions,
    "notes": frames.Notes,
}
_SCHEMA = pl.Schema(
    {
        "run_id": pl.String(),
        "visit_id": pl.String(),
        "as_of": pl.Datetime("us", "UTC"),
        "is_only_a_peak": pl.Boolean(),
        "chart": pl.Binary(),
    }
)
_NEVER_SHOWN = ("mean", "spread", "slope", "mean_6h", "mean_24h")
_KEY = ("run_id", "visit_id")
_STATE = ("visit_id", "risk_band", "red_flag", "status", "model_version")
Parts = dict[str, pl.DataFrame]


def folder(workspace: Workspace) -> Path:
    """Where the charts lie."""
    return workspace.ticks / "charts"


def keep(run: Run, table: pl.DataFrame) -> None:
    """Keep the charts behind a published tick's alerts, unless that is done. Hold the site's publishing lock."""
    (site,), as_of = run.plan.sites, run.plan.as_of
    path = shared_files.of_the_day(folder(run.workspace), site, as_of)
    before = table.clear()
    with damage.tolerated(run.id):
        before = next((rows for _, rows in published.tables_before(run.workspace, site, as_of)), before)
    changed = table.filter(IS_HIGH).join(before, on=_STATE, how="anti", nulls_equal=True)
    episodes = alerts.episodes(run.workspace, site, as_of - LONGEST_EPISODE, as_of).filter(peak_at=as_of)
    peaks = table.join(episodes, on="visit_id", how="semi").join(changed, on="visit_id", how="anti")
    if changed.is_empty() and peaks.is_empty():
        return
    if run.id in (kept := shared_files.read_or_begin(path, _SCHEMA))["run_id"]:
        return
    outdone = kept.filter("is_only_a_peak").join(episodes["visit_id", "opened_at"], on="visit_id")
    outdone = outdone.filter(pl.col("as_of") >= pl.col("opened_at"))
    new = pl.concat(rows.select(*_KEY, "as_of", is_only_a_peak=rows is peaks) for rows in (changed, peaks))
    lines = [kept.join(outdone, on=_KEY, how="anti"), _with_charts(new, run.record)]
    risen = before.remove(IS_HIGH).join(changed, on="visit_id", how="semi")
    if len(risen) and is_tick(run_id := risen["run_id"][0]) and (record := run.workspace.record_of(run_id)).exists():
        # A damaged record of the tick before must not cost this one its charts.
        with suppress(OSError, pl.exceptions.PolarsError):
            lines.append(_with_charts(risen.select(*_KEY, "as_of", is_only_a_peak=False), record))
    shared_files.write(run, pl.concat(lines), path)


def _with_charts(lines: pl.DataFrame, record: Path) -> pl.DataFrame:
    charts = [_packed(parts) for parts in read_parts(record, lines["visit_id"].to_list())]
    return lines.with_columns(chart=pl.Series(charts, dtype=pl.Binary))


def _packed(parts: Parts) -> bytes:
    smaller = parts | {"values": parts["values"].drop(_NEVER_SHOWN)}
    return zlib.compress(json.dumps({name: part.write_json() for name, part in smaller.items()}).encode())


def read_parts(record: Path, visit_ids: list[str]) -> list[Parts]:
    """Each visit's rows of a record's tables. A visit without a risk has only notes, which release 0.1.0 lacks."""

    def rows_with(path: Path, column: str, wanted: list[Any]) -> pl.DataFrame:
        return pl.scan_parquet(path, glob=False).filter(pl.col(column).is_in(wanted)).collect()

    files, notes = Snapshots.files(artifacts.SNAPSHOTS.kept_in(record)), artifacts.NOTES.kept_in(record)
    by_visit = {"rows": rows_with(files.rows, "visit_id", visit_ids)}
    by_visit |= {"notes": rows_with(notes, "visit_id", visit_ids)} if notes.exists() else {}
    paths = {"values": files.values, "terms": files.terms, "contributions": artifacts.CONTRIBUTIONS.kept_in(record)}
    numbers = dict(by_visit["rows"].select("visit_id", "snapshot").rows())
    by_number = {name: rows_with(path, "snapshot", list(numbers.values())) for name, path in paths.items()}
    completed = pl.read_parquet(artifacts.COMPLETED.kept_in(record), glob=False)
    parts = {name: _split(rows, "visit_id", visit_ids) for name, rows in by_visit.items()}
    parts |= {name: _split(rows, "snapshot", list(map(numbers.get, visit_ids))) for name, rows in by_number.items()}
    parts["completed"] = [completed.slice(numbers.get(visit, 0), int(visit in numbers)) for visit in visit_ids]
    return [dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True)]


def _split(rows: pl.DataFrame, column: str, keys: list[Any]) -> list[pl.DataFrame]:
    found, none = rows.partition_by(column, as_dict=True), rows.clear()
    return [found.get((key,), none) for key in keys]


def find(workspace: Workspace, row: dict[str, Any]) -> Parts | None:
    """What a published row of a tick rested on, if that was kept. Raises DamagedFile."""
    as_of: datetime = row["as_of"]
    # The score before a rise may lie with the next day's.
    for day in (as_of, as_of + shared_files.DAY):
        if (path := shared_files.of_the_day(folder(workspace), row["site"], day)).exists():
            for chart in damage.read_parquet(path).filter(run_id=row["run_id"], visit_id=row["visit_id"])["chart"]:
                try:
                    texts = json.loads(zlib.decompress(chart))
                except zlib.error:
                    raise DamagedFile.at(path) from None
                parts = {
                    name: pl.read_json(StringIO(texts[name]), schema=frames.polars_schema(shape))
                    for name, shape in _PARTS.items()
                }
                # Its columns are the model's own variables, whose order `read_json` would not keep.
                return parts | {"completed": pl.DataFrame(json.loads(texts["completed"]))}
    return None

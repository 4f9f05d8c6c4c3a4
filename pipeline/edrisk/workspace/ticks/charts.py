"""What a tick's alerts rested on, kept after its record has gone: the visit's snapshot, contributions and notes.

A chart is kept where a visit at `high` or above is new, or has another band, flags or status than at the publication
before. So is the score before such a rise, and the highest risk until the next change.
"""

import json
import zlib
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.schemas import frames
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts, published
from edrisk.workspace.folder import Workspace, is_tick
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import shared_files

# The columns of `completed` are the model's own variables.
_PARTS = {
    "rows": frames.SnapshotRows,
    "values": frames.SnapshotValues,
    "terms": frames.SnapshotTerms,
    "contributions": frames.Contributions,
    "notes": frames.Notes,
    "completed": None,
}
_SCHEMA = pl.Schema(
    {"run_id": pl.String, "visit_id": pl.String, "risk": pl.Float64, "is_only_a_peak": pl.Boolean, "chart": pl.Binary}
)
_STATE = ("visit_id", "risk_band", "red_flag", "status", "model_version")
_IS_RAISED = pl.col("risk_band").is_in(("high", "very_high")).fill_null(False) | pl.col("red_flag").is_not_null()
Parts = dict[str, pl.DataFrame]


def folder(workspace: Workspace) -> Path:
    """Where the charts lie."""
    return workspace.ticks / "charts"


def keep(run: Run, table: pl.DataFrame) -> None:
    """Keep the charts behind a published tick's alerts, unless that is done. Hold the site's publishing lock."""
    (site,), as_of = run.plan.sites, run.plan.as_of
    if (raised := table.filter(_IS_RAISED)).is_empty():
        return
    before = table.clear()
    with damage.tolerated(run.id):
        before = next((rows for _, rows in published.tables_before(run.workspace, site, as_of)), before)
    # Release 0.1.0 had no flags.
    before = before.match_to_schema(table.schema, missing_columns="insert", extra_columns="ignore")
    path = shared_files.of_the_day(folder(run.workspace), site, as_of)
    kept = shared_files.read_or_begin(path, _SCHEMA)
    # A run's id begins with its as-of, and a replay can come after later ticks.
    last = kept.filter(pl.col("run_id") < run.id).sort("run_id").unique("visit_id", keep="last")
    changed = raised.join(before, on=_STATE, how="anti", nulls_equal=True)
    peaks = (
        raised.join(changed, on="visit_id", how="anti")
        .join(last.select("visit_id", highest="risk"), on="visit_id", how="left")
        .filter(pl.col("risk") > pl.col("highest").fill_null(0))
    )
    if run.id in kept["run_id"] or (changed.is_empty() and peaks.is_empty()):
        return
    outdone = last.filter("is_only_a_peak").join(peaks, on="visit_id", how="semi")
    new = pl.concat(
        rows.select("run_id", "visit_id", "risk", is_only_a_peak=rows is peaks) for rows in (changed, peaks)
    )
    lines = [kept.join(outdone, on=["run_id", "visit_id"], how="anti"), _with_charts(new, run.record)]
    risen = before.remove(_IS_RAISED).join(changed, on="visit_id", how="semi")
    if len(risen) and is_tick(run_id := risen["run_id"][0]) and (record := run.workspace.record_of(run_id)).exists():
        with damage.tolerated(run.id):
            lines.append(_with_charts(risen.select("run_id", "visit_id", "risk", is_only_a_peak=False), record))
    shared_files.write(run, pl.concat(lines), path)


def _with_charts(lines: pl.DataFrame, record: Path) -> pl.DataFrame:
    whole = read_parts(record)
    charts = [
        zlib.compress(json.dumps({name: part.write_json() for name, part in of_visit(whole, visit).items()}).encode())
        for visit in lines["visit_id"]
    ]
    return lines.with_columns(chart=pl.Series(charts, dtype=pl.Binary))


def read_parts(record: Path) -> Parts:
    """The tables of a whole record that explain its scores. Raises DamagedFile. Release 0.1.0 kept no notes."""
    paths = Snapshots.files(artifacts.SNAPSHOTS.kept_in(record))._asdict() | {
        "contributions": artifacts.CONTRIBUTIONS.kept_in(record),
        "completed": artifacts.COMPLETED.kept_in(record),
    }
    if (notes := artifacts.NOTES.kept_in(record)).exists():
        paths["notes"] = notes
    return {name: damage.read_parquet(path) for name, path in paths.items()}


def of_visit(whole: Parts, visit_id: str) -> Parts:
    """One visit's rows of each part. A visit without a risk has only notes."""
    numbers = whole["rows"].filter(visit_id=visit_id)["snapshot"].to_list()
    parts = {name: whole[name].filter(visit_id=visit_id) for name in ("rows", "notes") if name in whole}
    for name in ("values", "terms", "contributions"):
        parts[name] = whole[name].filter(pl.col("snapshot").is_in(numbers))
    return parts | {"completed": whole["completed"].slice(numbers[0] if numbers else 0, len(numbers))}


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
                return {
                    name: pl.read_json(StringIO(texts[name]), schema=shape and frames.polars_schema(shape))
                    for name, shape in _PARTS.items()
                }
    return None

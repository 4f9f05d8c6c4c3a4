"""Writes what runs leave in a workspace, without a model or a source."""

from datetime import UTC, datetime, timedelta
from itertools import count

import polars as pl

from edrisk.core.storage import write_json
from edrisk.schemas.frames import ModelScores, RiskScores, polars_schema
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.records import PUBLISHED, RECORD, Record, Step

FIRST = datetime(2026, 1, 1, 2, tzinfo=UTC)
VERSION = "20251231T000000Z-00000000"
_started = count()


def day(number, hours=0):
    return FIRST + timedelta(days=number, hours=hours)


def bare_workspace(root, sites=("north", "south")):
    root.mkdir(parents=True, exist_ok=True)
    (root / "edrisk.toml").write_text("".join(f'[sources.{site}]\nlocation = "warehouse"\n' for site in sites))
    return Workspace(root)


def check(name="lab_feed", severity="critical", passed=False, waiver=None, seen="No result for 9 hours."):
    texts = {"why": "Missing results look normal.", "remedy": "Restart the interface."}
    return {"check": name, "severity": severity, "passed": passed, "seen": seen, "waiver": waiver, **texts}


def risk_table(visits, site, as_of, run_id, kind="live"):
    """`visits` maps each id to its risk, or is a frame of any of the table's columns."""
    if isinstance(visits, dict):
        visits = pl.DataFrame(list(visits.items()), {"visit_id": str, "risk": float}, orient="row")
    risk = pl.col("risk")
    defaults = {
        "patient_id": "p" + pl.col("visit_id"),
        "status": pl.when(risk.is_null()).then(pl.lit("event_recorded")).otherwise(pl.lit("in_department")),
        "scored_at": pl.when(risk.is_not_null()).then(as_of),
        "risk_band": pl.when(risk >= 0.1).then(pl.lit("high")).when(risk < 0.1).then(pl.lit("low")),
        "reason_1": pl.when(risk >= 0.1).then(pl.lit("Lactate 6 mmol/L")),
        "model": pl.lit("gbm"),
        "model_version": pl.lit(VERSION),
    }
    table = visits.with_columns(**{name: value for name, value in defaults.items() if name not in visits.columns})
    table = table.with_columns(site=pl.lit(site), as_of=as_of, run_id=pl.lit(run_id), run_kind=pl.lit(kind))
    return table.match_to_schema(polars_schema(RiskScores), missing_columns="insert")


def store_night(
    workspace,
    as_of,
    visits=None,
    *,
    site="north",
    kind="live",
    status="done",
    checks=(),
    renamed=True,
    marked=True,
    started=None,
):
    """Return the run's id. Unless `started` is given, each call stands for a run that started after the last one."""
    number = next(_started)
    run_id, started = f"{stamp(as_of)}-{site}-{number:08x}", started or day(0) + timedelta(seconds=number)
    folder, table = (
        workspace.runs / run_id,
        risk_table({"v1": 0.2} if visits is None else visits, site, as_of, run_id, kind),
    )
    statuses = dict(table["status"].value_counts().rows())
    record = Record(
        run_id=run_id,
        kind=kind,
        started_at=started,
        as_of=as_of,
        sites=[site],
        settings=workspace.settings(),
        model_version=table["model_version"].first() or VERSION,
        status=status,
        message=None if status == "done" else f"The run was {status}.",
        finished_at=started,
        steps=[
            Step(stage="snapshots", site=site, started_at=started, counts=statuses),
            Step(stage="score", site=site, started_at=started, counts={"rows": len(table)}),
        ],
    )
    write_json(folder / RECORD, record.model_dump(mode="json"))
    if checks:
        write_json(
            folder / "gates" / f"extraction.{site}.json", {"gate": "extraction", "site": site, "results": checks}
        )
    table.write_parquet(folder / "risk_scores.parquet")
    table.drop_nulls("risk").select(*polars_schema(ModelScores)).write_parquet(folder / "model_scores.parquet")
    if status == "done" and renamed:
        target = workspace.risk_file(site, as_of, "UTC")
        target.parent.mkdir(parents=True, exist_ok=True)
        table.write_parquet(target, metadata={"run_id": run_id})
        if marked:
            write_json(folder / PUBLISHED, {})
    return run_id

"""Commits a night: its record first, then one rename."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.core.storage import FORMAT_VERSION, atomically, write_json
from edrisk.runtime import clock
from edrisk.schemas.alerts import Patients
from edrisk.schemas.frames import polars_schema
from edrisk.workspace import alerts, artifacts, locks, records
from edrisk.workspace.events import record_events
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.ticks import log as tick_log
from edrisk.workspace.ticks import segments
from edrisk.workspace.upgrade.risk_tables import upgrade_once
from edrisk.workspace.versions import checksums

log = logging.getLogger("edrisk")


def publish(run: Run, site: str) -> Counts:
    """Seal the run's record, then put its risk table in place of any that the site has for this as-of.

    Raises EdriskError rather than replace the table of a run that began later, one in a newer format, or a live one in
    a backfill that was not asked to.
    """
    workspace, plan = run.workspace, run.plan
    table, patients = artifacts.RISKS.read(run), _patients(run, site)
    upgrade_once(workspace)
    with locks.lock(workspace, f"publish.{site}"), alerts.publishing(workspace, site, plan.as_of, run.id, patients):
        existing = None if run.is_tick else _settle(workspace, site, plan.as_of)
        if run.is_tick:
            _publish_tick(run, site, table)
        elif not (run.record / records.PUBLISHED).exists():
            if existing:
                _refuse_to_replace(run, existing)
            records.seal_to_publish(run)
            # The file of an earlier run keeps its place, even if the site's time zone has been corrected since.
            target = existing or workspace.risk_file(site, plan.as_of, run.settings.timezone_of(site))
            origin = {"run_id": run.id, "run_kind": plan.kind, "started_at": plan.started_at.isoformat()}
            with atomically(target, scratch=run.folder) as draft:
                table.write_parquet(draft, metadata={"format_version": str(FORMAT_VERSION), **origin})
            try:
                _mark(workspace, run.id)
            except OSError as error:
                log.warning("The night is published, but not yet marked so. %s", redaction.describe(error))
    _record_checksums(run)
    try:
        with artifacts.STAGED.connect(run, site) as db:
            record_events(workspace, site, db, plan.as_of)
    except (EdriskError, OSError, duckdb.Error) as error:
        log.warning("The risks are published, but the view `events` is behind. %s", redaction.describe(error))
    return {"rows": len(table)}


def _publish_tick(run: Run, site: str, table: pl.DataFrame) -> None:
    """A tick replaces nothing. Should a night have its as-of, readers see the night."""
    if other := segments.run_id_at(run.workspace, site, run.plan.as_of):
        raise EdriskError(f"The tick {other} has published this as-of, so its risks stay.")
    records.seal_to_publish(run)
    segments.add(run, table)
    try:
        _mark(run.workspace, run.id)
        tick_log.enter(run)
    except OSError as error:
        log.warning("The tick is published, but not yet marked so. %s", redaction.describe(error))


def _patients(run: Run, site: str) -> pl.DataFrame:
    """Risks are published even without their patient columns."""
    with suppress(FileNotFoundError):
        return artifacts.PATIENTS.read(run, site)
    return polars_schema(Patients).to_frame()


def _record_checksums(run: Run) -> None:
    """A model of release 0.1.0 has none. It has just passed every gate, so its files are taken as they stand."""
    folder = run.workspace.models / str(run.plan.model_version)
    try:
        if not checksums.are_recorded(folder):
            checksums.record(folder)
    except (EdriskError, OSError) as error:
        log.warning("The checksums of model %s could not be recorded. %s", folder.name, redaction.describe(error))


def settle(run: Run) -> None:
    """Mark a night as published if its rename happened, which a killed run may not have lived to say."""
    (site,) = run.plan.sites
    with locks.lock(run.workspace, f"publish.{site}"):
        if run.is_tick:
            _mark(run.workspace, segments.run_id_at(run.workspace, site, run.plan.as_of))
        else:
            _settle(run.workspace, site, run.plan.as_of)


def _settle(workspace: Workspace, site: str, as_of: datetime) -> Path | None:
    if path := workspace.published_at(site, as_of):
        _mark(workspace, _origin(path).get("run_id"))
    return path


def _origin(path: Path) -> dict[str, str]:
    try:
        origin = {key.decode(): value.decode() for key, value in (pq.read_metadata(path).metadata or {}).items()}
        int(origin.get("format_version", 0))
        if "started_at" in origin and not datetime.fromisoformat(origin["started_at"]).tzinfo:
            raise ValueError("Its time has lost its zone.")
        return origin
    except (OSError, ValueError, pa.ArrowException):
        log.warning("%s is damaged. This run replaces it, if its gates pass.", path)
        # Running the night again is how a damaged file is mended.
        return {}


def _refuse_to_replace(run: Run, path: Path) -> None:
    origin = _origin(path)
    if int(origin.get("format_version", 0)) > FORMAT_VERSION:
        raise EdriskError(f"{path} is in a newer format than this edrisk writes. Upgrade edrisk.")
    if run.plan.kind == "backfill" and origin.get("run_kind") == "live" and not run.plan.replaces:
        raise EdriskError(f"The live run {origin.get('run_id')} has published this night. Only --replace replaces it.")
    if "started_at" in origin and datetime.fromisoformat(origin["started_at"]) > run.plan.started_at:
        raise EdriskError(
            f"Run {origin.get('run_id')} began later than this one and has published the same night, so its risks stay."
        )


def _mark(workspace: Workspace, run_id: str | None) -> None:
    if run_id and (record := workspace.record_of(run_id)).exists() and not (record / records.PUBLISHED).exists():
        write_json(record / records.PUBLISHED, {"published_at": clock.now().isoformat()})

"""A run's page: how it went and what follows from that, its patients, and then its checks, rejects and timings."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from edrisk.core import damage
from edrisk.core.small_counts import merged_counts
from edrisk.monitoring.performance import NO_BAND, PERSON, RISING_BANDS
from edrisk.reports import causes, incidents, ledger, wording
from edrisk.reports.page import write_page
from edrisk.runtime import clock
from edrisk.schemas.frames import STATUSES
from edrisk.workspace import alerts, artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import Record, Step, read_record
from edrisk.workspace.ticks import health

_NOT_PEOPLE = ("variables", "kept", "forests", "components", "candidates", "promoted")
# Beside the patients who got a risk, these totals would give away the few who did not.
_NIGHT_TOTALS = ("emg_visit", "visits", "snapshots", "rows", "scored", *STATUSES)
_PLACES = {"in_department": "still in the department", "departed": "already gone"}
_FATES = {
    incidents.SCORED: "were scored then",
    incidents.TOO_LATE: "had been resuscitated or had died by then",
    incidents.NEVER: "could not be scored then either",
}


class Patients(NamedTuple):
    """A published night's patients. Those with a risk are split twice, and the others share no total with them."""

    n_scored: int
    bands: dict[str, str]
    places: dict[str, str]
    has_unbanded: bool
    n_after_event: int
    n_unscored: int


def page_path(workspace: Workspace, run_id: str) -> Path:
    """Where a run's page lies, whether or not it is written."""
    return workspace.reports / "runs" / f"{run_id}.html"


def write_run_page(workspace: Workspace, run_id: str, lines: pl.DataFrame | None = None) -> Path:
    """Write the page of a run that has a record, and return its path. `lines` are the ledger's, if not as stored."""
    record, checks = read_record(workspace, run_id), ledger.read_checks(workspace, run_id)
    line, folder = ledger.summarise(workspace, record, checks), workspace.runs / run_id
    faults = sorted((check for check in checks if not check["passed"]), key=lambda check: not causes.stops(check))
    # A training's version ends with the same letters as its run's name.
    trained = (path.name for path in workspace.models.glob(f"[!.]*-{run_id[-8:]}"))
    context: dict[str, Any] = {
        "run": line,
        "record": record,
        "version": record.model_version or next(trained, None),
        "faults": [check | causes.of_check(check)._asdict() | {"stops": causes.stops(check)} for check in faults],
        "passed": [check for check in checks if check["passed"]],
        "rejects": _rejects(folder),
        "steps": [(step, _volumes(record, step)) for step in record.steps],
    }
    if line.site and line.status == "published":
        template = "run_published.html"
        context["patients"] = count_patients(damage.read_parquet(artifacts.RISKS.kept_in(folder)))
        context["n_alerts"] = len(alerts.episodes(workspace, line.site, line.as_of, line.as_of))
    else:
        template = "run_stopped.html" if line.site else "run_training.html"
        context["causes"] = [] if line.status == "trained" else causes.of_run(record, checks)
        context["owners"] = causes.owners(context["causes"])
        if line.site:
            context |= _incident(workspace, line, ledger.stored(workspace) if lines is None else lines)
    return write_page(page_path(workspace, run_id), template, is_synthetic=line.is_synthetic, **context)


def count_patients(risks: pl.DataFrame) -> Patients:
    """A patient with several visits counts once: by the one that is still open, or else by the highest risk."""
    people = risks.sort(pl.col("status") == "departed", -pl.col("risk"), nulls_last=True)
    people = people.filter(PERSON.is_first_distinct()).with_columns(pl.col("risk_band").fill_null(NO_BAND))
    scored = people.drop_nulls("risk")
    bands, statuses = (dict(column.value_counts().rows()) for column in (scored["risk_band"], people["status"]))
    in_order = {band: bands.get(band, 0) for band in RISING_BANDS if band != NO_BAND or band in bands}
    return Patients(
        n_scored=len(scored),
        bands=merged_counts(in_order, ordered=True, words=wording.band),
        places=merged_counts({words: statuses.get(name, 0) for name, words in _PLACES.items()}, ordered=False),
        has_unbanded=NO_BAND in bands,
        n_after_event=statuses.get("event_recorded", 0),
        n_unscored=statuses.get("unscored", 0),
    )


def _incident(workspace: Workspace, stop: ledger.Line, lines: pl.DataFrame) -> dict[str, Any]:
    now = clock.now()
    sequel = incidents.sequel_of(stop, lines, now)
    unscored = incidents.unscored(workspace, stop, sequel)
    return {
        "now": now,
        "sequel": sequel,
        "unscored": unscored,
        "fates": merged_counts(unscored.fates, ordered=False, words=_FATES.__getitem__)
        if unscored and unscored.fates
        else {},
        "n_usual": incidents.n_scored(workspace, sequel.before) if sequel.before and not unscored else None,
        "is_watched": stop.site in health.sites(workspace),
    }


def _rejects(folder: Path) -> list[tuple[Any, ...]]:
    """The files hold ids and source text, which are never read here."""
    keys = ["source_table", "column_name", "reason"]
    return [
        (path.name.split(".")[1], *row)
        for path in artifacts.REJECTS.all_kept_in(folder)
        for row in damage.read_parquet(path, keys).group_by(keys).len().sort(keys).iter_rows()
    ]


def _volumes(record: Record, step: Step) -> str:
    if step.stage.startswith("gate_"):
        return ""
    left_out = ("rejects", *(() if record.kind == "train" else _NIGHT_TOTALS))
    return ", ".join(
        f"{number if name in _NOT_PEOPLE else wording.roughly(number)} {name}"
        for name, number in step.counts.items()
        if name not in left_out
    )

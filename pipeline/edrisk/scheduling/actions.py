"""What Airflow's tasks do. Each action takes and gives plain JSON values, and imports what it needs when it runs."""

import logging
import os
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from edrisk.core.errors import Behind, EdriskError
from edrisk.runner import cleanup, execute
from edrisk.runner.begin import begin_history, begin_night, refusal_recorded
from edrisk.runtime import clock
from edrisk.schemas.stage_order import NIGHT, TRAIN, WAIT, Stage
from edrisk.settings.config import Settings
from edrisk.workspace import records
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import PLAN, Counts, Run
from edrisk.workspace.versions import promotions

log = logging.getLogger("edrisk")
_START_AGAIN = "Clear the task `begin` with everything downstream of it, or trigger a new run."


def begin(
    workspace: Workspace,
    kind: Literal["train", "live", "backfill"],
    dag_run: str,
    started: str,
    site: str | None = None,
    as_of: str | None = None,
    replace: bool = False,
    waive: Sequence[str] = (),
    reason: str | None = None,
    until: str | None = None,
    by: str | None = None,
) -> str | None:
    """Begin a run and return its id; None for a backfill's night that is published already."""
    from edrisk.gates.waivers import grant

    settings = workspace.settings()
    moment = clock.resolve_as_of(as_of, settings, datetime.fromisoformat(started))
    if kind == "train":
        run = begin_history(workspace, moment, dag_run=dag_run)
    else:
        assert site
        if kind == "backfill" and not replace and _is_published(workspace, settings, site, moment):
            return None
        run = begin_night(workspace, site, moment, kind, replaces=replace, dag_run=dag_run)
    log.info("Run %s, as of %s", run.id, clock.show(moment, settings.timezone))
    with refusal_recorded(run):
        execute.recover(run)
        grant(run, waive, reason, until=until, by=by)
    run.sign_of_life.release()
    return run.id


def _is_published(workspace: Workspace, settings: Settings, site: str, as_of: datetime) -> bool:
    """With one run a day, a night that was made good at another hour counts too."""
    if settings.schedule.has_several_runs_a_day:
        return workspace.published_at(site, as_of) is not None
    return workspace.has_night(site, as_of, settings.timezone_of(site))


def stage(workspace: Workspace, run_id: str | None, name: str, site: str | None = None) -> Counts:
    """Run the named stage, unless it has passed already, and return its counts.

    Raises EdriskError if the run has ended or a stage before this one has not passed.
    """
    run = Run(workspace, run_id or "")
    if not (run_id and (run.folder / PLAN).exists()):
        raise EdriskError(f"This run has ended, and its staged rows are gone. {_START_AGAIN}")
    if site and site not in run.plan.sites:
        raise EdriskError(f"The sites in edrisk.toml have changed since this run began. {_START_AGAIN}")
    order = TRAIN if run.plan.kind == "train" else NIGHT
    wanted = next(stage for stage in (WAIT, *order) if stage.name == name)
    if run.plan.kind == "train":
        # A night on the same machine goes first.
        os.nice(5)
    with execute.exclusive(run, site):
        done = records.passed(run)
        # A worker can die after its stage has ended and before Airflow hears of it.
        if (name, site) in done:
            return done[name, site].counts
        if wanted is not WAIT:
            _require_done(order[: order.index(wanted)], [site] if site else run.plan.sites, set(done))
        return execute.execute(wanted, run, site)


def _require_done(stages: Sequence[Stage], sites: Sequence[str], done: set[tuple[str, str | None]]) -> None:
    for required in stages:
        if any((required.name, site if required.is_per_site else None) not in done for site in sites):
            raise EdriskError(
                f"The stage {required.name} has not passed, and marking its task as successful does not pass it. "
                f"A check can be waived with the DAG's parameters. {_START_AGAIN}"
            )


def published(workspace: Workspace, run_id: str) -> dict[str, str]:
    """The site, as-of, kind and file of a published night, for its asset event."""
    record = records.read_record(workspace, run_id)
    (site,) = record.sites
    path = workspace.published_at(site, record.as_of)
    assert path
    return {"site": site, "as_of": record.as_of.isoformat(), "run_kind": record.kind, "path": str(path)}


def report(workspace: Workspace, run_id: str) -> str:
    """End the run, bring the pages and the catalog up to date, and return the index's path."""
    from edrisk.reports.run_page import write_run_page
    from edrisk.runner.refresh import refresh

    run = Run(workspace, run_id)
    with run.sign_of_life:
        cleanup.end(run)
    write_run_page(workspace, run_id)
    refresh(workspace)
    return str(workspace.reports / "index.html")


def deliver(workspace: Workspace) -> Counts:
    """Bring every destination up to date and count them. Raises Behind if one is not."""
    from edrisk.runner.deliver import TIME_LIMIT, deliver_and_report, faults

    statuses = deliver_and_report(workspace, time_limit=TIME_LIMIT)
    if behind := faults(statuses):
        raise Behind("\n".join(behind))
    return {"destinations": len(statuses)}


def monitor(workspace: Workspace, site: str, started: str, as_of: str | None = None) -> Counts:
    """Monitor one site as of `as_of`, or else as of when the DAG's run was due, and return its counts."""
    from edrisk.runner.monitor import monitor_site

    moment = clock.resolve_as_of(as_of, workspace.settings(), datetime.fromisoformat(started))
    return monitor_site(workspace, site, moment)


def model_in_service(workspace: Workspace) -> str | None:
    """The current model's version, if there is one."""
    return next(reversed(promotions.in_service(workspace)), None)

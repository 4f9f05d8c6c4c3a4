"""Begins a run: fixes its plan, pins its model and gathers its rules."""

import logging
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Literal

from edrisk.core.errors import EdriskError
from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.storage import write_json
from edrisk.runner.execute import only_warning, refuse
from edrisk.runtime import clock
from edrisk.settings.config import LONGEST_WINDOW, Settings
from edrisk.settings.model_names import require_available
from edrisk.workspace.folder import TICK, Workspace, keep_files_private, stamp
from edrisk.workspace.run import PLAN, Plan, Run, require_sites
from edrisk.workspace.ticks import segments
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import verified_card

log = logging.getLogger("edrisk")
# What a validation takes from the workspace, and not from the model.
_SITE_RULES = {"events.toml", "red_flags.toml"}
_SITE_TRAINING = {"landmarks", "between_landmarks", "promotion", "promotion_margin", "promotion_events", "seed"}


def begin_history(
    workspace: Workspace, as_of: datetime, kind: Literal["train", "check"] = "train", *, dag_run: str | None = None
) -> Run:
    """Begin a run over every site's whole history, by the workspace's present rules. The caller must finish it."""
    settings = workspace.settings()
    sites = list(settings.sources)
    run = _begin(workspace, kind, kind=kind, as_of=as_of, sites=sites, settings=settings, dag_run=dag_run)
    with refusal_recorded(run):
        if kind == "train":
            require_available(settings.training.models, "training.models in edrisk.toml")
        workspace.copy_rules(run.rules)
    return run


def begin_validation(workspace: Workspace, version: str, site: str, as_of: datetime) -> Run:
    """Begin a run that judges a stored version on one site's history. The caller must finish it.

    Values are read by the model's rules, and its horizon holds. What an event is, the workspace says.
    """
    settings, card = workspace.settings(), verified_card(workspace, version)
    require_sites(settings, [site])
    require_available(card.training.models, f"Version {version}")
    local = settings.training.model_dump(include=_SITE_TRAINING) | {"refit": False}
    settings = settings.model_copy(
        update={
            "outcome": settings.outcome.model_copy(update={"horizon": card.outcome.horizon}),
            "training": card.training.model_copy(update=local),
        }
    )
    run = _begin(
        workspace, "validate", kind="train", as_of=as_of, sites=[site], settings=settings, validated_version=version
    )
    with refusal_recorded(run):
        workspace.copy_rules(run.rules)
        for path in run.rules.iterdir():
            if path.name not in _SITE_RULES:
                path.unlink()
        for path in workspace.rules_of(version).iterdir():
            if path.name not in _SITE_RULES and path.is_file():
                shutil.copyfile(path, run.rules / path.name)
    return run


def begin_night(
    workspace: Workspace,
    site: str,
    as_of: datetime,
    kind: Literal["live", "backfill"] = "live",
    *,
    replaces: bool = False,
    dag_run: str | None = None,
    after: datetime | None = None,
    tick_by: Settings | None = None,
) -> Run:
    """Begin one site's night, with its window and models pinned. The caller must finish it.

    Where no model can serve, the night is recorded as failed and EdriskError is raised. `after` is an earlier night
    that is still under way, and is expected to be published. With `tick_by`, the watcher's settings, the run is a tick.
    """
    settings = tick_by or workspace.settings()
    require_sites(settings, [site])
    if settings.deliver or workspace.delivery.exists():
        from edrisk.delivery.outbox import enrol

        # Before the run, so that a new webhook gets its alerts and none of the earlier ones.
        with only_warning("A new webhook could not be given its queue."):
            enrol(workspace, settings)
    # Not refused, since de-identified data sets are dated in the future.
    if as_of > clock.now():
        log.warning(
            "The as-of %s has not come yet. If published, this night stays in current_risks, and hides newer runs and "
            "their stops, until then. If that is a mistake, delete its file under risk/risk_scores/.",
            clock.show(as_of, settings.timezone_of(site)),
        )
    # A night's window goes by the nights alone, since they are the record.
    if tick_by and (last := segments.last_tick(workspace, site, as_of - timedelta.resolution)):
        after = last[0]
    planned: dict[str, Any] = {
        "mark": TICK if tick_by else "",
        "kind": kind,
        "as_of": as_of,
        "sites": [site],
        "settings": settings,
        "window_start": window_start(workspace, settings, site, as_of, after),
        "replaces": replaces,
        "dag_run": dag_run,
    }
    try:
        version = model_for(workspace, settings, site, as_of)
        shadow = promotions.shadow(workspace, as_of, version)
    except EdriskError:
        with refusal_recorded(_begin(workspace, site, **planned)):
            raise
    run = _begin(workspace, site, **planned, model_version=version, shadow_version=shadow)
    with refusal_recorded(run):
        workspace.copy_rules(run.present_rules)
    return run


def window_start(
    workspace: Workspace, settings: Settings, site: str, as_of: datetime, after: datetime | None = None
) -> datetime:
    """Where a night's window begins. After missed nights it reaches back to the previous one, up to LONGEST_WINDOW."""
    start = as_of - settings.scoring.window
    previous = max([*workspace.published_before(site, as_of, 1), *([after] if after else [])], default=start)
    return max(min(start, previous), as_of - LONGEST_WINDOW)


def model_for(workspace: Workspace, settings: Settings, site: str, as_of: datetime) -> str:
    """The version that scores this night.

    Raises EdriskError if none is in service, undamaged and trained on the site.
    """
    version = promotions.pinned(workspace, as_of, settings.timezone_of(site))
    scorer = promotions.usable_card(workspace, version).scorers.get(site)
    if not scorer:
        raise EdriskError(
            f"Model {version} was neither trained nor checked on the site {site!r}. Train again, or run "
            f"`edrisk validate {version} --site {site}`, and promote the result."
        )
    return version if scorer == version else promotions.usable_card(workspace, scorer).version


@contextmanager
def refusal_recorded(run: Run) -> Iterator[None]:
    """End the run if this block fails, so that the reports show a night that never reached its first stage."""
    try:
        yield
    except Exception as error:
        reraise_interrupt(error)
        refuse(run, error)
        raise


def _begin(workspace: Workspace, label: str, mark: str = "", **planned: Any) -> Run:
    keep_files_private()
    run_id = f"{stamp(planned['as_of'])}-{label}-{mark}{secrets.token_hex(4)}"
    run = Run(workspace, run_id)
    # Before the folder exists, so that no other process can take it for a leftover.
    run.sign_of_life.acquire()
    write_json(run.folder / PLAN, Plan(run_id=run_id, started_at=clock.now(), **planned).model_dump(mode="json"))
    run.draft.mkdir()
    return run

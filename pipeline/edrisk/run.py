"""A run in progress. Its plan fixes, once, everything that could change while its stages are under way."""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel

from edrisk import clock, locks
from edrisk.errors import EdriskError
from edrisk.models import promotions
from edrisk.models.card import Card, read_card
from edrisk.models.registry import require_available
from edrisk.settings.config import LONGEST_WINDOW, Settings
from edrisk.storage import read_as, write_json
from edrisk.workspace import Workspace, keep_files_private, stamp

log = logging.getLogger("edrisk")
PLAN = "plan.json"
# What a stage returns: counts only, since Airflow keeps them and reports show them.
Counts = dict[str, int]


class Plan(BaseModel):
    run_id: str
    kind: Literal["train", "check", "live", "backfill"]
    started_at: datetime
    as_of: datetime
    sites: list[str]
    settings: Settings
    window_start: datetime | None = None
    model_version: str | None = None
    shadow_version: str | None = None
    # Whether a backfill was asked to replace what is published.
    replaces: bool = False
    # Set where each stage is an Airflow task, so that no one process lives as long as the run.
    dag_run: str | None = None


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    id: str

    @property
    def folder(self) -> Path:
        """Scratch space, deleted when the run ends."""
        return self.workspace.staging / self.id

    @property
    def draft(self) -> Path:
        """The run's record while it is being written."""
        return self.folder / "record"

    @property
    def record(self) -> Path:
        return self.workspace.runs / self.id

    @cached_property
    def sign_of_life(self) -> FileLock:
        """Held by the process that began the run, until the run or that process ends."""
        return locks.lock(self.workspace, f"run.{self.id}")

    @cached_property
    def plan(self) -> Plan:
        return read_as(self.folder / PLAN, Plan)

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @cached_property
    def card(self) -> Card:
        """The pinned model's."""
        assert self.plan.model_version
        return read_card(self.workspace, self.plan.model_version)

    @property
    def new_version(self) -> str:
        """The name of the model that this run trains. Versions sort by when their training began."""
        return f"{stamp(self.plan.started_at)}-{self.id[-8:]}"

    @property
    def rules(self) -> Path:
        """Those that build the features: the pinned model's, or in a training the workspace's."""
        version = self.plan.model_version
        return self.workspace.rules_of(version) if version else self.present_rules

    @property
    def present_rules(self) -> Path:
        """The workspace's, as they were when the run began."""
        return self.folder / "rules"

    def site_folder(self, site: str) -> Path:
        return self.folder / "sites" / site

    def database(self, site: str) -> Path:
        return self.site_folder(site) / "staged.duckdb"


def begin_history(
    workspace: Workspace, as_of: datetime, kind: Literal["train", "check"] = "train", *, dag_run: str | None = None
) -> Run:
    """A run over every site's whole history, by the workspace's present rules."""
    settings = workspace.settings()
    sites = list(settings.sources)
    run = _begin(workspace, kind, kind=kind, as_of=as_of, sites=sites, settings=settings, dag_run=dag_run)
    with refusal_recorded(run):
        if kind == "train":
            require_available(settings.training.models, "training.models in edrisk.toml")
        workspace.copy_rules(run.rules)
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
) -> Run:
    """`after` is an earlier night that is still under way, and is expected to be published."""
    settings = workspace.settings()
    require_sites(settings, [site])
    # Not refused, since de-identified data sets are dated in the future.
    if as_of > clock.now():
        log.warning(
            "The as-of %s has not come yet. If published, this night stays in current_risks, and hides newer runs and "
            "their stops, until then. If that is a mistake, delete its file under risk/risk_scores/.",
            clock.show(as_of, settings.timezone_of(site)),
        )
    planned = {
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
    """After missed nights, the window reaches back to the previous published one."""
    start = as_of - settings.scoring.window
    previous = max([*workspace.published_before(site, as_of, 1), *([after] if after else [])], default=start)
    return max(min(start, previous), as_of - LONGEST_WINDOW)


def require_sites(settings: Settings, sites: Sequence[str]) -> None:
    if unknown := [site for site in sites if site not in settings.sources]:
        raise EdriskError(f"edrisk.toml has no [sources.{unknown[0]}]; its sites are {', '.join(settings.sources)}.")


def model_for(workspace: Workspace, settings: Settings, site: str, as_of: datetime) -> str:
    version = promotions.pinned(workspace, as_of, settings.timezone_of(site))
    if site not in promotions.usable_card(workspace, version).sites:
        raise EdriskError(
            f"Model {version} was neither trained nor checked on the site {site!r}. Train again and promote the result."
        )
    return version


@contextmanager
def refusal_recorded(run: Run) -> Iterator[None]:
    """End the run if this block fails, so that the reports show a night that never reached its first stage."""
    try:
        yield
    except Exception as error:
        # By name, because the stages import this module.
        resolve_name("edrisk.stages.execute:refuse")(run, error)
        raise


def _begin(workspace: Workspace, label: str, **planned: Any) -> Run:
    keep_files_private()
    run_id = f"{stamp(planned['as_of'])}-{label}-{secrets.token_hex(4)}"
    run = Run(workspace, run_id)
    # Before the folder exists, so that no other process can take it for a leftover.
    run.sign_of_life.acquire()
    write_json(run.folder / PLAN, Plan(run_id=run_id, started_at=clock.now(), **planned).model_dump(mode="json"))
    run.draft.mkdir()
    return run

"""A run in progress. Its plan fixes, once, everything that could change while its stages are under way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from filelock import FileLock
from pydantic import BaseModel

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_as
from edrisk.settings.config import Settings
from edrisk.workspace import locks
from edrisk.workspace.folder import Workspace, is_tick, stamp
from edrisk.workspace.versions.card import Card, read_card

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PLAN = "plan.json"
# What a stage returns: counts only, since Airflow keeps them and reports show them.
Counts = dict[str, int]


class Plan(BaseModel):
    """What a run fixes as it begins. Only a night has a `window_start` and models' versions."""

    run_id: str
    kind: Literal["train", "check", "live", "backfill"]
    started_at: datetime
    as_of: datetime
    sites: list[str]
    settings: Settings
    window_start: datetime | None = None
    model_version: str | None = None
    shadow_version: str | None = None
    # The stored version that a training judges and adapts, in place of fitting a new one.
    validated_version: str | None = None
    # Whether a backfill was asked to replace what is published.
    replaces: bool = False
    # Set where each stage is an Airflow task, so that no one process lives as long as the run.
    dag_run: str | None = None


@dataclass(frozen=True)
class Run:
    """A handle on a run's folders and plan. Any process can make one from the run's id."""

    workspace: Workspace
    id: str

    @property
    def folder(self) -> Path:
        """Scratch space, deleted when the run ends."""
        return self.workspace.staging / self.id

    @property
    def trial_folder(self) -> Path:
        """Where the gates leave their frames and suites. Only `edrisk gates` makes it, and its run has no record."""
        return self.folder / "trial"

    @property
    def draft(self) -> Path:
        """The run's record while it is being written."""
        return self.folder / "record"

    @property
    def record(self) -> Path:
        """The folder of the run's record, once it is sealed."""
        return self.workspace.record_of(self.id)

    @property
    def is_tick(self) -> bool:
        """Whether `edrisk watch` began it. A tick goes through a night's stages, and is only stored otherwise."""
        return is_tick(self.id)

    @property
    def is_one_of_many(self) -> bool:
        """Whether it is a tick or a backfill's night, in one process. Its scratch need not outlast a power cut."""
        return not self.plan.dag_run and (self.is_tick or self.plan.kind == "backfill")

    @cached_property
    def sign_of_life(self) -> FileLock:
        """Held by the process that began the run, until the run or that process ends."""
        return locks.lock(self.workspace, f"run.{self.id}")

    @cached_property
    def plan(self) -> Plan:
        """The stored plan, which is gone once the run has ended."""
        return read_as(self.folder / PLAN, Plan)

    @property
    def settings(self) -> Settings:
        """The settings as they were when the run began."""
        return self.plan.settings

    @cached_property
    def in_memory(self) -> dict[Path, "DuckDBPyConnection"]:
        """The databases that this handle holds in place of files, by the path that each would have."""
        return {}

    @cached_property
    def last_read(self) -> dict[Path, tuple[object, Any]]:
        """By path, the state of an artifact's files when this handle last read them, and what they held."""
        return {}

    @cached_property
    def card(self) -> Card:
        """The card of the model that a night has pinned."""
        assert self.plan.model_version
        return read_card(self.workspace, self.plan.model_version)

    @property
    def new_version(self) -> str:
        """The name of the model that this run trains. Versions sort by when their training began."""
        return f"{stamp(self.plan.started_at)}-{self.id[-8:]}"

    @property
    def rules(self) -> Path:
        """The folder of the rules that build the features: the pinned model's, or in a training the workspace's."""
        version = self.plan.model_version
        return self.workspace.rules_of(version) if version else self.present_rules

    @property
    def present_rules(self) -> Path:
        """The folder of the workspace's rules, as they were when the run began."""
        return self.folder / "rules"

    @contextmanager
    def naming_own_rules(self) -> Iterator[None]:
        """An error in the block names the rule file that a person can edit, and not this run's copy of it."""
        try:
            yield
        except EdriskError as error:
            error.args = (str(error).replace(str(self.present_rules), str(self.workspace.rules)),)
            raise

    def site_folder(self, site: str) -> Path:
        """A site's part of the scratch space."""
        return self.folder / "sites" / site


def require_sites(settings: Settings, sites: Sequence[str]) -> None:
    """Raise EdriskError if a site is not in the settings."""
    if unknown := [site for site in sites if site not in settings.sources]:
        raise EdriskError(f"edrisk.toml has no [sources.{unknown[0]}]; its sites are {', '.join(settings.sources)}.")

"""A run's journal while it is under way, and its immutable record under runs/ afterwards."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from edrisk.core.errors import EdriskError
from edrisk.core.storage import atomically, read_as, write_json
from edrisk.schemas.stage_order import PROMOTE, PUBLISH
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Counts, Plan, Run

RECORD = "run.json"
# Written beside the record after the rename that publishes it.
PUBLISHED = "published.json"

Outcome = Literal["done", "stopped", "failed"]


class Step(BaseModel):
    """One stage's latest attempt, at one site or, where `site` is None, at all of them."""

    stage: str
    site: str | None
    started_at: datetime
    seconds: float = 0
    outcome: Outcome = "done"
    message: str | None = None
    counts: Counts = Field(default_factory=dict)

    @property
    def ended_at(self) -> datetime:
        """When the attempt ended."""
        return self.started_at + timedelta(seconds=self.seconds)


class Record(Plan):
    """A run's plan, with its steps and how it ended.

    `done` says that the stages passed. A night is published only once its file is renamed into place.
    """

    status: Outcome
    message: str | None
    finished_at: datetime
    steps: list[Step]


def note(run: Run, step: Step) -> None:
    """Put a step in the journal, in place of any earlier attempt at it."""
    path = run.folder / "journal" / f"{step.stage}.{step.site}.json"
    write_json(path, step.model_dump(mode="json"), is_durable=not run.is_one_of_many)


def journal(run: Run) -> list[Step]:
    """The steps of a run in progress, in the order in which they began."""
    steps = (read_as(path, Step) for path in (run.folder / "journal").glob("*.json"))
    return sorted(steps, key=lambda step: step.started_at)


def passed(run: Run) -> dict[tuple[str, str | None], Step]:
    """The steps of the journal that succeeded, by stage and site."""
    return {(step.stage, step.site): step for step in journal(run) if step.outcome == "done"}


def seal_to_publish(run: Run) -> None:
    """Record a night as done, just before the rename that publishes it."""
    steps = [step for step in journal(run) if step.stage != PUBLISH.name]
    if unfinished := [step.stage for step in steps if step.outcome != "done"]:
        raise EdriskError(f"Run {run.id} cannot be published: its stage {unfinished[0]} did not pass.")
    _store(run, steps, "done", None)


def seal(run: Run) -> None:
    """Record how a run ended. The record of a published night stands as it is."""
    if (run.record / PUBLISHED).exists():
        return
    steps = journal(run)
    # Of several sites' faults in a training, a gate's says most.
    if faults := sorted((step for step in steps if step.outcome != "done"), key=lambda step: step.outcome != "stopped"):
        _store(run, steps, faults[0].outcome, faults[0].message)
    elif run.plan.kind == "train" and PROMOTE.name in (step.stage for step in steps):
        _store(run, steps, "done", None)
    else:
        _store(run, steps, "failed", f"The run was interrupted{f' after {steps[-1].stage}' if steps else ''}.")


def _store(run: Run, steps: list[Step], status: Outcome, message: str | None) -> None:
    # A run that was killed ended then, and not when the next one found it.
    ended = max((step.ended_at for step in steps), default=run.plan.started_at)
    record = Record(**dict(run.plan), status=status, message=message, finished_at=ended, steps=steps)
    if run.record.exists():
        # Sealed to publish, and then the rename did not happen.
        write_json(run.record / RECORD, record.model_dump(mode="json"))
        return
    run.draft.mkdir(exist_ok=True)
    with atomically(run.record, scratch=run.folder) as sealed:
        shutil.copytree(run.draft, sealed, ignore=_half_written)
        write_json(sealed / RECORD, record.model_dump(mode="json"))


def _half_written(folder: str, names: list[str]) -> list[str]:
    """One truncated file would break every view that reads the records."""
    return [name for name in names if name.endswith(".draft") or _is_cut_short(Path(folder, name))]


def _is_cut_short(path: Path) -> bool:
    if path.suffix != ".parquet":
        return False
    with path.open("rb") as file:
        # A Parquet file starts and ends with the same four bytes.
        file.seek(max(path.stat().st_size - 4, 4))
        return file.read() != b"PAR1"


def read_record(workspace: Workspace, run_id: str) -> Record:
    """A finished run's record. Raises DamagedFile, or OSError if it has none."""
    return read_as(workspace.record_of(run_id) / RECORD, Record)

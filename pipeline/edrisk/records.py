"""The immutable record of each run, under runs/."""

import shutil
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from edrisk import clock
from edrisk.run import Counts, Plan, Run
from edrisk.storage import atomically, read_json, write_json
from edrisk.workspace import Workspace

RECORD = "run.json"
# Written beside the record after the rename that publishes it.
PUBLISHED = "published.json"


class Step(BaseModel):
    stage: str
    site: str | None
    started_at: datetime
    seconds: float = 0
    outcome: Literal["done", "stopped", "failed"] = "done"
    message: str | None = None
    counts: Counts = Field(default_factory=dict)


class Record(Plan):
    """`done` says that the stages passed. A night is published only once its file is renamed into place."""

    status: Literal["done", "stopped", "failed"]
    message: str | None
    finished_at: datetime
    steps: list[Step]


def seal(run: Run, *, is_ready: bool = False) -> None:
    """Turn the draft into the run's record, unless that has been done. `is_ready` is for a night about to publish."""
    if run.record.exists():
        return
    steps = [Step.model_validate(read_json(path)) for path in (run.folder / "journal").glob("*.json")]
    steps = sorted((step for step in steps if not is_ready or step.outcome == "done"), key=lambda s: s.started_at)
    status, message = next(((s.outcome, s.message) for s in steps if s.outcome != "done"), ("done", None))
    if status == "done" and not is_ready and "promote" not in (step.stage for step in steps):
        status, message = "failed", "The run was interrupted."
    record = Record(**dict(run.plan), status=status, message=message, finished_at=clock.now(), steps=steps)
    write_json(run.draft / RECORD, record.model_dump(mode="json"))
    with atomically(run.record, scratch=run.folder) as sealed:
        shutil.copytree(run.draft, sealed)


def read_record(workspace: Workspace, run_id: str) -> Record:
    return Record.model_validate(read_json(workspace.runs / run_id / RECORD))

"""Reads the latest runs' records and the monitoring's files, so that damage is found while backups still help."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from edrisk.core import damage
from edrisk.core.errors import DamagedFile
from edrisk.core.storage import read_as, read_json
from edrisk.monitoring.summary import Summary
from edrisk.reports.ledger import Gate
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import RECORD, Record

# A night must not take longer as the years pass.
_RECENT = 8


class _Validation(BaseModel):
    """The outline of a result in Great Expectations' format."""

    suite_name: str
    success: bool


def warn_of_damage(workspace: Workspace) -> None:
    """Log a warning for each of those files that cannot be read. Nothing is changed."""
    records = sorted(workspace.runs.glob("[!.]*"))[-_RECENT:]
    outcomes = sorted(workspace.monitoring.glob("*/outcomes/[!.]*"), key=lambda path: path.name)[-_RECENT:]
    paths = [path for record in records for path in sorted(record.rglob("[!.]*"))]
    for path in (*paths, *outcomes, *sorted(workspace.monitoring.glob("*/[!.]*"))):
        with damage.tolerated():
            _read(path)


def _read(path: Path) -> None:
    if path.suffix == ".parquet":
        damage.read_parquet(path)
    elif path.name == RECORD:
        read_as(path, Record)
    elif path.name == "summary.json":
        read_as(path, Summary)
    elif path.suffix == ".json" and path.parent.name == "gates":
        read_as(path, Gate)
    elif path.suffix == ".json" and path.parent.name == "validations":
        try:
            _Validation.model_validate_json(path.read_bytes())
        except ValidationError:
            raise DamagedFile.at(path) from None
    elif path.suffix == ".json":
        read_json(path)

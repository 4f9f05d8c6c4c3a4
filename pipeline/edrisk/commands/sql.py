"""edrisk sql and edrisk catalog."""

import json
import math
import sys
from datetime import date, time
from decimal import Decimal
from pathlib import Path

from edrisk.analysts.catalog import is_catalog, write_catalog
from edrisk.analysts.query import query
from edrisk.core.errors import EdriskError
from edrisk.core.output import for_spreadsheets, print_table
from edrisk.core.storage import require_plain
from edrisk.workspace.folder import Workspace


def sql(folder: Path, text: str, output: str) -> None:
    """Print a query's result in the `output` format: table, csv or json."""
    frame = query(Workspace(folder), text)
    if output == "json":
        print(json.dumps(_as_json(frame.to_dicts()), ensure_ascii=False))
    elif output == "csv":
        sys.stdout.write(for_spreadsheets(frame).write_csv())
    else:
        print_table(frame)


def catalog(workspace_folder: Path, target: Path) -> None:
    """Write the workspace's views to `target`. A file that is not a plain catalog is refused, not replaced."""
    workspace, target = Workspace(workspace_folder), target.expanduser().absolute()
    require_plain(target)
    if not (workspace.config.exists() or workspace.risk_scores.exists()):
        raise EdriskError(f"{workspace.root} has neither edrisk.toml nor published risks. Name a workspace with -w.")
    if target.exists() and not is_catalog(target):
        raise EdriskError(
            f"{target} is left as it is: it is no edrisk catalog, holds tables or views of your own, or is open for "
            "writing. Name a new file."
        )
    write_catalog(workspace, target)
    print(f"{target} has the views of {workspace.root}")


def _as_json(value: object) -> object:
    match value:
        case dict():
            return {str(name): _as_json(each) for name, each in value.items()}
        case list():
            return list(map(_as_json, value))
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case date() | time():
            return value.isoformat()
        case _:
            return value if isinstance(value, int | None) else str(value)

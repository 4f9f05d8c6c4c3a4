"""The aggregates that a model's report is written from, stored with its version."""

import json
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from edrisk.core.storage import write_json


def write_aggregates(path: Path, content: dict[str, Any]) -> None:
    """As plain JSON: an estimate becomes [value, low, high], and NaN becomes null."""
    write_json(path, json.loads(to_json(content, inf_nan_mode="null", fallback=lambda number: number.item())))

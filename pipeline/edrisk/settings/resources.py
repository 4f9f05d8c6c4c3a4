"""How much of the machine a run may use. This is read before any library that starts threads is imported."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from edrisk.settings.base import Section

GB = 10**9


def _parse_memory(text: object) -> int:
    match = re.fullmatch(r"(\d{1,4}) ?GB", str(text).strip(), re.IGNORECASE)
    if not match or int(match[1]) < 2:
        raise ValueError(f'{text!r} is not an amount of memory; write 2 or more whole gigabytes, such as "8GB"')
    return int(match[1]) * GB


class Resources(Section):
    """How much of the machine each command or Airflow task may use. Tasks that run at once add up."""

    # Not the machine's own size, so that the same data gives the same model everywhere.
    memory: Annotated[int, BeforeValidator(_parse_memory), PlainSerializer(lambda size: f"{size // GB}GB")] = 8 * GB
    """Whole gigabytes, at least 2. DuckDB spills to disk past 40% of it, and a history that does not fit is sampled,
    which changes the model.
    """
    threads: int | None = Field(default=None, ge=1, le=1024)
    """The most threads of each library. By default they use every core."""

"""How much of the machine a run may use. This is read before any library that starts threads is imported."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from edrisk.settings.base import Section
from edrisk.settings.machine_memory import available_bytes

GB = 10**9
# More would lengthen a long history's training, and give it another model on each larger machine.
_LEAST_GB, _MOST_GB_BY_DEFAULT = 2, 8


def _parse_memory(text: object) -> int:
    match = re.fullmatch(r"(\d{1,4}) ?GB", str(text).strip(), re.IGNORECASE)
    if not match or int(match[1]) < _LEAST_GB:
        raise ValueError(f'{text!r} is not an amount of memory; write 2 or more whole gigabytes, such as "8GB"')
    return int(match[1]) * GB


def _default_memory() -> int:
    """Half of what there is, which leaves room for a night or a watcher beside a training."""
    return min(max(round(available_bytes() / 2 / GB), _LEAST_GB), _MOST_GB_BY_DEFAULT) * GB


class Resources(Section):
    """How much of the machine each command or Airflow task may use. Tasks that run at once add up."""

    memory: Annotated[int, BeforeValidator(_parse_memory), PlainSerializer(lambda size: f"{size // GB}GB")] = Field(
        default_factory=_default_memory
    )
    """Whole gigabytes, at least 2. The default is half of the machine's or the container's memory, and 8 at most.
    DuckDB spills to disk past 40% of it. A history that does not fit is sampled, which changes the model, so set it
    where two machines must train the same model.
    """
    threads: int | None = Field(default=None, ge=1, le=1024)
    """The most threads of each library. By default they use every core."""

"""What the speed benchmarks share: their sizes, their clocks and the shape of a finding."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")
EDRISK = Path(sys.executable).with_name("edrisk")
# A process inherits its parent's peak memory, so a small one stands between.
_WATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Bench:
    """A benchmark is a function from this to findings. All of them share `scratch`, and may reuse what is in it."""

    scratch: Path
    is_tiny: bool
    # The folder of public warehouses, if one was given.
    data: Path | None

    def size(self, full: T, tiny: T) -> T:
        return tiny if self.is_tiny else full


@dataclass(frozen=True)
class Finding:
    """`figure` is held against `target`. `seconds` and `quality` are by contestant or by measure."""

    work: str
    figure: float
    unit: Literal["× as fast", "× the time", "s", "min", "GB"]
    target: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict)
    is_quality_kept: bool = True

    @property
    def is_met(self) -> bool | None:
        if self.target is None:
            return None
        is_reached = self.figure >= self.target if self.unit == "× as fast" else self.figure <= self.target
        return bool(is_reached and self.is_quality_kept)


def timed(work: Callable[[], T], trials: int = 1) -> tuple[float, T]:
    """The shortest of the trials' seconds, and the last result."""
    seconds = []
    for _ in range(trials):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


class Usage(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def process(*command: object, trials: int = 1) -> Usage:
    """The quickest of these runs of a whole process, which must succeed."""
    return min(_run([str(part) for part in command]) for _ in range(trials))


def _run(command: list[str]) -> Usage:
    done = subprocess.run([sys.executable, "-c", _WATCH, *command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} ended with {done.returncode}:\n{done.stderr[-4000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Usage(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, done.stderr)

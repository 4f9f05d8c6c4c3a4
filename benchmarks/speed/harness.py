"""What the speed benchmarks share: their sizes, their clocks and the shape of a finding."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

T = TypeVar("T")
U = TypeVar("U")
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
    # How often edrisk and its peer each run in a `race`.
    trials: int = 2
    # Multiplies the visits of the synthetic cohorts, and the patients present at a tick.
    scale: float = 1
    is_unsampled: bool = False
    ticks: int = 2_000
    # Where trained sites outlast this run, if anywhere.
    kept: Path | None = None

    def size(self, full: T, tiny: T) -> T:
        return tiny if self.is_tiny else full

    def public(self, name: str) -> Iterator[Path]:
        """The folder of a public warehouse, or nothing where none was given."""
        if not self.data:
            print(f"{name} is left out: --data names no folder.", file=sys.stderr)
        elif not self.is_tiny:
            yield self.data / name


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


@dataclass(frozen=True)
class Race(Generic[T, U]):
    """The last results of edrisk and of its peer, and the least wall and CPU seconds of each, in that order."""

    ours: T
    theirs: U
    wall: list[float]
    cpu: list[float]

    def finding(self, work: str, peer: str, target: float, quality: dict[str, float], is_kept: bool) -> Finding:
        seconds = dict(zip(("edrisk", "peer", "edrisk's CPU", "peer's CPU"), self.wall + self.cpu, strict=True))
        figure = self.wall[1] / self.wall[0]
        return Finding(f"{work}, against {peer}", figure, "× as fast", target, seconds, quality, is_kept)


def race(bench: Bench, ours: Callable[[], T], theirs: Callable[[], U]) -> Race[T, U]:
    """They take turns, equally often, so that a busy moment of the machine is as likely to meet either."""
    wall, cpu, results = [float("inf")] * 2, [float("inf")] * 2, {}
    for _ in range(bench.size(bench.trials, 1)):
        results.clear()
        for side, work in enumerate((ours, theirs)):
            began = time.process_time()
            seconds, results[side] = timed(work)
            wall[side], cpu[side] = min(wall[side], seconds), min(cpu[side], time.process_time() - began)
    return Race(results[0], results[1], wall, cpu)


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

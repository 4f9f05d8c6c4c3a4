"""The warehouses that the papers' steps are timed on, and their snapshots."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from benchmarks.accuracy import WAREHOUSES
from benchmarks.speed.harness import Bench
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.snapshots.frames import Snapshots
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import all_snapshots

UNTIL = datetime(2026, 3, 1, 2, tzinfo=UTC)
# Not the demo's, so that nothing is tuned to the rows that are timed.
SEED = 7


@dataclass(frozen=True)
class Cohort:
    name: str
    folder: Path
    landmarks: tuple[str, ...]
    horizon: str = "72h"
    # Further lines of edrisk.toml.
    settings: str = ""

    def workspace(self, scratch: Path) -> Workspace:
        workspace = Workspace(Path(mkdtemp(dir=scratch)))
        workspace.config.write_text(
            f"sources.main.location = {json.dumps(str(self.folder.resolve()))}\n"
            f'outcome.horizon = "{self.horizon}"\ntraining.landmarks = {json.dumps(self.landmarks)}\n{self.settings}\n'
        )
        return workspace

    def landmarked(self, scratch: Path, kind: Literal["train", "check"] = "train") -> Run:
        run = begin_history(self.workspace(scratch), UNTIL, kind)
        execute_all(CHECK, run)
        return run

    def snapshots(self, scratch: Path) -> Snapshots:
        return all_snapshots(self.landmarked(scratch))


def synthetic(bench: Bench, visits: int, *landmarks: str, seed: int = SEED) -> Cohort:
    visits = round(visits * bench.scale)
    folder = bench.scratch / f"{visits} visits of seed {seed}"
    if not folder.exists():
        warehouse.write(warehouse.generate(visits, seed, until=UNTIL.replace(tzinfo=None)), folder)
    return Cohort(f"{visits:,} synthetic visits", folder, landmarks or ("30m", "2h", "6h", "24h", "departure"))


def demo(bench: Bench) -> Cohort:
    """One row per visit, as in the paper."""
    return synthetic(bench, bench.size(19_044, 400), "2h")


def public(bench: Bench, name: str) -> Iterator[Cohort]:
    """Nothing, where no public data was given."""
    horizon, landmarks = WAREHOUSES[name]
    return (Cohort(name, folder, tuple(landmarks), horizon) for folder in bench.public(name))


@cache
def snapshots_of(bench: Bench, cohort: Cohort) -> Snapshots:
    return cohort.snapshots(bench.scratch)

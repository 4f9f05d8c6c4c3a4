"""Runs consecutive nights of warehouses that have no fault, and counts the gates' stops and warnings.

python benchmarks/clean_nights.py DATA [--only NAME] [--keep DIR]

DATA holds the folders physionet2012, danish_ed and nhamcs. The exit code is 1 if any night was stopped.
"""

import argparse
import logging
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from edrisk.commands.init import create
from edrisk.core.errors import GateStop
from edrisk.core.storage import read_json
from edrisk.runner.begin import begin_history, begin_night
from edrisk.runner.execute import complete
from edrisk.schemas.stage_order import NIGHT, TRAIN
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record


@dataclass(frozen=True)
class Case:
    year: int
    nights: int
    settings: str = ""


def _outcome(landmark: str, horizon: str) -> str:
    return f'[outcome]\nhorizon = "{horizon}"\n[training]\nlandmarks = ["{landmark}"]\n'


CASES = {
    "demo": Case(2025, 200),
    "physionet2012": Case(2021, 60, _outcome("48h", "365d")),
    "danish_ed": Case(2010, 60, _outcome("2h", "30d")),
    "nhamcs": Case(2019, 60, _outcome("15m", "7d")),
}


def nights_of(case: Case) -> list[datetime]:
    return [datetime(case.year, 10, 1, 2, tzinfo=UTC) + timedelta(days=day) for day in range(case.nights)]


def prepare(name: str, data: Path, workspace: Workspace) -> None:
    location = workspace.root / "warehouse" if name == "demo" else data.resolve() / name
    create(workspace, str(location), "UTC")
    workspace.config.write_text(f"[sources.main]\nlocation = '{location}'\n{CASES[name].settings}", encoding="utf-8")
    if name == "demo":
        warehouse.write(warehouse.generate(until=nights_of(CASES[name])[-1].replace(tzinfo=None)), location)


def failed_checks(workspace: Workspace, run_id: str) -> list[str]:
    files = sorted((workspace.runs / run_id / "gates").glob("*.json"))
    return [result["check"] for path in files for result in read_json(path)["results"] if not result["passed"]]


def measure(name: str, data: Path, workspace: Workspace) -> int:
    """Print a row of the table, and return the number of stops."""
    nights = nights_of(CASES[name])
    prepare(name, data, workspace)
    training = begin_history(workspace, nights[0] - timedelta(days=1))
    complete(TRAIN, training, refreshes=False)
    stops, seconds = 0, 0.0
    failed: Counter[str] = Counter()
    for as_of in nights:
        run = begin_night(workspace, "main", as_of, "backfill")
        try:
            complete(NIGHT, run, refreshes=False)
        except GateStop as stop:
            stops += 1
            print(f"{name}, {as_of:%Y-%m-%d}: {stop}", file=sys.stderr)
        failed.update(failed_checks(workspace, run.id))
        seconds += sum(step.seconds for step in read_record(workspace, run.id).steps if step.stage.startswith("gate_"))
    warnings = ", ".join(f"`{check}` {count}" for check, count in failed.most_common()) or "none"
    in_training = ", ".join(f"`{check}`" for check in failed_checks(workspace, training.id)) or "none"
    print(
        f"| {name} | {len(nights)} | {stops} | {warnings} | {in_training} | {seconds / len(nights):.2f} |", flush=True
    )
    return stops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the workspaces")
    options = parser.parse_args()
    logging.getLogger("edrisk").setLevel(logging.ERROR)
    print("| Warehouse | Nights | Stops | Nights with each warning | Training's warnings | Seconds in gates a night |")
    print("|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        stops = [measure(name, options.data, Workspace(root / name)) for name in options.only or CASES]
    sys.exit(1 if any(stops) else 0)


if __name__ == "__main__":
    main()

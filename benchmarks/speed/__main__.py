"""Runs edrisk and its peers in turn, on the same data and cores, and prints each ratio with its quality.

python -m benchmarks.speed [NAME ...] [--data FOLDER] [--json FILE] [--keep FOLDER] [--trials N] [--scale X]
    [--ticks N] [--tiny] [--unsampled]
"""

import argparse
import json
import os
import platform
from dataclasses import asdict, replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from benchmarks.speed.harness import Bench, Finding

# Each has a function `measure`, which takes a Bench and yields findings.
BENCHMARKS = (
    "imputation",
    "undersampling",
    "recipe",
    "stack",
    "snapshots",
    "extraction",
    "nights",
    "views",
    "watch",
    "delivery",
    "training",
    "memory",
    "commands",
    "dags",
    "million",
)


def show(finding: Finding) -> None:
    verdict = {True: "met", False: "MISSED", None: ""}[finding.is_met]
    target = "" if finding.target is None else f" (target {finding.target:g}: {verdict})"
    details = [f"{name} {seconds:.3g} s" for name, seconds in finding.seconds.items()]
    details += [f"{name} {value:.4g}" for name, value in finding.quality.items()]
    print(f"{finding.work}: {finding.figure:.3g} {finding.unit}{target}", flush=True)
    if details:
        print(f"    {'; '.join(details)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--data", type=Path, help="the folder that holds the public warehouses")
    parser.add_argument("--json", type=Path, default=Path("speed.json"), help="default: speed.json")
    parser.add_argument("--keep", type=Path, help="a folder in which nights and watch keep their trained sites")
    parser.add_argument("--ticks", type=int, default=2_000, help="that watch replays; default: 2,000")
    parser.add_argument("--trials", type=int, default=2, help="of edrisk and of each peer; default: 2")
    parser.add_argument("--scale", type=float, default=1, help="multiplies cohorts' visits, and watch's patients")
    parser.add_argument("--unsampled", action="store_true", help="million compares its sample with all the visits")
    parser.add_argument("--tiny", action="store_true", help="only show that the benchmarks work")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    machine = {"cores": os.cpu_count(), "platform": platform.platform(), "python": platform.python_version()}
    findings = []
    with TemporaryDirectory() as scratch:
        bench = Bench(
            Path(scratch),
            arguments.tiny,
            arguments.data,
            arguments.trials,
            arguments.scale,
            arguments.unsampled,
            arguments.ticks,
            arguments.keep and arguments.keep.resolve(),
        )
        for name in arguments.names or BENCHMARKS:
            for finding in resolve_name(f"benchmarks.speed.{name}:measure")(bench):
                finding = replace(finding, target=None) if arguments.tiny or arguments.scale != 1 else finding
                show(finding)
                findings.append({"benchmark": name, **asdict(finding), "is_met": finding.is_met})
                results = {"machine": machine, "is_tiny": arguments.tiny, "findings": findings}
                arguments.json.write_text(json.dumps(results, indent=1, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    main()

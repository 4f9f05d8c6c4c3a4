"""`edrisk init`, a wide source and `edrisk validate` as whole processes, on a small input and on ten times as much."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import mkdtemp

from benchmarks import hospitals, wide_layouts
from benchmarks.speed import cohorts
from benchmarks.speed.harness import EDRISK, Bench, Finding, process
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import versions

# The small inputs, in visits.
WIDE = {"danish_ed": 600, "physionet2019_b": 1_500}
VALIDATED = 3_000


def measure(bench: Bench) -> Iterator[Finding]:
    for name in WIDE:
        for folder in bench.public(name):
            yield from wide_source(bench, folder)
    workspace = cohorts.synthetic(bench, bench.size(5_000, 1_500)).workspace(bench.scratch)
    process(EDRISK, "train", "-w", workspace.root, "--as-of", cohorts.UNTIL.isoformat())
    yield validation(bench, workspace)


def wide_source(bench: Bench, folder: Path) -> Iterator[Finding]:
    """The warehouse as one file, as `wide_layouts` lays it out, and the same rows as long tables."""
    case, drafts, checks, long_checks = wide_layouts.CASES[folder.name], {}, {}, {}
    for visits in (WIDE[folder.name], 10 * WIDE[folder.name]):
        scratch, size = Path(mkdtemp(dir=bench.scratch)), f"{visits:,} visits"
        tables = wide_layouts.first_visits(folder, visits, scratch / "tables")
        source = case.lay_out(tables, scratch)
        drafts[size] = process(EDRISK, "init", scratch / "wide", "--source", source).seconds
        wide_layouts.edit_draft(case, wide := Workspace(scratch / "wide"))
        long = hospitals.configure(scratch / "long", {"main": scratch / "tables"}, case.horizon, case.landmarks)
        checks[size], long_checks[f"{size} as long tables"] = (
            process(EDRISK, "check", "-w", each.root, "--as-of", hospitals.AFTER_EVERY_OUTCOME.isoformat()).seconds
            for each in (wide, long)
        )
    yield _growth(f"edrisk init on {folder.name} as {source.name}", drafts)
    yield _growth(f"edrisk check on {folder.name} as {source.name}", checks | long_checks)


def validation(bench: Bench, workspace: Workspace) -> Finding:
    """The workspace's model at two hospitals that it has not seen."""
    version, seconds, small = versions(workspace)[-1], {}, bench.size(VALIDATED, 150)
    for site, visits in {"small": small, "large": 10 * small}.items():
        cohort = cohorts.synthetic(bench, visits, seed=cohorts.SEED + visits)
        with workspace.config.open("a") as settings:
            settings.write(f"sources.{site}.location = '{cohort.folder}'\n")
        arguments = (version, "-w", workspace.root, "--site", site, "--as-of", cohorts.UNTIL.isoformat())
        seconds[cohort.name] = process(EDRISK, "validate", *arguments).seconds
    return _growth("edrisk validate", seconds)


def _growth(work: str, seconds: Mapping[str, float]) -> Finding:
    small, large, *_ = seconds.values()
    return Finding(f"{work}, with 10× the visits", large / small, "× the time", 10, dict(seconds))

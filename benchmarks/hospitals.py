"""Cuts the public warehouses into hospitals of chosen patients, and drives edrisk's commands on them."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.folder import Workspace
from edrisk.workspace.training_data import all_snapshots
from edrisk.workspace.versions.card import versions
from edrisk.workspace.versions.store import load_scorer

AFTER_EVERY_OUTCOME = datetime(2024, 1, 1, tzinfo=UTC)
# A model that is stored as unsound, with this exit code, is measured like any other.
_STOPPED = 3


def write_part(folder: Path, visit_ids: pl.Series, target: Path) -> Path:
    """A source folder with these visits alone."""
    target.mkdir(parents=True)
    tables = {
        path.name.split(".")[0]: pl.read_parquet(path)
        if path.suffix == ".parquet"
        else pl.read_csv(path, infer_schema=False)
        for path in folder.glob("*_*.*")
    }
    is_wanted = pl.col("visit_id").cast(pl.String).is_in(visit_ids.implode())
    tests = tables["lab_master"].filter(is_wanted)
    for name, rows in tables.items():
        kept = rows.join(tests, on="test_id", how="semi") if name == "lab_result" else rows.filter(is_wanted)
        kept.write_parquet(target / f"{name}.parquet")
    return target


def configure(root: Path, sources: Mapping[str, Path], horizon: str, landmarks: Sequence[str] = ()) -> Workspace:
    """A workspace whose other settings are the defaults."""
    lines = [f"sources.{site}.location = {json.dumps(str(path.resolve()))}" for site, path in sources.items()]
    lines += [
        f'outcome.horizon = "{horizon}"',
        *([f"training.landmarks = {json.dumps(landmarks)}"] if landmarks else []),
    ]
    root.mkdir(parents=True, exist_ok=True)
    (root / "edrisk.toml").write_text("\n".join(lines) + "\n")
    return Workspace(root)


def edrisk(workspace: Workspace, *arguments: object) -> str:
    command = [Path(sys.executable).with_name("edrisk"), *map(str, arguments), "-w", workspace.root]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode and not (result.returncode == _STOPPED and "is stored but not promoted" in result.stderr):
        raise SystemExit(result.stderr)
    return result.stdout


def train(workspace: Workspace) -> str:
    edrisk(workspace, "train", "--as-of", AFTER_EVERY_OUTCOME.isoformat())
    return versions(workspace)[-1]


def validate(workspace: Workspace, version: str, site: str) -> pl.DataFrame:
    """The rows of `test_scores` that `edrisk validate` adds: of the version as it came, and of its adaptation."""
    edrisk(workspace, "validate", version, "--site", site, "--as-of", AFTER_EVERY_OUTCOME.isoformat())
    query = f"SELECT * FROM test_scores WHERE site = '{site}' AND run_id LIKE '%-validate-%'"
    table = edrisk(workspace, "sql", query, "--format", "csv")
    return pl.read_csv(StringIO(table), schema_overrides={"visit_id": pl.String, "patient_id": pl.String})


def snapshots_of(folder: Path, horizon: str, landmarks: Sequence[str], site: str = "main") -> Snapshots:
    """Every labelled snapshot of a warehouse at these landmarks."""
    with TemporaryDirectory() as root:
        run = begin_history(configure(Path(root), {site: folder}, horizon, landmarks), AFTER_EVERY_OUTCOME, "check")
        execute_all(CHECK, run)
        return all_snapshots(run)


def stored(workspace: Workspace, version: str, snapshots: Snapshots) -> tuple[Scorer, Inputs]:
    """A stored version's scorer, and its inputs for the snapshots."""
    scorer = load_scorer(workspace, version)
    return scorer, Inputs.of(snapshots, scorer.recipe, FuzzyEvaluator.load(workspace.rules_of(version)))


def visits_of(snapshots: Snapshots, mask: np.ndarray) -> pl.Series:
    return snapshots.rows["visit_id"].filter(mask).unique()


def all_visits(folder: Path) -> pl.DataFrame:
    """Of a warehouse in Parquet, in order of arrival."""
    return pl.read_parquet(folder / "emg_visit.parquet").sort("arrived_at", "visit_id")

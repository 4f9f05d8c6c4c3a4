"""What stages hand on to each other, each declared once: where it lies, its schema, who writes it and who reads it.

An artifact lies in the run's scratch folder, in its site's folder there, or in the draft of the run's record. Only
those of the record outlive the run. A test holds `written_by` and `read_by` against what the stages really open.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandera.polars as pa
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.storage import atomically
from edrisk.runtime import engine, local_disk
from edrisk.schemas import frames, tables
from edrisk.schemas.alerts import Patients
from edrisk.schemas.frames import Frame, conform
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.run import Run

# By table, the columns and DuckDB's types with which it last met its schema.
_sound_tables: dict[str, tuple[str, ...]] = {}


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """A file or folder. The stages are named as in schemas/stage_order.py.

    `name` may hold `{site}`, and `{part}` for which of several it is: a sample of a training, or a gate.
    """

    name: str
    place: Literal["scratch", "site", "record"] = "scratch"
    written_by: tuple[str, ...]
    read_by: tuple[str, ...] = ()

    def path(self, run: Run, site: str = "", part: str = "") -> Path:
        """Where it lies while the run is under way."""
        folders = {"scratch": run.folder, "site": run.site_folder(site), "record": run.draft}
        return folders[self.place] / self.name.format(site=site, part=part)

    def kept_in(self, record: Path) -> Path:
        """Where it lies in a finished run's record."""
        return record / self.name

    def all_kept_in(self, record: Path) -> list[Path]:
        """Its files for every site and part, in a finished run's record."""
        return sorted(record.glob(self.name.format(site="*", part="[!.]*")))


@dataclass(frozen=True, kw_only=True)
class Table(Artifact):
    """A Parquet file. Only a table whose columns are the model's own variables has no schema."""

    schema: type[Frame] | None

    def read(self, run: Run, site: str = "") -> pl.DataFrame:
        """The table as its stage wrote it."""
        return pl.read_parquet(self.path(run, site), glob=False)

    def write(self, frame: pl.DataFrame, run: Run, site: str = "") -> None:
        """Store the frame whole. Raises TypeError if it breaks the schema."""
        checked = conform(frame, self.schema) if self.schema else frame
        with atomically(self.path(run, site), scratch=run.folder, is_durable=not run.is_one_of_many) as draft:
            checked.write_parquet(draft, compression_level=1)


@dataclass(frozen=True, kw_only=True)
class SnapshotSet(Artifact):
    """The three frames of `Snapshots`, with the schemas SnapshotRows, SnapshotValues and SnapshotTerms."""

    def read(self, run: Run, site: str = "", part: str = "") -> Snapshots:
        """The snapshots as their stage wrote them. A night's stages share them, and what each makes of them."""
        folder = self.path(run, site, part)
        if not run.plan.window_start:
            return Snapshots.load(folder)
        state = [(status.st_size, status.st_ctime_ns) for status in map(Path.stat, Snapshots.files(folder))]
        if run.last_read.get(folder, (None,))[0] != state:
            run.last_read[folder] = state, Snapshots.load(folder)
        snapshots: Snapshots = run.last_read[folder][1]
        return snapshots

    def write(self, snapshots: Snapshots, run: Run, site: str = "", part: str = "") -> None:
        """Store the snapshots. Raises TypeError if a frame breaks its schema."""
        run.last_read.clear()
        snapshots.save(self.path(run, site, part))


@dataclass(frozen=True, kw_only=True)
class Database(Artifact):
    """A DuckDB file. `tables` has, by stage, the schemas of the tables that the stage adds."""

    tables: Mapping[str, Mapping[str, pa.DataFrameSchema]] = field(hash=False)

    def connect(self, run: Run, site: str) -> AbstractContextManager[DuckDBPyConnection]:
        """A connection that may write. Close it before another stage begins."""
        path = self.path(run, site)
        return engine.connect_again(run.in_memory[path]) if path in run.in_memory else local_disk.opened(path)

    def hold_in_memory(self, run: Run, site: str) -> DuckDBPyConnection:
        """An empty database that takes the file's place until the run ends, for stages that are given this `run`."""
        path = self.path(run, site)
        run.in_memory[path] = engine.connect(spill=path.with_suffix(".spill"))
        return run.in_memory[path]

    def require_tables(self, db: DuckDBPyConnection, stage: str) -> None:
        """Raises TypeError unless the stage's tables have their columns and types. The gates judge the rows."""
        for name, schema in self.tables[stage].items():
            table = db.table(name)
            outline = (*table.columns, *map(str, table.types))
            if _sound_tables.get(name) != outline:
                if dict(table.limit(0).pl().schema) != {column: dtype.type for column, dtype in schema.dtypes.items()}:
                    raise TypeError(f"The stage {stage} broke the schema of the table {name}.")
                _sound_tables[name] = outline


_GATES = tuple(
    f"gate_{name}" for name in ("extraction", "snapshots", "imputation", "diagnoses", "undersampling", "scoring")
)

# Of every run.
STAGED = Database(
    name="staged.duckdb",
    place="site",
    written_by=("extract", "clean", "landmarks", "snapshots"),
    read_by=("gate_extraction", "evaluate", "store", "score", "shadow", "publish"),
    tables={"extract": tables.SOURCE_TABLES, "clean": tables.CLEAN_TABLES, "snapshots": tables.NIGHT_TABLES},
)
CONVENTIONS = Artifact(
    name="conventions.json", place="site", written_by=("clean",), read_by=("evaluate", "store", "shadow")
)
REJECTS = Table(name="rejects.{site}.parquet", place="record", schema=tables.Rejects, written_by=("clean",))
GATE_RESULTS = Artifact(name="gates/{part}.{site}.json", place="record", written_by=_GATES, read_by=("score",))
# The same results in Great Expectations' form, with a suite as the `part`.
VALIDATIONS = Artifact(name="validations/{part}.{site}.json", place="record", written_by=_GATES)

# Of a training. A `part` is one of the names in training.sample.Sample.
LANDMARKS = SnapshotSet(name="landmarks", place="site", written_by=("landmarks",), read_by=("snapshots", "store"))
PERIODS = Table(
    name="periods.parquet",
    schema=frames.PeriodRows,
    written_by=("snapshots",),
    read_by=("fit", "adapt", "evaluate", "store"),
)
PART = SnapshotSet(
    name="{part}",
    written_by=("snapshots",),
    read_by=(
        *("gate_snapshots", "impute", "gate_imputation", "diagnoses", "undersample", "gate_undersampling"),
        *("fit", "adapt", "evaluate", "refit", "gate_scoring", "store"),
    ),
)
SCREEN = Artifact(name="screen", written_by=("impute",), read_by=("gate_imputation", "undersample"))
IMPUTER = Artifact(name="imputer", written_by=("impute",), read_by=("undersample",))
IMPUTED = Table(name="imputed.parquet", schema=None, written_by=("impute",), read_by=("gate_imputation", "undersample"))
REDUCER = Artifact(name="reducer", written_by=("diagnoses",), read_by=("gate_diagnoses", "undersample"))
RECIPE = Artifact(name="recipe", written_by=("undersample",), read_by=("fit",))
TRAINING_MATRIX = Artifact(name="matrix.npy", written_by=("undersample",), read_by=("fit",))
SAMPLES = Artifact(name="samples.npz", written_by=("undersample",), read_by=("gate_undersampling", "fit"))
HELD_OUT_MATRIX = Artifact(name="{part}.npy", written_by=("fit", "adapt"), read_by=("evaluate",))
# Each of the candidate's models' log-odds before calibration, under the model's name.
HELD_OUT_LOG_ODDS = Artifact(name="{part}-log-odds.npz", written_by=("fit", "evaluate"), read_by=("refit",))
CANDIDATE = Artifact(
    name="candidate", written_by=("fit", "adapt"), read_by=("evaluate", "refit", "gate_scoring", "store")
)
CANDIDATE_FIGURES = Table(
    name="candidates.parquet", schema=frames.CandidateFigures, written_by=("fit",), read_by=("evaluate",)
)
# Only of a provisional model.
LEVEL = Artifact(name="level.json", written_by=("fit", "adapt"), read_by=("evaluate",))
EVIDENCE = Artifact(name="evidence.json", written_by=("evaluate",), read_by=("store",))
TEST_SCORES = Table(name="test_scores.parquet", place="record", schema=frames.TestScores, written_by=("evaluate",))
REPLAYED_SCORES = Table(
    name="replayed_scores.parquet", place="record", schema=frames.ReplayedScores, written_by=("evaluate",)
)
# The part of the card that evaluation decides.
EVALUATION = Artifact(name="evaluation.json", written_by=("evaluate",), read_by=("store",))
RELEASED = Artifact(name="released", written_by=("refit", "adapt"), read_by=("gate_scoring", "store"))

# Of a night. The extraction gate counts the first three once, and leaves the later gates their share.
FAULT_RATES = Artifact(
    name="rates.json",
    place="site",
    written_by=("gate_extraction",),
    read_by=("gate_snapshots", "gate_imputation", "gate_diagnoses"),
)
DUE_VISITS = Table(
    name="due.parquet",
    place="site",
    schema=frames.DueVisits,
    written_by=("gate_extraction",),
    read_by=("gate_snapshots", "gate_scoring"),
)
CASUALTIES = Table(
    name="casualties.parquet",
    place="site",
    schema=frames.VisitIds,
    written_by=("gate_extraction",),
    read_by=("gate_scoring",),
)
SNAPSHOTS = SnapshotSet(
    name="snapshots",
    place="record",
    written_by=("snapshots",),
    read_by=("gate_snapshots", "transform", "gate_imputation", "score", "shadow"),
)
COMPLETED = Table(
    name="completed.parquet",
    place="record",
    schema=None,
    written_by=("transform",),
    read_by=("gate_imputation", "score"),
)
COMPONENTS = Artifact(name="components.npy", written_by=("transform",), read_by=("gate_diagnoses", "score"))
RISKS = Table(
    name="risk_scores.parquet",
    place="record",
    schema=frames.RiskScores,
    written_by=("score",),
    read_by=("gate_scoring", "publish"),
)
# Not in the record, which reports are made from.
PATIENTS = Table(name="patients.parquet", place="site", schema=Patients, written_by=("score",), read_by=("publish",))
NOTES = Table(name="notes.parquet", place="record", schema=frames.Notes, written_by=("score",))
MODEL_SCORES = Table(
    name="model_scores.parquet",
    place="record",
    schema=frames.ModelScores,
    written_by=("score",),
    read_by=("gate_scoring",),
)
CONTRIBUTIONS = Table(name="contributions.parquet", place="record", schema=frames.Contributions, written_by=("score",))
SHADOW_SCORES = Table(name="shadow_scores.parquet", place="record", schema=frames.ModelScores, written_by=("shadow",))

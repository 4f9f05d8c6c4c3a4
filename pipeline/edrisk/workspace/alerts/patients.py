"""The patient columns of a site's newest publication, and of the one that is about to be made."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import Field

from edrisk.core.errors import DamagedFile
from edrisk.schemas.alerts import RunPatients
from edrisk.schemas.frames import polars_schema
from edrisk.workspace.alerts import files

_SCHEMA = polars_schema(RunPatients)


class Announcement(files.Header):
    """The run that was last about to publish. It shows a rerun or a filled gap, which no cursor would."""

    run_id: str
    as_of: datetime
    # A run whose rename failed announces itself again.
    attempt: str = Field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class PatientFile:
    """Losing this file costs the patient columns until the next run, and nothing else."""

    path: Path

    def announce(self, announcement: Announcement, patients: pl.DataFrame, newest_run: str | None) -> None:
        """Add a run's rows. Those of the newest publication stay, since `current_risks` may go on showing it."""
        kept = self._rows().filter(pl.col("run_id").eq_missing(newest_run), pl.col("run_id") != announcement.run_id)
        added = patients.with_columns(run_id=pl.lit(announcement.run_id))
        files.write(self.path, pl.concat([kept, added], how="diagonal"), announcement)

    def announcement(self) -> Announcement | None:
        """None if the file is missing or damaged."""
        try:
            return files.read_header(self.path, Announcement)
        except DamagedFile:
            return None

    def of_run(self, run_id: str | None) -> pl.DataFrame:
        """A row per `visit_id`, or none if the run's are no longer kept."""
        return self._rows().filter(pl.col("run_id").eq_missing(run_id)).drop("run_id")

    def _rows(self) -> pl.DataFrame:
        try:
            return files.read(self.path, _SCHEMA)
        except DamagedFile:
            return _SCHEMA.to_frame()

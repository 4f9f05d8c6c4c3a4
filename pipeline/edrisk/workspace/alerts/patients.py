"""The patient columns of a site's newest publication, and of the one that is about to be made."""

import json
import secrets
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import Field

from edrisk.core.storage import atomically
from edrisk.schemas.alerts import SHOWN, RunPatients
from edrisk.schemas.frames import polars_schema
from edrisk.workspace.alerts.files import Header

_SCHEMA = polars_schema(RunPatients)


class Announcement(Header):
    """The run that was last about to publish. It shows a rerun or a filled gap, which no cursor would."""

    run_id: str
    as_of: datetime
    # A run whose rename failed announces itself again.
    attempt: str = Field(default_factory=lambda: secrets.token_hex(8))


class PatientFile:
    """It is JSON, which a view can pass over when damaged. So losing it costs `current_risks` only these columns."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, _SCHEMA.to_frame()
        self.announcement: Announcement | None = None
        try:
            content = json.loads(path.read_bytes())
            shown = dict.fromkeys(content["shown"], pl.String())
            rows = pl.DataFrame(content["patients"], {**_SCHEMA, "arrived_at": pl.String(), **shown})
            self._rows = rows.with_columns(pl.col("arrived_at").str.to_datetime("%+", time_unit="us", time_zone="UTC"))
            self.announcement = Announcement.model_validate(content["announcement"])
        except (OSError, ValueError, LookupError, TypeError, pl.exceptions.PolarsError):
            return

    def announce(self, announcement: Announcement, patients: pl.DataFrame, newest_run: str | None) -> None:
        """Add a run's rows. Those of the newest publication stay, since `current_risks` may go on showing it."""
        kept = self._rows.filter(pl.col("run_id").eq_missing(newest_run), pl.col("run_id") != announcement.run_id)
        rows = pl.concat([kept, patients.with_columns(run_id=pl.lit(announcement.run_id))], how="diagonal")
        parts = {
            "announcement": announcement.model_dump_json(),
            "shown": json.dumps([name for name in rows.columns if name.startswith(SHOWN)]),
            "patients": rows.write_json(),
        }
        with atomically(self._path) as draft:
            draft.write_text("{" + ", ".join(f'"{name}": {text}' for name, text in parts.items()) + "}", "utf-8")
        self._rows, self.announcement = rows, announcement

    def of_run(self, run_id: str | None) -> pl.DataFrame:
        """A row per `visit_id`, or none if the run's are no longer kept."""
        return self._rows.filter(pl.col("run_id").eq_missing(run_id)).drop("run_id")

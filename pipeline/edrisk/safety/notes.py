"""The red flags and warnings of a night's visits, and the flags of the moments that a training replays."""

from collections.abc import Mapping
from datetime import datetime

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.runtime.engine import set_variables
from edrisk.safety.entries import latest_entries
from edrisk.safety.findings import FLAG, WARNING, complaint_flags, findings
from edrisk.safety.red_flags import RedFlags
from edrisk.schemas.frames import Notes, polars_schema

# Whoever has left after their event, or has a death on this very visit, needs no flag. A result that comes back after
# the patient has left is what a laboratory phones through, so it counts.
_TONIGHT = """
SELECT
    visit AS look, visit, visits.visit_id, age, getvariable('as_of') AS known_by,
    CASE WHEN departed_at > arrived_at THEN departed_at ELSE known_by END AS taken_by
FROM roster JOIN visits USING (visit)
WHERE status <> 'event_recorded' OR departed_at IS NULL AND NOT EXISTS (
    FROM events WHERE is_death AND events.visit = visits.visit
)
"""
_FAULTS_OF_VISITS = """
SELECT visit_id, unscored_because AS note, 3.0::DOUBLE AS severity FROM roster WHERE unscored_because IS NOT NULL
UNION ALL
SELECT visit_id, warning, 0.5 FROM roster JOIN visit_warnings USING (visit) WHERE status <> 'event_recorded'
"""
_REPLAYED = """
SELECT snapshot AS look, visit, age, moment AS taken_by, as_of AS known_by FROM moments JOIN visits USING (visit)
"""
_COMPLAINTS = "SELECT look, term FROM looks JOIN terms USING (visit) WHERE kind = 'complaint'"
_LOOKS_AT_ONCE = 20_000


def notes_of_the_night(
    db: DuckDBPyConnection, as_of: datetime, red_flags: RedFlags, medians: Mapping[str, float]
) -> pl.DataFrame:
    """The red flags and warnings of the visits in the table `roster`, as a frame of `Notes`."""
    set_variables(db, as_of=as_of)
    looks = db.sql(_TONIGHT).pl()
    found = notes_at(db, looks, red_flags, medians).join(looks.select("look", "visit_id"), on="look")
    found = found.with_columns(pl.col("taken_at").dt.replace_time_zone("UTC"))
    return gather(found, db.sql(_FAULTS_OF_VISITS).pl().with_columns(kind=pl.lit(WARNING)))


def replayed_flags(db: DuckDBPyConnection, red_flags: RedFlags) -> pl.Series:
    """Whether each row of the table `moments` had a red flag at its night."""
    looks, medians = db.sql(_REPLAYED).pl().sort("look"), medians_of_history(db)
    batches = (notes_at(db, batch, red_flags, medians) for batch in looks.iter_slices(_LOOKS_AT_ONCE))
    flagged = [look for notes in batches for look in notes.filter(kind=FLAG)["look"]]
    return looks["look"].is_in(flagged).alias("has_red_flag")


def medians_of_history(db: DuckDBPyConnection) -> dict[str, float]:
    """The median number of each item that is kept apart because its unit is missing or does not convert."""
    return dict(db.sql("SELECT item, median(number) FROM measurements WHERE item LIKE '%]' GROUP BY 1").fetchall())


def notes_at(
    db: DuckDBPyConnection, looks: pl.DataFrame, red_flags: RedFlags, medians: Mapping[str, float]
) -> pl.DataFrame:
    """The flags and warnings that each `look` at a `visit` of some `age` finds among its entries."""
    entries = latest_entries(db, looks)
    parts = findings(entries, looks, red_flags, medians), complaint_flags(db.sql(_COMPLAINTS).pl(), entries, red_flags)
    return pl.concat(parts, how="diagonal")


def gather(*parts: pl.DataFrame) -> pl.DataFrame:
    """Frames with some of the columns of `Notes`, as one. Each visit's worst note comes first."""
    schema = polars_schema(Notes)
    notes = pl.concat(part.match_to_schema(schema, missing_columns="insert", extra_columns="ignore") for part in parts)
    return notes.sort("visit_id", "kind", -pl.col("severity"), "note", "taken_at", "text")


def in_words(notes: pl.DataFrame) -> pl.DataFrame:
    """A row per `visit_id` with notes, which are joined in their order into `red_flag` and `data_warning`."""

    def listed(kind: str) -> pl.Expr:
        return pl.col("note").filter(kind=kind).unique(maintain_order=True).str.join("; ").replace("", None)

    return notes.group_by("visit_id").agg(red_flag=listed(FLAG), data_warning=listed(WARNING))

"""What a model has learned from, so that it is never judged on those patients, here or after an export."""

from datetime import datetime, timedelta

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.runtime import engine
from edrisk.schemas.profile import LEVELS, Profile
from edrisk.snapshots.frames import PATIENT
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import provenance
from edrisk.workspace.versions.card import Card, History, read_card

# So many arrivals in a row are alike in no two hospitals, and cannot be guessed from their digest.
_RUN_LENGTH = 20
# Ids and clock times are left out, since a copy of a history may have other pseudonyms, or be read in another zone.
_RUNS = f"""WITH arrivals AS (
    SELECT
        arrived_at,
        row_number() OVER in_turn AS place,
        concat_ws(',', epoch(arrived_at - lag(arrived_at) OVER in_turn), floor(age), sex) AS arrival
    FROM visits WHERE arrived_at IS NOT NULL WINDOW in_turn AS (ORDER BY arrived_at, floor(age), sex)
)
SELECT arrived_at, left(sha256(string_agg(arrival, ';') OVER run), 16) AS digest FROM arrivals
WINDOW run AS (ORDER BY place ROWS {_RUN_LENGTH - 1} PRECEDING) QUALIFY place > {_RUN_LENGTH}"""
# Two zones need not change to summer time together.
_LEEWAY = timedelta(hours=1)


def history(db: DuckDBPyConnection, through: datetime) -> History:
    """The record that a site's cleaned visits were learned from, up to the arrival `through`. It has one run a week."""
    runs = _runs(db).sort("digest").filter(pl.col("arrived_at").dt.truncate("1w").is_first_distinct())
    days_left = ((through - pl.col("arrived_at")) / timedelta(days=1)).ceil().cast(pl.Int64)
    return History(days_left=dict(runs.select("digest", days_left=days_left).rows()))


def learned_through(workspace: Workspace, card: Card, site: str, db: DuckDBPyConnection) -> datetime | None:
    """The latest arrival that the model may have learned from in this site's history, or None if none is recognised."""
    runs, found = _runs(db), []
    for each in card.histories:
        days_left = pl.col("digest").replace_strict(each.days_left, default=None, return_dtype=pl.Int64)
        # Each recognised run gives a time that is up to a day late.
        if latest := runs.select((pl.col("arrived_at") + pl.duration(days=days_left)).min()).item():
            found.append(latest + _LEEWAY)
    if site in card.scorers and provenance.is_own(workspace, card):
        found.append(read_card(workspace, card.scorers[site]).learned_through)
    return max(found, default=None)


def _runs(db: DuckDBPyConnection) -> pl.DataFrame:
    return db.sql(_RUNS).pl().with_columns(pl.col("arrived_at").dt.replace_time_zone("UTC"))


def patients_through(db: DuckDBPyConnection, through: datetime | None) -> pl.Series:
    """The `PATIENT` of each cleaned visit that had arrived by then, as one list for `is_in`."""
    engine.set_variables(db, through=through)
    visits = db.sql("SELECT visit_id, patient_id FROM visits WHERE arrived_at <= getvariable('through')")
    return visits.pl().select(PATIENT).to_series().implode()


def ranges(card: Card) -> dict[str, tuple[float, float, float]]:
    """By item, the 2nd, 50th and 98th percentile of the values that the models learned from, at the largest site."""
    if card.ranges or card.adapted_from:
        return card.ranges
    profiles = sorted((Profile.model_validate(site.profile) for site in card.sites.values()), key=lambda p: p.visits)
    return {
        key: (item.quantiles[0], item.quantiles[LEVELS.index(0.5)], item.quantiles[-1])
        for profile in profiles
        for key, item in profile.items.items()
        if item.quantiles and key in card.items
    }

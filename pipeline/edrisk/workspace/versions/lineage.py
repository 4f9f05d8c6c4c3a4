"""What a model has learned from, so that it is never judged on those patients, here or after an export."""

from datetime import datetime

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.runtime import engine
from edrisk.schemas.profile import LEVELS, Profile
from edrisk.snapshots.frames import PATIENT
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import provenance
from edrisk.workspace.versions.card import Card, History, read_card

# Ids are left out, since two copies of one history may be pseudonymised differently.
_WEEKS = f"""SELECT left(sha256(string_agg(arrival, ';' ORDER BY arrival)), 12)
    FROM (SELECT arrived_at, concat_ws(',', arrived_at, floor(age), sex) AS arrival FROM visits)
    GROUP BY date_trunc('week', arrived_at) HAVING count(*) >= {FEWEST_SHOWN} ORDER BY 1"""


def history(db: DuckDBPyConnection, through: datetime) -> History:
    """The record that a site's cleaned visits were learned from, up to the arrival `through`."""
    return History(weeks=[week for (week,) in db.sql(_WEEKS).fetchall()], through=through)


def learned_through(workspace: Workspace, card: Card, site: str, db: DuckDBPyConnection) -> datetime | None:
    """The latest arrival that the model has learned from in this site's history, or None if the site is new to it."""
    weeks = set(history(db, card.learned_through).weeks)
    found = [each.through for each in card.histories if weeks.intersection(each.weeks)]
    if site in card.scorers and provenance.is_own(workspace, card):
        found.append(read_card(workspace, card.scorers[site]).learned_through)
    return max(found, default=None)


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

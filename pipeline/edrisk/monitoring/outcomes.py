"""Follows each published score to its outcome, for as long as one can arrive."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.progress import track
from edrisk.core.resources import read_sql
from edrisk.core.storage import FORMAT_VERSION, atomically
from edrisk.monitoring.nights import Night, followed_scores, outcomes_file, save_nights
from edrisk.monitoring.rereading import Rereader
from edrisk.runtime import engine
from edrisk.schemas.frames import conform, polars_schema
from edrisk.schemas.views import Outcomes
from edrisk.settings.config import DEPARTURE, LONGEST_WINDOW, Settings
from edrisk.workspace.events import record_events
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, read_card

# Bounds the rows that are staged at once, when a long history is followed for the first time.
_LONGEST_BATCH = timedelta(days=62)
# A clerk may withdraw an event or two. When most vanish at once, the feed is broken.
_MOST_WITHDRAWN = 2
_KEY = ("run_id", "visit_id")


def update_outcomes(reader: Rereader, nights: Sequence[Night], as_of: datetime) -> int:
    """Store the outcomes of the nights that are mature and still open. Return how many nights that was."""
    workspace, site, late = reader.workspace, reader.site, reader.settings.monitoring.late_outcomes
    # Outcomes last only as long as the published scores that they belong to.
    stored = set((workspace.monitoring / site / "outcomes").glob("*.parquet"))
    standing = {outcomes_file(workspace, site, night) for night in nights if night.read_at}
    for path in stored - standing:
        path.unlink()

    def is_open(night: Night) -> bool:
        if night.read_at is None or not night.has_events or outcomes_file(workspace, site, night) not in stored:
            return night.matured_at <= as_of
        return night.read_at <= as_of and night.read_at < night.matured_at + late

    due = list(filter(is_open, nights))
    for batch in track(list(_batches(due)), f"Outcomes of {site}"):
        outcomes = _read(reader, batch, as_of)
        for night in batch:
            own = [at for at in night.as_ofs if not (night.ticks and workspace.published_at(site, at))]
            with atomically(outcomes_file(workspace, site, night)) as draft:
                metadata = {"format_version": str(FORMAT_VERSION)}
                outcomes.filter(pl.col("as_of").is_in(own)).write_parquet(draft, metadata=metadata)
            night.read_at, night.has_events = as_of, True
        save_nights(workspace, site, nights)
    return len(due)


def stored_outcomes(workspace: Workspace, site: str, nights: Sequence[Night]) -> pl.DataFrame:
    """The `Outcomes` rows of those of the nights that have any stored."""
    files = filter(Path.exists, (outcomes_file(workspace, site, night) for night in nights))
    frames = [pl.read_parquet(path, glob=False, hive_partitioning=False) for path in files]
    return pl.concat([polars_schema(Outcomes).to_frame(), *frames])


def _batches(nights: Sequence[Night]) -> Iterator[list[Night]]:
    batch: list[Night] = []
    for night in nights:
        if batch and (night.version != batch[0].version or night.as_of - batch[0].as_of > _LONGEST_BATCH):
            yield batch
            batch = []
        batch.append(night)
    if batch:
        yield batch


def follows_patients(settings: Settings, site: str, card: Card) -> bool:
    """Whether the source records events after departure."""
    stated = settings.sources[site].records_events_after_departure
    return DEPARTURE in card.sites[site].landmarks if stated is None else stated


def _read(reader: Rereader, nights: Sequence[Night], as_of: datetime) -> pl.DataFrame:
    workspace, schema = reader.workspace, polars_schema(Outcomes)
    card = read_card(workspace, nights[0].version)
    published = (followed_scores(workspace, reader.site, night) for night in nights)
    scores = pl.concat(frame.select(pl.selectors.by_name(*schema, require_all=False)) for frame in published)
    # The week beyond the last horizon shows whether the source reaches that far.
    start, end = min(night.as_ofs[0] for night in nights), max(night.matured_at for night in nights)
    start, end = start - LONGEST_WINDOW, min(end + LONGEST_WINDOW, as_of)
    with reader.staged(card, start, end), reader.cleaned(card, start, as_of, reader.source) as db:
        engine.lookups(db, scores=scores.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None)))
        follows = follows_patients(reader.settings, reader.site, card)
        engine.set_variables(db, horizon=card.outcome.horizon, follows_patients=follows)
        db.execute(f"SET VARIABLE newest = ({read_sql('snapshots/data_through')})")
        found = db.sql(read_sql("monitoring/outcomes")).pl()
        present = engine.column(db.sql("SELECT visit_id FROM visits WHERE unscored_because IS NULL"))
        found = found.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC")).with_columns(
            matured_at=pl.col("scored_at") + card.outcome.horizon + card.outcome.recording_lag,
            read_at=pl.lit(as_of, schema["read_at"]),
        )
        found, stored = conform(found, Outcomes), stored_outcomes(workspace, reader.site, nights)
        _refuse_lost_events(reader, stored, found)
        record_events(workspace, reader.site, db, as_of)
    # A warehouse that drops its old visits does not undo what was known of them.
    kept = stored.filter(~pl.col("visit_id").is_in(present.implode()))
    return pl.concat([found.join(kept, on=_KEY, how="anti"), kept])


def _refuse_lost_events(reader: Rereader, stored: pl.DataFrame, found: pl.DataFrame) -> None:
    events = stored.filter("has_event")
    lost = events.join(found.filter(has_event=False), on=_KEY, how="semi")["visit_id"].n_unique()
    if lost > max(_MOST_WITHDRAWN, events["visit_id"].n_unique() / 2):
        raise EdriskError(
            f"emg_order of {reader.site} no longer holds most of the events that were read from it before, so the "
            "stored outcomes are kept. Repair the feed. If the events were withdrawn on purpose, delete "
            f"{reader.workspace.monitoring / reader.site / 'outcomes'} and monitor again."
        )

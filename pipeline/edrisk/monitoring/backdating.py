"""Rebuilds recent nights from the source as it is now. What differs was entered later, under an earlier time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import polars as pl

from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.monitoring.nights import Night, read_risks
from edrisk.monitoring.performance import PERSON
from edrisk.monitoring.rereading import Rereader
from edrisk.safety.bands import by_risk, in_force
from edrisk.settings.config import Settings
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.records import read_record
from edrisk.workspace.versions.card import Card, read_card
from edrisk.workspace.versions.store import load_scorer

RECENT = timedelta(days=7)
_MOST_NIGHTS = 7
# These look ahead or only number the rows; the moment is compared by itself.
_NOT_INPUTS = ("snapshot", "has_event", "event_at", "departed_at", "moment", "landmark", "hours_since_arrival")


@dataclass
class Backdating:
    """How many patients of the rebuilt nights differ from what was seen then. One can differ in several `kinds`."""

    n_nights: int = 0
    n_patients: int = 0
    n_different: int = 0
    n_missed: int = 0
    n_band_changed: int = 0
    kinds: dict[str, int] = field(default_factory=dict)


def measure_backdating(reader: Rereader, live: Sequence[Night], as_of: datetime) -> Backdating:
    """Rebuild the last week's live nights that still have their snapshots, and count what differs."""
    workspace, site = reader.workspace, reader.site
    recent = (night for night in live if night.as_of >= as_of - RECENT)
    nights = [night for night in recent if (artifacts.SNAPSHOTS.kept_in(workspace.runs / night.run_id)).exists()][
        -_MOST_NIGHTS:
    ]
    if not nights:
        return Backdating()
    # A patient who is on several nights counts once.
    counted: defaultdict[str, set[str]] = defaultdict(set)
    by_kind: defaultdict[str, set[str]] = defaultdict(set)
    records = [read_record(workspace, night.run_id) for night in nights]
    cards = {version: read_card(workspace, version) for version in {night.version for night in nights}}
    most_lenient = max(cards.values(), key=lambda card: card.sites[site].conventions.longest_stay or timedelta(0))
    with reader.staged(most_lenient, min(filter(None, (each.window_start for each in records))), nights[-1].as_of):
        for night, record in zip(nights, records, strict=True):
            assert record.window_start
            # By the settings of that night, so that a later edit of them is not taken for a backdated row.
            with reader.cleaned(
                cards[night.version], record.window_start, night.as_of, record.settings.sources[site]
            ) as db:
                rebuilt = build.at_night(db, site, night.as_of, record.window_start)
            seen = Snapshots.load(artifacts.SNAPSHOTS.kept_in(workspace.runs / night.run_id))
            kinds = differences(seen, rebuilt)
            different = set().union(*kinds.values())
            changed = rebuilt.take(rebuilt.rows["visit_id"].is_in(list(different)).to_numpy())
            visits = {
                "n_patients": set(seen.rows["visit_id"]),
                "n_different": different,
                "n_missed": set(rebuilt.rows["visit_id"]) - set(seen.rows["visit_id"]),
                "n_band_changed": _changed_bands(reader, night, cards[night.version], record.settings, changed),
            }
            person = dict(
                pair for rows in (rebuilt.rows, seen.rows) for pair in rows.select("visit_id", person=PERSON).rows()
            )
            for totals, groups in ((counted, visits), (by_kind, kinds)):
                for name, group in groups.items():
                    totals[name] |= {person[visit] for visit in group}
    sizes = {name: len(patients) for name, patients in counted.items()}
    return Backdating(len(nights), **sizes, kinds={kind: len(patients) for kind, patients in by_kind.items()})


def differences(seen: Snapshots, rebuilt: Snapshots) -> dict[str, set[str]]:
    """The night's visits that differ, by the way in which they do."""

    def differing(first: pl.DataFrame, second: pl.DataFrame) -> set[str]:
        shared = [name for name in first.columns if name in second.columns]
        return set(pl.concat([first[shared], second[shared]]).unique(keep="none")["visit_id"])

    def named(snapshots: Snapshots, part: pl.DataFrame) -> pl.DataFrame:
        return part.join(snapshots.rows["snapshot", "visit_id"], on="snapshot").drop("snapshot")

    before, after = set(seen.rows["visit_id"]), set(rebuilt.rows["visit_id"])
    moved = before & after & differing(seen.rows["visit_id", "moment"], rebuilt.rows)
    # A snapshot of another moment differs in everything, which says nothing more.
    alike = (before & after) - moved
    return {
        "results and observations": alike & differing(named(seen, seen.values), named(rebuilt, rebuilt.values)),
        "complaints, diagnoses and drugs": alike & differing(named(seen, seen.terms), named(rebuilt, rebuilt.terms)),
        "age, sex, triage or earlier visits": alike & differing(seen.rows.drop(_NOT_INPUTS), rebuilt.rows),
        "time of departure": moved,
        "no longer to be scored: an event had happened, or the visit is gone": before - after,
    }


def _changed_bands(reader: Rereader, night: Night, card: Card, settings: Settings, changed: Snapshots) -> set[str]:
    if not len(changed):
        return set()
    workspace = reader.workspace
    scorer = load_scorer(workspace, card.version)
    inputs = Inputs.of(changed, scorer.recipe, FuzzyEvaluator.load(workspace.rules_of(card.version)))
    rescored = changed.rows.select("visit_id", rebuilt=pl.Series(scorer.risk(inputs, card.champion)))
    both = rescored.join(read_risks(workspace, reader.site, night.as_of), on="visit_id")
    cuts = in_force(card.bands, settings.bands)
    return set(both.filter(by_risk(pl.col("risk"), cuts) != by_risk(pl.col("rebuilt"), cuts))["visit_id"])

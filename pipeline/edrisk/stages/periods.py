"""Splits the sites' landmarks into periods, and builds the snapshots that training works on."""

import logging

import numpy as np
import polars as pl

from edrisk import engine, limits
from edrisk.run import Counts, Run
from edrisk.snapshots.frames import Snapshots
from edrisk.stages.prepare import landmarks_of, with_values
from edrisk.training import sample
from edrisk.training.split import PARTS, assign_parts, require_enough

log = logging.getLogger("edrisk")
_LANDMARKS = "landmarks.parquet"
_ITEMS_PER_VISIT = """SELECT count(DISTINCT (visit, item)) / greatest(count(DISTINCT visit), 1) FROM measurements
    WHERE visit % (SELECT 1 + count(*) // 2000 FROM visits) = 0"""


def snapshots(run: Run) -> Counts:
    settings, landmarks = run.settings.training, landmarks_of(run, run.plan.sites)
    parts = assign_parts(landmarks, settings)
    require_enough(landmarks, {name: parts.eq_missing(name).to_numpy() for name in PARTS})
    landmarks.rows.with_columns(parts).write_parquet(run.folder / _LANDMARKS)

    room = sample.room_in_a_period(run.settings.resources.memory, items_per_visit(run))
    masks = vars(sample.draw(landmarks, parts, room, settings.seed))
    is_wanted = np.logical_or.reduce(list(masks.values()))
    if not is_wanted.all():
        log.info("The history is more than resources.memory holds, so a sample of its patients is used.")
        require_enough(landmarks, {name: masks[name] for name in PARTS})
    built = with_values(run, landmarks.take(is_wanted))
    limits.release_memory()
    for name, mask in masks.items():
        built.take(mask[is_wanted]).save(run.folder / name)

    counts = {name: int(masks[name].sum()) for name in PARTS}
    counts["dropped (patient in a later period)"] = parts.null_count()
    unsampled = {"not sampled": len(parts) - sum(counts.values()), "further events": int(masks["more_refit"].sum())}
    return counts | {name: number for name, number in unsampled.items() if number}


def items_per_visit(run: Run) -> float:
    """At the site that measures most."""
    most = 0.0
    for site in run.plan.sites:
        with engine.connect(run.database(site)) as db:
            most = max(most, engine.scalar(db, _ITEMS_PER_VISIT))
    return most


def part(run: Run, name: str) -> Snapshots:
    """The snapshots under one of the names in training.sample.Sample."""
    return Snapshots.load(run.folder / name)


def rows_of(run: Run, name: str) -> pl.DataFrame:
    """A part's rows alone."""
    return pl.read_parquet(run.folder / name / "rows.parquet", glob=False)


def whole_periods(run: Run) -> dict[str, pl.DataFrame]:
    """The rows of every landmark in each period, whether or not it was sampled."""
    rows = pl.read_parquet(run.folder / _LANDMARKS, glob=False)
    return {name: rows.filter(part=name) for name in PARTS}

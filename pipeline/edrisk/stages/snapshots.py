"""The stage `snapshots`: builds what was known of each visit at its moment, in a training and at night."""

import logging

import numpy as np
import polars as pl

from edrisk.runtime import limits
from edrisk.snapshots import build
from edrisk.training import sample
from edrisk.training.split import PARTS, assign_parts, require_enough
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import items_per_visit, landmarks_of, with_values

log = logging.getLogger("edrisk")


def snapshots(run: Run) -> Counts:
    """Split a training's landmarks into periods, and store the snapshots of as many as memory allows.

    Raises EdriskError if a period has too few events.
    """
    settings, landmarks = run.settings.training, landmarks_of(run, run.plan.sites)
    parts = assign_parts(landmarks, settings)
    require_enough(landmarks, {name: parts.eq_missing(name).to_numpy() for name in PARTS})
    artifacts.PERIODS.write(landmarks.rows.with_columns(parts), run)

    room = sample.room_in_a_period(run.settings.resources.memory, items_per_visit(run))
    masks = vars(sample.draw(landmarks, parts, room, settings.seed))
    is_wanted = np.logical_or.reduce(list(masks.values()))
    if not is_wanted.all():
        log.info("The history is more than resources.memory holds, so a sample of its patients is used.")
        require_enough(landmarks, {name: masks[name] for name in PARTS})
    built = with_values(run, landmarks.take(is_wanted))
    limits.release_memory()
    for name, mask in masks.items():
        artifacts.PART.write(built.take(mask[is_wanted]), run, part=name)

    counts = {name: int(masks[name].sum()) for name in PARTS}
    counts["dropped (patient in a later period)"] = parts.null_count()
    unsampled = {"not sampled": len(parts) - sum(counts.values()), "further events": int(masks["more_refit"].sum())}
    return counts | {name: number for name, number in unsampled.items() if number}


def night_snapshots(run: Run, site: str) -> Counts:
    """Store a snapshot of each visit that the night scores, and return the number of visits by status."""
    assert run.plan.window_start
    with artifacts.STAGED.connect(run, site) as db:
        snapshots = build.at_night(db, site, run.plan.as_of, run.plan.window_start)
        artifacts.STAGED.require_tables(db, "snapshots")
        statuses: pl.DataFrame = db.sql("SELECT status, count(*) FROM roster GROUP BY 1 ORDER BY 1").pl()
    artifacts.SNAPSHOTS.write(snapshots, run)
    return dict(statuses.rows())

"""The stage `snapshots`: builds what was known of each visit at its moment, in a training and at night."""

import logging

import numpy as np
import polars as pl

from edrisk.runtime import limits
from edrisk.snapshots import build
from edrisk.training import sample
from edrisk.training.split import PARTS, assign_parts, masks_of, shortage
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import items_per_visit, landmarks_of, with_values

log = logging.getLogger("edrisk")


def snapshots(run: Run) -> Counts:
    """Split a training's landmarks into periods, and store the snapshots of as many as memory allows.

    With too few events, all are in the training period, and the model is provisional. Raises as `shortage` does.
    """
    settings, landmarks = run.settings.training, landmarks_of(run, run.plan.sites)
    parts = assign_parts(landmarks, settings)
    is_short = bool(shortage(landmarks, masks_of(parts)))
    room = sample.room_in_a_period(run.settings.resources.memory, items_per_visit(run))
    masks = vars(sample.draw(landmarks, parts, room, settings.seed))
    if not is_short and shortage(landmarks, {name: masks[name] for name in PARTS}):
        log.warning("The sample that resources.memory holds has too few events for a full model. Raise that setting.")
        is_short = True
    if is_short:
        parts = pl.repeat("train", len(landmarks), eager=True).alias(parts.name)
        masks = vars(sample.draw(landmarks, parts, room, settings.seed))
    artifacts.PERIODS.write(landmarks.rows.with_columns(parts), run)

    is_wanted = np.logical_or.reduce(list(masks.values()))
    if not is_wanted.all():
        log.info("The history is more than resources.memory holds, so a sample of its patients is used.")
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

"""The stage `snapshots`: builds what was known of each visit at its moment, in a training and at night."""

import logging

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.runtime import clock, limits
from edrisk.snapshots import build
from edrisk.snapshots.frames import PATIENT, Snapshots
from edrisk.training import sample
from edrisk.training.split import FEWEST_TO_ADAPT, PARTS, assign_parts, halve, masks_of, shortage
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import items_per_visit, landmarks_of, validated_card, with_values
from edrisk.workspace.versions import lineage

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
    return _store(run, landmarks, parts, masks)


def unseen_snapshots(run: Run) -> Counts:
    """As `snapshots`, for a validation: the patients whom the model has not learned from, in two halves.

    The others stand in the training period, as rows only. With too few events, the unseen take that place.
    """
    (site,), card = run.plan.sites, validated_card(run)
    landmarks = landmarks_of(run, [site])
    with artifacts.STAGED.connect(run, site) as db:
        through = lineage.learned_through(run.workspace, card, site, db)
        is_unseen = landmarks.rows.select(~PATIENT.is_in(lineage.patients_through(db, through))).to_series().to_numpy()
    if through and not is_unseen.any():
        raise EdriskError(
            f"Model {card.version} has learned from this history, up to the arrivals of "
            f"{clock.show(through, run.settings.timezone_of(site))}, and no later patient's outcome is known yet. "
            "Judging it on those would flatter it. Its own report has its test; validate it later, or at another site."
        )
    unseen = landmarks.take(is_unseen)
    room = sample.room_in_a_period(run.settings.resources.memory, items_per_visit(run))
    parts = (
        pl.repeat("train", len(landmarks), eager=True).alias("part").scatter(np.flatnonzero(is_unseen), halve(unseen))
    )
    masks = vars(sample.draw(landmarks, parts, room, run.settings.training.seed)) if len(unseen) else {}
    if is_short := shortage(unseen, {name: mask[is_unseen] for name, mask in masks.items()}, FEWEST_TO_ADAPT):
        landmarks, parts = unseen, pl.repeat("train", len(unseen), eager=True).alias("part")
        masks = vars(sample.draw(landmarks, parts, room, run.settings.training.seed))
    nobody = np.zeros(len(landmarks), bool)
    masks |= {"more_train": nobody, "more_refit": nobody}
    if not is_short:
        masks |= {"train": nobody, "refit": masks["validation"]}
    counts = _store(run, landmarks, parts, masks)
    counts.pop("not sampled", None)
    return counts | {"learned from already": int((~is_unseen).sum())}


def _store(run: Run, landmarks: Snapshots, parts: pl.Series, masks: dict[str, np.ndarray]) -> Counts:
    artifacts.PERIODS.write(landmarks.rows.with_columns(parts), run)
    is_wanted = np.logical_or.reduce(list(masks.values()))
    if not (is_wanted.all() or run.plan.validated_version):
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

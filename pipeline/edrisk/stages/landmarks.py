"""The stage `landmarks`: chooses and labels the moments that a training can learn from."""

import logging

from edrisk.settings.config import DEPARTURE
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.events import record_events
from edrisk.workspace.run import Counts, Run

log = logging.getLogger("edrisk")


def landmarks(run: Run, site: str) -> Counts:
    """Store the site's labelled landmarks as rows only.

    The values are built once it is known which snapshots there is room for.
    """
    # A check and a study speak of the landmarks alone.
    landmarks = run.settings.training.landmarks if run.plan.kind == "check" else run.settings.training.moments
    with artifacts.STAGED.connect(run, site) as db:
        follows_patients = run.settings.sources[site].records_events_after_departure
        if follows_patients is None:
            follows_patients = build.records_events_after_departure(db)
        if DEPARTURE in landmarks and not follows_patients:
            log.warning("%s records no events after departure, so the departure landmark is not used there.", site)
            landmarks = tuple(name for name in landmarks if name != DEPARTURE)
        build.choose_landmarks(db, run.plan.as_of, landmarks, run.settings.outcome)
        snapshots = Snapshots.of_rows(build.rows_at_moments(db, site))
        dropped = db.sql("SELECT dropped_for, count(*) FROM candidates WHERE dropped_for NOTNULL GROUP BY 1 ORDER BY 1")
        counts = {f"dropped ({reason})": number for reason, number in dropped.fetchall()}
        if run.plan.kind != "check":
            record_events(run.workspace, site, db, run.plan.as_of)
    artifacts.LANDMARKS.write(snapshots, run, site)
    return {"snapshots": len(snapshots), "with an event": int(snapshots.labels.sum())} | counts

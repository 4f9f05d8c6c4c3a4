"""The stage `transform`: imputes a night's values and reduces its diagnoses. Nothing is fitted."""

import numpy as np

from edrisk.scoring import night
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions.store import load_model


def transform(run: Run, site: str) -> Counts:
    """Apply the pinned model's recipe to the night's snapshots."""
    snapshots = artifacts.SNAPSHOTS.read(run)
    transformed = night.transform(snapshots, load_model(run.workspace, run.card.version))
    artifacts.COMPLETED.write(transformed.completed, run)
    np.save(artifacts.COMPONENTS.path(run), transformed.components)
    return {"snapshots": len(snapshots), "variables": transformed.completed.width}

"""The stage `score`: a night's risks, bands, flags, warnings and reasons."""

import numpy as np

from edrisk.gates.row_warnings import row_warnings
from edrisk.runtime.threads import meanwhile
from edrisk.safety.red_flags import RedFlags
from edrisk.scoring.night import Night, SafetyRules, Transformed, score_night
from edrisk.scoring.patients import patients_of_the_night
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions.store import load_adaptation, load_model


def score(run: Run, site: str) -> Counts:
    """Write the night's tables into the draft of its record. Nothing is published yet."""
    version, snapshots = run.card.version, artifacts.SNAPSHOTS.read(run)
    transformed = Transformed(artifacts.COMPLETED.read(run), np.load(artifacts.COMPONENTS.path(run)))
    model, adaptation = load_model(run.workspace, version), load_adaptation(run.workspace, version, site)
    safety = SafetyRules(RedFlags.load(run.present_rules), run.settings.bands, row_warnings(run, site, snapshots))
    with artifacts.STAGED.connect(run, site) as db:
        night = Night(site, run.plan.as_of, run.id, run.plan.kind, run.is_tick)
        scored = score_night(db, snapshots, transformed, model, adaptation, safety, night)
        patients = patients_of_the_night(db, run.settings.sources[site].sex_codes)
    artifacts.PATIENTS.write(patients, run, site)
    with meanwhile(lambda: artifacts.CONTRIBUTIONS.write(scored.contributions, run)) as written:
        artifacts.RISKS.write(scored.risks, run)
        artifacts.NOTES.write(scored.notes, run)
        artifacts.MODEL_SCORES.write(scored.model_scores, run)
        written()
    return {"rows": len(scored.risks), "scored": scored.risks["risk"].count()}

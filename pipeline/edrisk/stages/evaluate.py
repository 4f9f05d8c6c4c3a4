"""Takes the candidate's figures on the test period, and sets its bands."""

import numpy as np

from edrisk.models.scorer import Scorer
from edrisk.run import Counts, Run
from edrisk.stages.learn import held_out
from edrisk.storage import write_json
from edrisk.training.metrics import figures


def evaluate(run: Run) -> Counts:
    scorer = Scorer.load(run.folder / "candidate")
    test, validation = (held_out(run, name, scorer.recipe) for name in ("test", "validation"))
    y = test.snapshots.labels
    results = {name: figures(y, scorer.risk(test, name)) for name in scorer.models}
    bands, risks = run.settings.bands, scorer.risk(validation, scorer.champion)
    cuts = dict(bands.thresholds or {band: float(np.quantile(risks, 1 - share)) for band, share in bands.alert_budget})
    faults = ["It is no better than chance."] if results[scorer.champion]["auroc"] < 0.55 else []
    write_json(run.folder / "evaluation.json", {"test": results, "bands": cuts, "faults": faults})
    return {"snapshots": len(y), "with an event": int(y.sum())}

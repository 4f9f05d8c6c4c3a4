"""The stage `diagnoses`: keeps the common terms, and reduces them to components."""

from edrisk.training import fit as fitting
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import part


def diagnoses(run: Run) -> Counts:
    """Fit the reducer on the training period's snapshots, and store it."""
    reducer = fitting.fit_reduction(part(run, "train"), run.settings.training)
    reducer.save(artifacts.REDUCER.path(run))
    return {"terms": reducer.n_terms_seen_, "kept": len(reducer.terms_), "components": len(reducer.components_)}

"""The stage `impute`: screens out the variables that are mostly missing, and fits the imputer of the rest."""

from edrisk.training import fit as fitting
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import part


def impute(run: Run) -> Counts:
    """Fit the screen and the imputer on the training period, and store them with its completed table."""
    screen, imputer, completed = fitting.fit_imputation(part(run, "train"), run.settings.training)
    screen.save(artifacts.SCREEN.path(run))
    imputer.save(artifacts.IMPUTER.path(run))
    artifacts.IMPUTED.write(completed, run)
    return {
        "variables": len(screen.variables_),
        "kept": completed.width,
        "forests": len(imputer.quality_.filter(method="forest")),
    }

"""The stage `refit`: fits the chosen models again on all mature rows."""

import polars as pl

from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.prior_rules import load_prior
from edrisk.models.scorer import Scorer
from edrisk.training import fit as fitting
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import is_provisional, part, with_log_odds


def refit(run: Run) -> Counts:
    """Store the scorer to be released: refitted, or the candidate as it is where the settings turn the refit off."""
    scorer, settings = Scorer.load(artifacts.CANDIDATE.path(run)), run.settings.training
    snapshots, more = (part(run, f"{kind}{'refit' if settings.refit else 'train'}") for kind in ("", "more_"))
    # A provisional model has learned from every row already.
    if settings.refit and not is_provisional(run):
        held = pl.concat(with_log_odds(run, name) for name in ("validation", "test"))
        scorer = fitting.refit(
            scorer, snapshots, held, settings, FuzzyEvaluator.load(run.rules), load_prior(run.rules), more
        )
    scorer.save(artifacts.RELEASED.path(run))
    return {"snapshots": len(snapshots) + len(more)}

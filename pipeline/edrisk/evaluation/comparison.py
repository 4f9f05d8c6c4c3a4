"""The candidate against the model in service, on patients that neither has learned from."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.special import logit

from edrisk.clean.conventions import Conventions
from edrisk.evaluation.metrics import ratios
from edrisk.evaluation.performance import sizes
from edrisk.evaluation.stored_model import inputs_for
from edrisk.models.calibration import log_losses
from edrisk.settings.config import Training
from edrisk.snapshots.frames import PATIENT, Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.versions import lineage
from edrisk.workspace.versions.card import Card, Comparison, change_of_meaning
from edrisk.workspace.versions.store import load_scorer


def compare(
    run: Run, current: Card, test: Snapshots, risks: np.ndarray, conventions: Mapping[str, Conventions]
) -> Comparison:
    """Judge the candidate against `current` on the test patients who are new to it. A changed outcome never passes.

    `risks` are the candidate's from before its refit, since the refit learns from these very patients.
    """
    own_rules = run.workspace.rules_of(current.version)
    if change := change_of_meaning(current.outcome, run.settings.outcome, own_rules, run.rules):
        return Comparison(
            version=current.version,
            verdict=f"The two models cannot be compared, because {change}. Their risks mean different things.",
        )
    if not set(run.plan.sites) & set(current.sites):
        return Comparison(version=current.version, verdict="The current model was not trained on this site's patients.")
    is_new = _is_new_to(current, run, test)
    theirs = np.full(len(test), np.nan)
    for site in run.plan.sites:
        if (rows := is_new & (test.rows["site"] == site).to_numpy()).any():
            inputs = inputs_for(current, run, site, test.take(rows), conventions[site])
            theirs[rows] = load_scorer(run.workspace, current.version).risk(inputs, current.champion)
    paired = (test.labels[is_new], risks[is_new], theirs[is_new], test.patients[is_new])
    return judge(current.version, *paired, run.settings.training)


def judge(
    version: str, y: np.ndarray, ours: np.ndarray, theirs: np.ndarray, patients: np.ndarray, settings: Training
) -> Comparison:
    """Pass `ours` if there are enough events, and the data rule out a log-loss worse than `theirs` by the margin."""
    counts = sizes(y, patients)
    if not len(y):
        return Comparison(version=version, verdict="No test patient came after the current model's training.")
    our_losses, their_losses = (log_losses(logit(risks), y) for risks in (ours, theirs))
    (change,) = ratios([(our_losses - their_losses, their_losses)], patients, settings.seed)
    has_events = counts["n_cases"] >= settings.promotion_events
    passes = has_events and change.high < settings.promotion_margin
    margin = f"{100 * settings.promotion_margin:g}%"
    if not has_events:
        verdict = f"Fewer than {settings.promotion_events} of the new patients had an event: too few to decide."
    elif change.high < 0:
        verdict = "It predicts better than the current model."
    elif passes:
        verdict = f"It predicts as well as the current model, within the margin of {margin}."
    elif change.low > 0:
        verdict = "It predicts worse than the current model."
    else:
        verdict = f"The data cannot rule out that it predicts worse than the current model by the margin of {margin}."
    return Comparison(
        version=version,
        verdict=verdict,
        passes=passes,
        n_patients=counts["n_patients"],
        n_cases=counts["n_cases"],
        log_losses=(our_losses.mean(), their_losses.mean()),
        change=change,
    )


def _is_new_to(current: Card, run: Run, test: Snapshots) -> np.ndarray:
    """At a site that the current model serves, and with no visit anywhere by the end of its training."""
    seen = []
    for site in run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            seen.append(PATIENT.is_in(lineage.patients_through(db, current.learned_through)))
    is_new = ~pl.any_horizontal(seen) & pl.col("site").is_in(list(current.sites))
    return test.rows.select(is_new).to_series().to_numpy()

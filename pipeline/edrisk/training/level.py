"""The level of a provisional model's risks: an assumption, which each event moves towards the site's own rate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from edrisk.snapshots.frames import Snapshots
from edrisk.training.split import count_cases

# The assumed risk of a patient in whom the clinical prior finds nothing. It is a round guess, fitted to no data.
RISK_WITHOUT_FINDINGS = 0.001
# The assumption weighs as much as this many patients with an event.
ASSUMPTION_IN_EVENTS = 1
# A lower rate more likely means that events go unrecorded, and believing it would make the dying look safe.
LOWEST_BELIEVED_RATE = 0.001


@dataclass(frozen=True)
class Level:
    """The mean risk to publish. It `is_guess` where the site has no event, or too few for its size to be believed."""

    mean_risk: float
    is_guess: bool


def assumed_rate(findings: np.ndarray) -> float:
    """The mean risk of landmarks with these log-odds of the clinical prior. A sicker site is assumed more events."""
    return float(expit(logit(RISK_WITHOUT_FINDINGS) + findings).mean())


def estimate_level(history: Snapshots, assumed: float) -> Level:
    """Shrink the event rate of all of a site's landmarks towards the assumed one, in log-odds."""
    observed, n_cases = history.labels.mean(), count_cases(history)
    weight = n_cases / (n_cases + ASSUMPTION_IN_EVENTS)
    log_odds = weight * logit(max(observed, LOWEST_BELIEVED_RATE)) + (1 - weight) * logit(assumed)
    return Level(float(expit(log_odds)), bool(observed < LOWEST_BELIEVED_RATE))

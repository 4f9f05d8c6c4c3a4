"""Signs that a night's risks are too low to be true. Bands play no part, since red flags lift them."""

from contextlib import suppress

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count_in_words, share_in_words
from edrisk.gates.facts import Fact, alike, chance_of_at_most, log_odds, rate, share
from edrisk.gates.previous_nights import previous_risks
from edrisk.workspace.run import Run
from edrisk.workspace.versions.card import Card, read_evidence

RECENT_NIGHTS = 28
# Recent nights are the yardstick once they hold this many visits that tonight's model scored.
FEWEST_RECENT = 100
# In log-odds, how far a sound night's level may lie from each yardstick, beyond sampling noise.
FROM_RECENT_NIGHTS, FROM_THE_TEST, FROM_A_POOLED_TEST = 0.35, 0.6, 1.2
# In log-odds. Recent nights that lie further below the test than this may have been faulty themselves.
FARTHEST_BELOW_TEST = 2.5
# The squared coefficient of variation of the share of a night's risks that reach a cut, beyond chance.
TAIL_DISPERSION = 0.05
# In log-odds, a gap to every other model that a sound champion leaves for at most this share of patients.
WIDE_GAP, WIDE_GAP_SHARE = 2, 0.02
# The prior gives all patients without findings one risk. From this share in a history, a night of them is no fault.
USUALLY_TIED = 0.5


def spread_facts(card: Card, scored: pl.DataFrame) -> list[Fact]:
    """The share of the `scored` rows whose risks are alike, unless most of a provisional model's always were."""
    if card.provisional and card.provisional.tied_share >= USUALLY_TIED:
        return []
    return [share("risk", alike(scored["risk"].to_numpy()), len(scored), "the same to within 1%")]


def low_risk_facts(run: Run, site: str, scored: pl.DataFrame) -> list[Fact]:
    """Hold tonight's `scored` rows against recent nights or the model's test, and against the other models.

    `factor` is tonight's odds, or its count of raised risks, over what is expected.
    """
    if scored.is_empty():
        return []
    risks, recent = scored["risk"].to_numpy(), _recent_risks(run, site)
    facts = (_level(risks, recent, run.card), _tail(risks, recent, run), _against_other_models(scored, run.card))
    return [fact | {"visits": len(risks)} for fact in facts if fact]


def _recent_risks(run: Run, site: str) -> np.ndarray:
    nights = [night["visit_id", "risk", "model_version"] for night in previous_risks(run, site, RECENT_NIGHTS).values()]
    if nights:
        rows = pl.concat(nights).filter(model_version=run.card.version).drop_nulls("risk")
        if rows["visit_id"].n_unique() >= FEWEST_RECENT:
            return rows["risk"].to_numpy()
    return np.zeros(0)


def _tested_level(card: Card, model: str) -> tuple[float, float]:
    """The mean and standard deviation of the log-odds that a calibrated model with these test figures gives.

    By the binormal model, with the Brier score, which is a little under the event rate, in that rate's place.
    """
    figures = card.test[model]
    spread = np.sqrt(2) * ndtri(np.clip(figures["auroc"] or 0, 0.75, 0.99))
    return float(log_odds(np.array([figures["brier"] or 0]))[0] - spread**2 / 2), float(spread)


def _level(risks: np.ndarray, recent: np.ndarray, card: Card) -> Fact:
    doubt = FROM_THE_TEST if len(card.sites) == 1 else FROM_A_POOLED_TEST
    if basis := card.provisional:
        mean, spread, yardstick = basis.log_odds_mean, max(basis.log_odds_deviation, 1), "the model's history"
        doubt = float(np.hypot(doubt, spread / np.sqrt(basis.n_patients)))
    else:
        (mean, spread), yardstick = _tested_level(card, card.champion), "the model's test period"
    if len(recent) and (lately := log_odds(recent)).mean() > mean - FARTHEST_BELOW_TEST * doubt / FROM_THE_TEST:
        mean, spread, doubt, yardstick = lately.mean(), max(lately.std(), 1), FROM_RECENT_NIGHTS, "recent nights"
    # Bounded, so that one or two patients' odd values cannot decide.
    shifts = log_odds(risks) - mean
    shift = shifts.clip(-3 * spread, 3 * spread).mean()
    chance = ndtr(shift / np.sqrt(spread**2 / len(risks) + doubt**2))
    visits = count_in_words(len(risks))
    seen = f"The odds of {visits} visits are typically {np.exp(shifts.mean()):.1g} times those of {yardstick}."
    return {"subject": "level", "factor": float(np.exp(shift)), "chance": float(chance), "seen": seen}


def _tail(risks: np.ndarray, recent: np.ndarray, run: Run) -> Fact | None:
    """Values that all read as normal leave the typical risk as it is, and take the raised ones away."""
    if len(recent):
        cut = float(np.quantile(recent, 0.8))
        baseline = float((recent > cut).mean())
    else:
        cut, baseline = run.card.bands.moderate, _tested_share(run)
    if not (mean := baseline * len(risks)):
        return None
    raised = int((risks > cut).sum())
    chance = chance_of_at_most(raised, mean, mean * (1 - baseline) + TAIL_DISPERSION * mean**2)
    seen = f"The risk is over {cut:.2%} in {share_in_words(raised, len(risks))}; usually {baseline:.0%}."
    return {"subject": "raised risks", "factor": raised / mean, "chance": chance, "seen": seen}


def _tested_share(run: Run) -> float:
    """Of the test period's nightly risks, the share at `moderate` or above: fixed thresholds have no budget."""
    # A pooled share says little about any one site.
    if len(run.card.sites) == 1 and not run.card.provisional:
        with suppress(EdriskError, OSError, LookupError):
            nights = read_evidence(run.workspace, run.card.version)["nights"]
            # Release 0.1.0 replayed only nights, and counted every score as an alert.
            alerts = {alert["name"]: alert["n_alerts"] for alert in nights["alerts"]}
            raised, n_scores = nights.get("n_raised_at_night") or (alerts["moderate"], nights["n_scores"])
            # The low end of what so many scores show.
            return float(max(raised - 2 * np.sqrt(raised), 0) / max(n_scores, 1))
    return 0


def _against_other_models(scored: pl.DataFrame, card: Card) -> Fact | None:
    """They saw the same patients, so this tells a damaged champion from a healthy night even where few came."""
    others = [name for name in card.published_models if name != card.champion]
    if not others:
        return None
    lowest = scored.select(pl.min_horizontal(f"risk_{name}" for name in others)).to_series()
    # A champion that is much sharper than the others gives most patients less.
    baseline = _tested_level(card, card.champion)[0] - min(_tested_level(card, name)[0] for name in others)
    gaps = log_odds(scored["risk"].to_numpy()) - log_odds(lowest.to_numpy()) - min(baseline, 0)
    fact = rate("risk", int((gaps < -WIDE_GAP).sum()), len(gaps), WIDE_GAP_SHARE, "far below every other model's")
    return fact | {"subject": "other models", "factor": float(np.exp(np.median(gaps)))}

"""Facts: the rows that suites judge, each with a sentence that is safe to show."""

from typing import Any

import numpy as np
from scipy.special import betainc, logit

from edrisk.core.small_counts import count_in_words, share_in_words

Fact = dict[str, Any]

# However clean the history was, one or two odd visits prove nothing.
RAREST = 0.01
LONGEST_NAME = 80


def named(item: str) -> str:
    """Source text, on one line and of bounded length."""
    return "".join(letter if letter.isprintable() else " " for letter in item[:LONGEST_NAME])


def amount(subject: str, number: float, seen: str) -> Fact:
    """A fact of one number, with the sentence that states it."""
    return {"subject": subject, "amount": number, "seen": seen}


def fault(subject: str, count: float, what: str) -> Fact:
    """An `amount` that counts what should not occur. Its sentence hides a small count."""
    return amount(subject, count, f"{what}: {count_in_words(count)}.")


def own_frames(*facts: Fact) -> dict[str, list[Fact]]:
    """Each fact as a frame, named by its subject."""
    return {fact["subject"]: [fact] for fact in facts}


def share(subject: str, count: int, total: int, what: str, unit: str = "visits") -> Fact:
    """A fact that `count` of `total` visits, or other units, are as `what` says."""
    seen = f"{named(subject)}: {what} in {share_in_words(count, total, unit)}."
    return {"subject": subject, "visits": total, "share": count / max(total, 1), "seen": seen}


def rate(subject: str, count: int, total: int, baseline: float, what: str, unit: str = "visits") -> Fact:
    """A `share` held against its `baseline` rate. `chance` is that of so many or more at that rate."""
    fact = share(subject, count, total, what, unit)
    return fact | {
        "usual": baseline,
        "excess": fact["share"] - baseline,
        "chance": float(betainc(count, total - count + 1, min(max(baseline, RAREST), 1))) if count else 1.0,
        "seen": f"{fact['seen'][:-1]}; usually {'under 1%' if baseline < RAREST else f'{baseline:.0%}'}.",
    }


def chance_of_at_most(count: int, mean: float, variance: float) -> float:
    """The chance of `count` or fewer, by the binomial or negative binomial law with this mean and variance."""
    if mean <= 0:
        return 1.0
    if variance > mean:
        return float(betainc(mean**2 / (variance - mean), count + 1, mean / variance))
    each = max(1 - variance / mean, 1e-6)
    return float(betainc(mean / each - count, count + 1, 1 - each)) if count < mean / each else 1.0


def volume(subject: str, hours: float, observed: int, expected: float, chance: float, seen: str) -> Fact:
    """A fact of an observed count against the expected one, over a period of `hours`."""
    counts = {"observed": observed, "expected": expected, "share_of_usual": observed / expected if expected else 1}
    return {"subject": subject, "hours": hours, **counts, "chance": chance, "seen": seen}


def outside_0_1(risks: np.ndarray) -> int:
    """How many risks are not strictly between 0 and 1. NaN counts as outside."""
    return int((~((risks > 0) & (risks < 1))).sum())


def log_odds(risks: np.ndarray) -> np.ndarray:
    """The risks' logits. They are finite even for a risk that is out of range, which has a check of its own."""
    return logit(np.nan_to_num(risks.astype(float)).clip(1e-12, 1 - 1e-12))


def alike(risks: np.ndarray) -> int:
    """How many risks have odds within 1% of the middle one's."""
    odds = np.sort(log_odds(risks))
    return int((np.abs(odds - odds[len(odds) // 2]) < 0.01).sum()) if len(odds) else 0

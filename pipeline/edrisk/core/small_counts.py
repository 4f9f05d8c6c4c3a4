"""The rule that no count small enough to point at a person is shown, and counts in words that keep to it."""

import math

FEWEST_SHOWN = 10
MISSING = "–"
HIDDEN = "hidden"


def is_small(*counts: float) -> bool:
    return any(0 < each < FEWEST_SHOWN for each in counts)


def count(part: int | None, of: int | None = None) -> str:
    """Pass `of` where the page shows the whole too, since a small remainder would follow by subtraction."""
    if part is None:
        return MISSING
    if is_small(part):
        return f"<{FEWEST_SHOWN}"
    return f">{of - FEWEST_SHOWN:,}" if of and part and is_small(of - part) else f"{part:,}"


def share(part: int | None, whole: int | None, digits: int = 1) -> str:
    """A percentage, unless it would give away a small part or a small remainder."""
    if part is None or not whole:
        return MISSING
    return HIDDEN if is_small(part, whole - part) else percent(part / whole, digits)


def share_or_bound(part: int, whole: int, digits: int = 1) -> str:
    """As `share`, but says on which side a hidden share lies. That tells no more than "<10" does."""
    if whole < 2 * FEWEST_SHOWN or not is_small(part, whole - part):
        return share(part, whole, digits)
    steps = 100 * 10**digits
    bound = math.ceil(FEWEST_SHOWN * steps / whole) / steps
    return f"<{percent(bound, digits)}" if is_small(part) else f">{percent(1 - bound, digits)}"


def percent(value: float | None, digits: int = 1) -> str:
    """For a probability. A share of people goes through `share`."""
    return MISSING if value is None or not math.isfinite(value) else f"{value:.{digits}%}"

"""The rule that no count small enough to point at a person is shown, and counts in words that keep to it."""

import math
from collections.abc import Iterable, Mapping

FEWEST_SHOWN = 10
MISSING = "–"
HIDDEN = "hidden"


def is_small(*counts: float) -> bool:
    """Whether any of the counts is above zero and below FEWEST_SHOWN."""
    return any(0 < each < FEWEST_SHOWN for each in counts)


def count(part: int | None, of: int | None = None) -> str:
    """A count for a table, where a small one reads "<10".

    Pass `of` where the page shows the whole too, since a small remainder would follow by subtraction.
    """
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


def count_in_words(number: float) -> str:
    """A count for a sentence, where a small one reads "fewer than 10"."""
    return f"fewer than {FEWEST_SHOWN}" if is_small(number) else f"{round(number):,}"


def share_in_words(part: int, whole: int, unit: str = "visits") -> str:
    """So many of so many, for a sentence from which no small count can be worked out."""
    if not part:
        # Passed checks count slightly different sets of visits, so their totals would give small counts away.
        return f"none of the {unit}"
    if part == whole:
        return f"all of {count_in_words(whole)} {unit}"
    if part < FEWEST_SHOWN:
        return f"{count_in_words(part)} {unit}"
    return f"most of {whole:,} {unit}" if whole - part < FEWEST_SHOWN else f"{part:,} of {whole:,} {unit}"


def withheld(counts: Mapping[str, int]) -> set[str]:
    """The groups to hide beside their total: the small ones, and the next smallest if their sum is small too."""
    hidden = {name for name, n in counts.items() if is_small(n)}
    others = [name for name, n in counts.items() if n and name not in hidden]
    if others and is_small(sum(counts[name] for name in hidden)):
        hidden.add(min(others, key=counts.__getitem__))
    return hidden


def withheld_sizes_and_events(groups: Mapping[str, tuple[int, int]]) -> tuple[set[str], set[str]]:
    """From each group's size and events, the groups whose size, and those whose events, must be hidden."""
    sizes = withheld({name: size for name, (size, _) in groups.items()})
    events = withheld({name: n for name, (_, n) in groups.items()})
    others = withheld({name: size - n for name, (size, n) in groups.items()})
    # A rate and its events would give the size away.
    return sizes, events | others | {name for name in sizes if groups[name][1]}


def breakdown(counts: Mapping[str, int], beside: Iterable[int]) -> dict[str, str]:
    """Each group's count as text, on a page that also splits the same people into the counts `beside`.

    Both add up to the same number, so the largest group is hidden if either has a small count.
    """
    shown = {name: count(n) for name, n in counts.items()}
    largest = max(counts, key=counts.__getitem__)
    if is_small(*counts.values(), *beside) and counts[largest] >= FEWEST_SHOWN:
        shown[largest] = HIDDEN
    return shown


def percent(value: float | None, digits: int = 1) -> str:
    """A probability as a percentage, or a dash if it is missing. A share of people goes through `share`."""
    return MISSING if value is None or not math.isfinite(value) else f"{value:.{digits}%}"

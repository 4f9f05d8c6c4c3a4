"""The rule that no count small enough to point at a person is shown, or can be worked out from a page.

A total that is split into groups goes through `merge_groups` or `merged_counts`. Several tables may split the same
total if any group of one can hold patients of any group of another, as with sex and age. A count that is shown alone
goes through `count`. If that reads "<10", the page must not give totals both with and without it. Of counts that lie
within each other and cannot be merged, one may be exact, and the others go through `about`.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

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
    if of and FEWEST_SHOWN < of < 2 * FEWEST_SHOWN and is_small(part, of - part):
        # Of 11, only 10 would read ">1".
        return HIDDEN
    if is_small(part):
        return f"<{FEWEST_SHOWN}"
    return f">{of - FEWEST_SHOWN:,}" if of and part and is_small(of - part) else f"{part:,}"


def about(part: int, of: int) -> str:
    """A count to the nearest ten, with its share, so that its difference from a count around or within it is unsure."""
    if not part:
        return "0"
    if of < 2 * FEWEST_SHOWN:
        return HIDDEN
    if is_small(part):
        return count(part)
    half = FEWEST_SHOWN // 2
    nearest, last = ((n + half) // FEWEST_SHOWN * FEWEST_SHOWN for n in (part, of - FEWEST_SHOWN))
    if nearest >= last:
        # One step for all that is near the whole, where a narrower one could hold a single count.
        return f"{max(last - half, FEWEST_SHOWN):,} or more"
    return f"about {nearest:,} ({percent(nearest / of, 0 if 100 * nearest >= of else 1)})"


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


@dataclass(frozen=True)
class Group:
    """One row of a table: the groups that it stands for, and their summed counts.

    A count is None in every row if even its total may not be shown, and so are the counts after it.
    """

    names: tuple[str, ...]
    counts: tuple[int | None, ...]

    def label(self, words: Callable[[str], str] = str) -> str:
        """As in "moderate, high or very high"."""
        *others, last = map(words, self.names)
        return f"{', '.join(others)} or {last}" if others else last


def merge_groups(groups: Mapping[str, int | Sequence[int]], *, ordered: bool) -> list[Group]:
    """Rows in which every count, and every remainder, is zero or at least FEWEST_SHOWN. Any rate of them may be shown.

    A group has one count, or several that each lie within the one before: patients, those with an event, those caught.
    If `ordered`, a small group joins the next, and a small last one the one before, so list bands from low to high.
    Otherwise the small groups are pooled, and join the last group that is listed if they must, so list first those that
    matter most. Whom a group joins never depends on the others' sizes, since that would tell of them.
    """
    counts = {name: tuple(each) if isinstance(each, Sequence) else (each,) for name, each in groups.items()}
    if any(whole < part for each in counts.values() for whole, part in pairwise((*each, 0))):
        raise ValueError("Each count of a group must lie within the one before it.")

    def summed(names: Iterable[str]) -> list[int]:
        return [sum(column) for column in zip(*(counts[name] for name in names), strict=True)]

    totals = summed(counts)
    n_shown = next((n for n in range(len(totals)) if is_small(*_parts(totals[: n + 1]))), len(totals))

    def parts(names: Sequence[str]) -> list[int]:
        return _parts(summed(names)[:n_shown])

    rows = (_join_neighbours if ordered else _pool)(list(counts), parts)
    return [Group(tuple(row), (*summed(row)[:n_shown], *[None] * (len(totals) - n_shown))) for row in rows]


def merge_overlapping(
    names: Sequence[str], counts_of: Callable[[Sequence[str]], Sequence[int]], *, ordered: bool
) -> list[Group]:
    """As `merge_groups`, where a patient can be in several groups. `counts_of` counts the patients of any of them."""
    groups: list[tuple[str, ...]] = [(name,) for name in names]
    # Merged groups are counted again, and may still be too small.
    while True:
        rows = merge_groups({str(n): counts_of(group) for n, group in enumerate(groups)}, ordered=ordered)
        merged = [tuple(name for n in row.names for name in groups[int(n)]) for row in rows]
        if len(merged) == len(groups):
            return [Group(group, row.counts) for group, row in zip(merged, rows, strict=True)]
        groups = merged


def _parts(counts: Sequence[int]) -> list[int]:
    """What nested counts split people into: 100 patients and 12 events are 88 and 12."""
    return [whole - part for whole, part in pairwise((*counts, 0))]


def _join_neighbours(names: list[str], parts: Callable[[Sequence[str]], list[int]]) -> list[list[str]]:
    rows: list[list[str]] = []
    for name in names:
        if rows and is_small(*parts(rows[-1])):
            rows[-1].append(name)
        else:
            rows.append([name])
    while rows and is_small(*parts(rows[-1])):
        rows[-2:] = [rows[-2] + rows[-1]]
    return rows


def _pool(names: list[str], parts: Callable[[Sequence[str]], list[int]]) -> list[list[str]]:
    pool = [name for name in names if is_small(*parts([name]))]
    if not pool:
        return [[name] for name in names]
    others = [name for name in names if name not in pool and any(parts([name]))]
    # Two small groups that come to 18 are 9 each, and ten that come to 10 are 1 each.
    while others and (is_small(*parts(pool)) or {len(pool), len(pool) * (FEWEST_SHOWN - 1)} & set(parts(pool))):
        pool.append(others.pop())
    return [*([name] for name in names if name not in pool), sorted(pool, key=names.index)]


def merged_counts(counts: Mapping[str, int], *, ordered: bool, words: Callable[[str], str] = str) -> dict[str, str]:
    """`merge_groups` for one count a group, as text by each row's label. The total may be shown through `count`.

    Where all but a few are in one group, that group keeps a row of its own, as ">36" beside "<10".
    """
    total = sum(counts.values())
    if is_small(total):
        return {Group(tuple(counts), ()).label(words): count(total)}
    rows = merge_groups(counts, ordered=ordered)
    for name, n in counts.items():
        if total >= 2 * FEWEST_SHOWN and is_small(total - n):
            rest = Group(tuple(other for other in counts if other != name), (total - n,))
            rows = sorted([Group((name,), (n,)), rest], key=lambda row: list(counts).index(row.names[0]))
    return {row.label(words): count(row.counts[0], total) for row in rows}


def percent(value: float | None, digits: int = 1) -> str:
    """A probability as a percentage, or a dash if it is missing. A share of people goes through `share`."""
    return MISSING if value is None or not math.isfinite(value) else f"{value:.{digits}%}"

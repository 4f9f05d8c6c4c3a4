from collections import Counter, defaultdict
from itertools import combinations_with_replacement, permutations, product
from operator import ne
from random import Random

import pytest

from edrisk.core.small_counts import (
    about,
    count,
    count_in_words,
    is_small,
    merge_groups,
    merged_counts,
    share,
    share_or_bound,
)

BANDS, SITES, OUTCOMES = ("low", "moderate", "high", "very high"), ("north", "south", "west"), (0, 1, 2)
CELLS = list(product(BANDS, SITES, OUTCOMES))


def rows(groups, ordered):
    return {row.label(): row.counts for row in merge_groups(groups, ordered=ordered)}


def test_a_sentence_gives_no_count_from_1_to_9():
    assert list(map(count_in_words, (0, 1, 9, 10, 1_234))) == ["0", "fewer than 10", "fewer than 10", "10", "1,234"]


def test_a_count_or_share_is_bounded_where_it_or_its_remainder_is_small():
    assert [count(n) for n in (0, 1, 9, 10, 1_234)] == ["0", "<10", "<10", "10", "1,234"]
    assert [count(97, of=100), count(10, of=11), count(3, of=11), count(11, of=11)] == [">90", "hidden", "hidden", "11"]
    assert [share(n, 200) for n in (0, 9, 10, 191, 200)] == ["0.0%", "hidden", "5.0%", "hidden", "100.0%"]
    assert [share_or_bound(n, 300, 0) for n in (1, 9, 30, 291, 299)] == ["<4%", "<4%", "10%", ">96%", ">96%"]
    assert share_or_bound(3, 12) == "hidden"


def test_the_children_join_the_young_adults_and_the_oldest_stay_visible():
    ages = {"child": (400, 3), "young": (900, 20), "middle": (800, 60), "old": (200, 15)}
    assert rows(ages, True) == {"child or young": (1300, 23), "middle": (800, 60), "old": (200, 15)}


def test_low_risk_stays_visible_however_few_are_above_it():
    def shown(*counts):
        return merged_counts(dict(zip(BANDS, counts, strict=True)), ordered=True)

    assert shown(90, 20, 8, 3) == {"low": "90", "moderate": "20", "high or very high": "11"}
    assert shown(90, 20, 2, 1) == {"low": "90", "moderate, high or very high": "23"}
    assert shown(40, 4, 2, 0) == {"low": ">36", "moderate, high or very high": "<10"}
    assert shown(5, 1, 0, 0) == {"low, moderate, high or very high": "<10"}


def test_small_unordered_groups_are_pooled_and_take_the_last_one_along_only_if_they_must():
    assert rows({"a": 6, "b": 40, "c": 7, "d": 30}, False) == {"b": (40,), "d": (30,), "a or c": (13,)}
    assert rows({"a": 3, "b": 12, "c": 40, "d": 0}, False) == {"b": (12,), "d": (0,), "a or c": (43,)}
    assert merge_groups({}, ordered=False) == merge_groups({}, ordered=True) == []


def test_events_that_are_few_in_all_leave_the_sizes_visible():
    assert rows({"a": (50, 3, 1), "b": (60, 4, 0)}, True) == {"a": (50, None, None), "b": (60, None, None)}
    with pytest.raises(ValueError, match="within the one before"):
        merge_groups({"a": (3, 50)}, ordered=True)


def nested(patients, place, name):
    """A group's patients, those with an event (outcomes 1 and 2), and those whose event was caught (2)."""
    inside = [(cell[2], n) for cell, n in patients.items() if name in (None, cell[place])]
    return tuple(sum(n for outcome, n in inside if outcome >= least) for least in OUTCOMES)


def merged_page(patients):
    """Totals, then two tables of the same patients with their rates."""
    n, events, _ = nested(patients, 0, None)
    page = [count(n), count(events, of=n) if n >= 10 else ""]
    for place, names in enumerate((BANDS, SITES)):
        for row in merge_groups({name: nested(patients, place, name) for name in names}, ordered=names is BANDS):
            size, events, caught = row.counts
            page.append((row.label(), *map(count, row.counts), share(events, size, 4), share(caught, events, 4)))
    return page


def masked_page(patients):
    """The same, with each small count merely masked."""
    groups = [(0, None), *((0, name) for name in BANDS), *((1, name) for name in SITES)]
    return [tuple(map(count, nested(patients, *group))) for group in groups]


def secrets(patients):
    """Every count and remainder of every group."""
    found = {}
    for place, name in [(0, None), *((0, name) for name in BANDS), *((1, name) for name in SITES)]:
        n, events, caught = nested(patients, place, name)
        found |= {(name, kind): n for kind, n in enumerate((n, events, caught, n - events, events - caught))}
    return found


def recovered(patients, page):
    """The small counts that a reader who knows the rule can be sure of.

    A count is safe only if other patients, among whom it differs, would have given the very same page. So no sum,
    rate or choice of which groups to merge can tell the two apart.
    """
    shown, true = page(patients), secrets(patients)
    left = {key for key, n in true.items() if is_small(n)}
    moves = [(a, b) for a, b in permutations(CELLS, 2) if patients[a] and sum(map(ne, a, b)) == 1]
    for gone, come in [*moves, *((cell, None) for cell in +patients), *((None, cell) for cell in CELLS)]:
        twin = patients - Counter([gone]) + Counter([come] if come else [])
        differing = {key for key, n in secrets(twin).items() if key in left and n != true[key]}
        if differing and page(twin) == shown:
            left -= differing
        if not left:
            break
    return left


def departments(n):
    random = Random(0)
    for _ in range(n):
        bands, sites, outcomes = ([random.random() ** 3 + 0.01 for _ in each] for each in (BANDS, SITES, OUTCOMES))
        weights = [a * b * c for a, b, c in product(bands, sites, outcomes)]
        yield Counter(random.choices(CELLS, weights, k=random.choice((8, 25, 60, 150, 600))))


def test_no_small_count_can_be_recovered_from_a_page_of_merged_tables():
    assert [each for each in departments(40) if recovered(each, merged_page)] == []
    assert any(recovered(each, masked_page) for each in departments(10))


@pytest.mark.parametrize("ordered", [True, False])
def test_no_text_of_three_groups_fits_only_one_small_count(ordered):
    fitting = defaultdict(list)
    for counts in product(range(23), repeat=3):
        shown = merged_counts(dict(zip("abc", counts, strict=True)), ordered=ordered)
        fitting[count(sum(counts)), *shown.items()].append(counts)
    # Above this total, some of the counts that fit a text were not tried.
    for text, fits in ((text, fits) for text, fits in fitting.items() if sum(fits[0]) < 23):
        assert not any(len(set(each)) == 1 and is_small(each[0]) for each in zip(*fits, strict=True)), text


def test_a_rounded_count_gives_no_small_difference_from_an_exact_one_around_or_within_it():
    assert [about(n, 200) for n in (0, 9, 14, 15, 184, 185)] == [
        *("0", "<10", "about 10 (5%)", "about 20 (10%)", "about 180 (90%)", "185 or more")
    ]
    for whole, exact_is_inner in product(range(20, 51), (True, False)):
        fitting = defaultdict(list)
        for inner, outer in combinations_with_replacement(range(whole + 1), 2):
            exact, rounded = (inner, outer) if exact_is_inner else (outer, inner)
            fitting[count(exact, whole), about(rounded, whole)].append((inner, outer - inner, whole - outer))
        for text, fits in fitting.items():
            assert not any(len(set(each)) == 1 and is_small(each[0]) for each in zip(*fits, strict=True)), (whole, text)

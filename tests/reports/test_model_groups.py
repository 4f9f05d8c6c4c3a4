from random import Random

import pytest

from edrisk.core.small_counts import is_small
from edrisk.evaluation.performance import AGE_BANDS, NOT_RECORDED
from edrisk.reports.model_groups import levels, shares

COUNTS = ("n_visits", "n_events", "n_caught", "n_labelled", "n_true")


def replayed(groups):
    return [{"name": name} | dict(zip(COUNTS, counts, strict=True)) for name, counts in groups.items()]


def test_the_oldest_keep_their_row_when_the_children_and_unknown_ages_are_few():
    ages = {
        "80 and over": (90, 25, 14, 40, 15),
        "18 to 44": (900, 40, 12, 70, 13),
        "under 18": (80, 3, 1, 9, 1),
        NOT_RECORDED: (2, 0, 0, 0, 0),
    }
    assert [(row.who, row.n_events, row.n_caught, row.n_true) for row in shares({"age": replayed(ages)})] == [
        ("ages under 45, with unrecorded ages", 43, 13, 14),
        ("ages 80 and over", 25, 14, 15),
    ]


def test_no_row_of_events_and_alerts_holds_a_small_count_or_remainder():
    random, n_rows = Random(0), 0
    for _ in range(200):
        groups = {}
        for name in AGE_BANDS:
            events, alerts = (sorted(random.choices(range(random.choice((9, 200, 600))), k=k))[::-1] for k in (3, 2))
            groups[name] = (*events, *alerts)
        rows = shares({"age": replayed(groups), "site": replayed(groups)})
        for row in rows:
            for chain in ((row.n_visits, row.n_events, row.n_caught, 0), (row.n_alerts, row.n_true, 0)):
                shown = [n for n in chain if n is not None]
                assert not is_small(*(a - b for a in shown for b in shown)), row
        n_rows += len(rows)
    assert n_rows > 400


@pytest.mark.parametrize(
    ("n_cases", "mean_risk", "intercept", "verdict"),
    [
        (50, 0.03, [0.5, 0.1, 0.8], "too low"),
        (50, 0.08, [-0.4, -0.6, -0.1], "too high"),
        (50, 0.04, [0.3, -0.1, 0.6], "no clear error"),
        (50, 0.05, [0.05, 0.01, 0.09], "no clear error"),
        (2, 0.03, None, "too high"),
        (8, 0.001, None, "too low"),
        (3, 0.004, None, "too few events to tell"),
    ],
)
def test_a_group_is_called_wrong_only_beyond_chance_however_few_its_events(n_cases, mean_risk, intercept, verdict):
    group = {
        "name": "under 18",
        "n_snapshots": 1_000,
        "n_followed": n_cases,
        "n_cases": n_cases,
        "mean_risk": mean_risk,
    }
    group |= {"n_patients": 1_000, "figures": intercept and {"intercept": intercept}}
    subgroups = {"sex": [], "age": [group], "site": [group], "landmark": []}
    *_, level = levels({"periods": [group], "subgroups": subgroups, "models": [group]})
    assert (level.verdict, level.observed) == (verdict, n_cases / 1_000 if intercept else None)


def test_no_rate_is_given_from_which_a_small_groups_events_would_follow():
    def group(name, n, n_cases):
        counts = {"name": name, "n_snapshots": n, "n_patients": n, "n_followed": n_cases, "n_cases": n_cases}
        return counts | {"mean_risk": 0.06, "figures": {"intercept": [0, -1, 1]} if n_cases > 9 else None}

    everyone = group("main", 500, 30)
    ages = [group("under 18", 50, 3), group("18 to 44", 350, 13), group("80 and over", 100, 14)]
    subgroups = {"sex": [group("F", 100, 5), group("M", 400, 25)], "age": ages, "site": [everyone], "landmark": []}
    found = levels({"periods": [everyone], "subgroups": subgroups, "models": [everyone]})
    assert {level.who: level.observed for level in found if level.observed} == {
        "all patients together": 0.06,
        "ages under 45 together": 0.04,
        "ages 80 and over": 0.14,
    }

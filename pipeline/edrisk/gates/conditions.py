"""Great Expectations' row conditions, as it writes them in JSON."""

import operator
from collections.abc import Sequence
from itertools import product
from typing import Any

from edrisk.gates.facts import Fact

Condition = dict[str, Any]
# A row is picked if it meets every test of any one branch. Great Expectations allows no other nesting.
Branches = list[list[Condition]]

# Great Expectations' own limit.
_MOST_TESTS = 100
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def equals(column: str, value: object) -> Condition:
    """The test that a column has this value."""
    return {"type": "comparison", "column": {"name": column}, "operator": "==", "parameter": value}


def is_text(condition: Condition | str | None) -> bool:
    """Whether the condition is an expression in text, which only Great Expectations can read."""
    return isinstance(condition, str) or (isinstance(condition, dict) and condition.get("type") == "pass_through")


def branches(condition: Condition | None) -> Branches:
    """The condition's branches. Raises ValueError, LookupError or TypeError if it is malformed."""
    if condition is None:
        return [[]]
    if condition["type"] in ("comparison", "column_comparison", "nullity"):
        return [[condition]]
    if condition["type"] not in ("and", "or") or not condition["conditions"]:
        raise ValueError("its type is unknown, or it has no conditions")
    parts = [branches(part) for part in condition["conditions"]]
    return all_of(*parts) if condition["type"] == "and" else [branch for part in parts for branch in part]


def all_of(*parts: Branches) -> Branches:
    """The branches that pick the rows which every part picks."""
    joined: Branches = [[]]
    for part in parts:
        joined = [[*first, *(test for test in second if test not in first)] for first, second in product(joined, part)]
        if sum(map(len, joined)) > _MOST_TESTS:
            raise ValueError(f"it comes to more than {_MOST_TESTS} conditions")
    return joined


def written(parts: Branches) -> Condition | None:
    """The branches as one condition, or None where they pick every row."""

    def group(kind: str, members: list[Condition]) -> Condition:
        return members[0] if len(members) == 1 else {"type": kind, "conditions": members}

    return group("or", [group("and", branch) for branch in parts]) if all(parts) else None


def tests_of(parts: Branches) -> list[Condition]:
    """Every test of every branch."""
    return [test for branch in parts for test in branch]


def columns_of(parts: Branches) -> list[str]:
    """The columns that the branches test."""
    tests = tests_of(parts)
    return [test["column"]["name"] for test in tests] + [
        t["other_column"]["name"] for t in tests if "other_column" in t
    ]


def without(column: str, parts: Branches) -> Branches:
    """The branches, less their tests of this column."""
    return [[test for test in branch if test["column"]["name"] != column] for branch in parts]


def are_comparisons(parts: Branches) -> bool:
    """Whether each test only compares a column with one value, as `pick` requires."""
    return all(test["type"] == "comparison" and test["operator"] in _OPERATORS for test in tests_of(parts))


def pick(facts: Sequence[Fact], parts: Branches) -> list[Fact]:
    """The facts that the branches pick. They hold no nulls, so Python compares them as pandas does.

    Great Expectations takes 3 ms for each condition, and on an ordinary night nearly all of them pick nothing.
    """
    picked: set[int] = set()
    for branch in parts:
        left: Sequence[int] = range(len(facts))
        for test in branch:
            compare, column, value = _OPERATORS[test["operator"]], test["column"]["name"], test["parameter"]
            left = [position for position in left if compare(facts[position][column], value)]
        picked.update(left)
    return [facts[position] for position in sorted(picked)]

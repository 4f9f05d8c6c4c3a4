"""The shape of fuzzy.toml."""

import math
from itertools import pairwise
from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from edrisk.settings.base import Section

Share = Annotated[float, Field(ge=0, le=1)]
Membership = tuple[Share, Share, Share, Share]
Level = Literal["very_high", "high", "moderate", "low"]
Kind = Literal["complaint", "diagnosis", "history", "medication"]

LEVELS: tuple[Level, ...] = get_args(Level)


class Condition(Section):
    """Holds if a term is `present`, a term is stated to be `absent`, or `count` of the `items` are within limits."""

    present: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ("diagnosis", "complaint", "history")
    absent: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    above: float = -math.inf
    at_least: float = -math.inf
    below: float = math.inf
    at_most: float = math.inf
    count: PositiveInt = 1
    sex: Literal["F", "M"] | None = None

    @model_validator(mode="after")
    def _is_of_one_sort(self) -> "Condition":
        if sum(map(bool, (self.present, self.absent, self.items))) != 1:
            raise ValueError("give exactly one of present, absent and items")
        if bool(self.items) != bool(self.model_fields_set & {"above", "at_least", "below", "at_most"}):
            raise ValueError("items and a limit (above, at_least, below or at_most) go together")
        if self.count > max(len(self.items), 1):
            raise ValueError("count is more than the number of items")
        if "kinds" in self.model_fields_set and not self.present:
            raise ValueError("kinds goes with present")
        return self


class State(Section):
    """A finding that gives its `membership` when any one of its conditions holds."""

    name: str
    membership: Membership
    when: tuple[Condition, ...]


class Band(Section):
    """An item's normal range, and the `widths` below and above it over which `inside` fades to `outside`."""

    item: str
    normal: tuple[float, float]
    widths: tuple[PositiveFloat, PositiveFloat]
    inside: Membership
    outside: Membership


class AgePoint(Section):
    """The membership at one age. Ages between two points are interpolated."""

    years: float
    membership: Membership


class Indicator(Section):
    """One risk factor, judged by exactly one of `states` (the first that holds), `band` and `ages`."""

    group: str
    weight: Share
    states: tuple[State, ...] = ()
    band: Band | None = None
    ages: tuple[AgePoint, ...] = ()

    @model_validator(mode="after")
    def _is_of_one_sort(self) -> "Indicator":
        if sum(map(bool, (self.states, self.band, self.ages))) != 1:
            raise ValueError("give exactly one of states, band and ages")
        if any(younger.years >= older.years for younger, older in pairwise(self.ages)):
            raise ValueError("list the ages from youngest to oldest")
        if self.band and self.band.normal[0] > self.band.normal[1]:
            raise ValueError("write the normal range as [lowest, highest]")
        return self


class FuzzyRules(Section):
    """The whole file. The groups' weights add up to 1, and so do those of each group's indicators."""

    unknown: Membership
    least_known: Share
    yes_categories: list[str]
    no_categories: list[str]
    grades: Annotated[dict[Level, Membership], Field(min_length=len(LEVELS))]
    groups: dict[str, Share]
    indicators: dict[str, Indicator]

    @model_validator(mode="after")
    def _weights_add_up(self) -> "FuzzyRules":
        totals = dict.fromkeys(self.groups, 0.0)
        for name, indicator in self.indicators.items():
            if indicator.group not in totals:
                raise ValueError(f"indicators.{name}: {indicator.group!r} is not one of the groups")
            totals[indicator.group] += indicator.weight
        sums = {f"the indicators of {group}": total for group, total in totals.items()}
        for whose, total in {"the groups": sum(self.groups.values()), **sums}.items():
            if not math.isclose(total, 1):
                raise ValueError(f"the weights of {whose} add up to {total:g}; make them add up to 1")
        return self

"""rules/red_flags.toml, as limits in each item's standard unit."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field, PositiveFloat, model_validator

from edrisk.clean.rules import VALUE_FILES, value_rules
from edrisk.core.by_contents import by_contents
from edrisk.core.errors import EdriskError
from edrisk.settings.base import Section, read_toml
from edrisk.values.item_keys import split_key
from edrisk.values.word_lists import Word

RED_FLAGS = "red_flags.toml"
ADULT = "adult"

_Limit = Annotated[float, Field(allow_inf_nan=True, ge=-math.inf)]


class _Limits(Section):
    low: _Limit | None = None
    high: _Limit | None = None


class _Item(_Limits):
    unit: str | None = None
    usual_units: tuple[str, ...] = ()
    words: tuple[Literal["confused", "voice", "pain", "unresponsive"], ...] = ()
    ages: dict[str, _Limits] = Field(default_factory=dict)

    def at(self, band: str) -> tuple[float, float]:
        own = self.ages.get(band, self)
        low, high = (own.low if own.low is not None else self.low), (own.high if own.high is not None else self.high)
        return -math.inf if low is None else low, math.inf if high is None else high


class Complaint(Section):
    """A complaint with one of `words` and none of `unless` is flagged until an item of `ended_by` is recorded."""

    words: list[Word] = Field(min_length=1)
    unless: list[Word] = Field(default_factory=list)
    ended_by: list[str]


class _File(Section):
    ages: dict[str, PositiveFloat] = Field(default_factory=dict)
    complaints: dict[str, Complaint] = Field(default_factory=dict)
    items: dict[str, _Item] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key, item in self.items.items():
            if unknown := item.ages.keys() - self.ages.keys():
                raise ValueError(f"items.{key}.ages.{min(unknown)} is not one of the bands under [ages]")
            if any(low >= high for low, high in map(item.at, (ADULT, *item.ages))):
                raise ValueError(f"items.{key}: low must be below high, at every age")
        for term, complaint in self.complaints.items():
            if unknown := set(complaint.ended_by) - self.items.keys():
                raise ValueError(f"complaints.{term}: {min(unknown)!r} is not one of the items in this file")
        return self


@dataclass(frozen=True)
class RedFlags:
    """The life-threatening limits of each watched item by age band, and the complaints that are flags by themselves."""

    # By band, the age at which it ends.
    ages: dict[str, float]
    # By the name that the flag gives.
    complaints: dict[str, Complaint]
    # A row per `watched` item and `band`: `low`, `high`, `words`, and the item's `title`, `standard` unit and
    # possible range from `lowest` to `highest`.
    limits: pl.DataFrame
    # A row per `watched` item and usual unit: the `factor` and `offset` that give the standard unit.
    units: pl.DataFrame

    @staticmethod
    @by_contents(RED_FLAGS, *VALUE_FILES)
    def load(folder: Path) -> "RedFlags":
        """Read a folder's red_flags.toml. Raises EdriskError if it is faulty or does not fit the items.toml there."""
        path, (_, vocabulary) = folder / RED_FLAGS, value_rules(folder)
        file = read_toml(path, _File)
        wanted = [(key, unit) for key, item in file.items.items() for unit in (item.unit, *item.usual_units)]
        labels = pl.DataFrame(wanted, {"label": pl.String, "unit": pl.String}, orient="row")
        found = vocabulary.resolve(labels.with_columns(specimen=None)).rows_by_key(["label", "unit"], named=True)
        limits, units, keys = [], [], {}
        for key, item in file.items.items():
            own, *usual = (found[key, unit][0] for unit in (item.unit, *item.usual_units))
            _require_convertible(path, key, item, [own, *usual])
            keys[key] = watched = split_key(own["item"]).without_unit
            for band in (*file.ages, ADULT):
                low, high = (limit * own["factor"] + own["offset"] for limit in item.at(band))
                about = (own["name"], own["standard_unit"], own["lowest"], own["highest"])
                limits.append((watched, band, low, high, list(item.words), *about))
            units += [(watched, each["factor"], each["offset"]) for each in usual or [own]]
        if len(set(keys.values())) < len(keys):
            twice = max(keys.values(), key=list(keys.values()).count)
            raise EdriskError(f"{path}: two entries are both the item {twice!r}. Keep one.")
        schema = {"watched": pl.String, "band": pl.String, "low": pl.Float64, "high": pl.Float64}
        schema |= {"words": pl.List(pl.String), "title": pl.String, "standard": pl.String}  # type: ignore[dict-item]
        table = pl.DataFrame(limits, schema | {"lowest": pl.Float64, "highest": pl.Float64}, orient="row")
        return RedFlags(
            dict(sorted(file.ages.items(), key=lambda band: band[1])),
            {
                name: rule.model_copy(update={"ended_by": [keys[key] for key in rule.ended_by]})
                for name, rule in file.complaints.items()
            },
            # As values are rounded, so that one at the limit is at it in every unit.
            table.with_columns(pl.col("low", "high").round_sig_figs(9)),
            pl.DataFrame(units, ["watched", "factor", "offset"], orient="row"),
        )

    @property
    def vital_items(self) -> list[str]:
        """The items that can raise a flag, and so can also reassure."""
        can_flag = pl.col("low").is_finite() | pl.col("high").is_finite() | (pl.col("words").list.len() > 0)
        return self.limits.filter(can_flag, band=ADULT)["watched"].to_list()

    def band(self, age: pl.Expr) -> pl.Expr:
        """The name of the age band for an age in years. An unknown age counts as adult."""
        return pl.coalesce(*(pl.when(age < end).then(pl.lit(name)) for name, end in self.ages.items()), pl.lit(ADULT))


def _require_convertible(path: Path, key: str, item: _Item, found: list[dict]) -> None:
    if not found[0]["is_known"]:
        raise EdriskError(f"{path}: items.{key} is not an item of items.toml. Correct it, or add the item there.")
    stem = split_key(found[0]["item"]).without_unit
    has_limits = any(math.isfinite(limit) for band in (ADULT, *item.ages) for limit in item.at(band))
    if has_limits and item.unit is None and (found[0]["standard_unit"] or found[0]["item"] != stem):
        raise EdriskError(f"{path}: items.{key} needs a unit for its limits.")
    for unit, each in zip((item.unit, *item.usual_units), found, strict=True):
        if unit and each["item"] != stem:
            raise EdriskError(f"{path}: items.{key}: {unit} does not convert to the item's unit in items.toml.")

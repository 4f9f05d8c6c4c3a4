"""Reads priors.toml into a `Prior`."""

from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from edrisk.clean.rules import VALUE_FILES, value_rules
from edrisk.core.by_contents import by_contents
from edrisk.core.errors import EdriskError
from edrisk.features.prior import Prior
from edrisk.settings.base import Section, read_toml

PRIORS = "priors.toml"
_KINDS = {"acute": ("complaint", "diagnosis"), "chronic": ("complaint", "diagnosis", "history")}


class _Curve(Section):
    normal: tuple[float, float] = (0, 0)
    below: list[tuple[float, NonNegativeFloat]] = Field(default_factory=list)
    above: list[tuple[float, NonNegativeFloat]] = Field(default_factory=list)

    def side(self, name: str, factor: float = 1) -> tuple[list[float], list[float]]:
        """Distances from normal, in the unit that `factor` gives, and the log-odds at each."""
        edge, sign = (self.normal[0], -1) if name == "below" else (self.normal[1], 1)
        points = [(edge, 0.0), *getattr(self, name)]
        return [sign * (value - edge) * factor for value, _ in points], [height for _, height in points]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.normal[0] > self.normal[1]:
            raise ValueError("normal must give its lower end first")
        for name in ("below", "above"):
            distances, heights = self.side(name)
            if any(near >= far for near, far in pairwise(distances)):
                raise ValueError(f"the values of {name} must go away from normal")
            if heights != sorted(heights):
                raise ValueError(f"the log-odds of {name} must never fall")
        return self


class _Item(_Curve):
    system: str
    unit: str | None = None
    ages: dict[str, tuple[float, float]] = Field(default_factory=dict)
    words: dict[str, NonNegativeFloat] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.words) == ("normal" in self.model_fields_set) or (self.words and (self.below or self.above)):
            raise ValueError("give either words, or normal with below and above")
        if any(low > high for low, high in self.ages.values()):
            raise ValueError("each range of ages must give its lower end first")
        return self


class _Terms(Section):
    log_odds: NonNegativeFloat
    terms: list[str]


class _File(Section):
    ages: dict[str, PositiveFloat] = Field(default_factory=dict)
    age: _Curve = _Curve()
    triage: _Curve = _Curve()
    items: dict[str, _Item] = Field(default_factory=dict)
    acute: list[_Terms] = Field(default_factory=list)
    chronic: list[_Terms] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_its_own_bands(self) -> Self:
        for key, item in self.items.items():
            if unknown := item.ages.keys() - self.ages.keys():
                raise ValueError(f"items.{key}.ages.{min(unknown)} is not one of the bands under [ages]")
        return self


@by_contents(PRIORS, *VALUE_FILES)
def load_prior(folder: Path) -> Prior:
    """Read a folder's priors.toml. Raises EdriskError if it is faulty or does not fit the items.toml there."""
    path, (_, vocabulary) = folder / PRIORS, value_rules(folder)
    file = read_toml(path, _File)
    bands = sorted(file.ages, key=file.ages.__getitem__)
    curves = {
        subject: _stored(curve, subject, [curve.normal] * (len(bands) + 1))
        for subject, curve in {"age": file.age, "triage_level": file.triage}.items()
    }
    wanted = [(key, item.unit) for key, item in file.items.items()]
    labels = pl.DataFrame(wanted, {"label": pl.String, "unit": pl.String}, orient="row").with_columns(specimen=None)
    found = vocabulary.resolve(labels).rows_by_key("label", named=True, unique=True)
    for key, item in file.items.items():
        own = found[key]
        if not own["is_known"]:
            raise EdriskError(f"{path}: items.{key} is not an item of items.toml. Correct it, or add the item there.")
        if own["item"] not in vocabulary.entries or (own["standard_unit"] and not item.unit):
            raise EdriskError(f"{path}: items.{key} needs a unit that converts to the item's unit in items.toml.")
        if (subject := f"item:{own['item']}") in curves:
            raise EdriskError(f"{path}: two entries are both the item {own['item']!r}. Keep one.")
        normals = [*(item.ages.get(band, item.normal) for band in bands), item.normal]
        curves[subject] = _stored(item, item.system, normals, own["factor"], own["offset"])
        if item.words:
            # Words have no scale but their log-odds, which then serve as their distance from normal.
            curves[subject] |= {"words": item.words, "above": [[0, max(item.words.values())]] * 2}
    for twin, key in vocabulary.venous_twins.items():
        if f"item:{key}" in curves:
            curves[f"item:{twin}"] = curves[f"item:{key}"]
    terms = {
        f"term:{kind}:{term}": [system, tier.log_odds]
        for system, kinds in _KINDS.items()
        for tier in getattr(file, system)
        for term in tier.terms
        for kind in kinds
    }
    return Prior([file.ages[band] for band in bands], curves, terms)


def _stored(
    curve: _Curve, system: str, normals: list[tuple[float, float]], factor: float = 1, offset: float = 0
) -> dict[str, Any]:
    return {
        "system": system,
        "normal": [[end * factor + offset for end in normal] for normal in normals],
        **{name: curve.side(name, factor) for name in ("below", "above")},
    }

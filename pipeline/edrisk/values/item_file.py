"""The shape of items.toml."""

from typing import Annotated

from pydantic import Field, PositiveFloat, model_validator

from edrisk.settings.base import Section
from edrisk.values.word_lists import Word


class Conversion(Section):
    """A number times `factor`, plus `offset`, is in the item's standard unit."""

    factor: PositiveFloat
    offset: float = 0.0


class Variant(Section):
    """Names under which the same quantity is reported on another basis, as urea is by its nitrogen."""

    names: list[Word]
    convert: dict[str, PositiveFloat | Conversion] = Field(default_factory=dict)


class Entry(Variant):
    """One item: its names, its standard `unit`, its `possible` range, and the units to assume where none is given."""

    name: Word
    unit: Word | None = None
    possible: tuple[float, float] | None = None
    without_unit: Annotated[list[Word], Field(max_length=2)] = Field(default_factory=list)
    possible_without_unit: tuple[float, float] | None = None
    is_numeric: bool = True
    is_arterial: bool = False
    variants: list[Variant] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_consistent(self) -> "Entry":
        if any(limits and limits[0] >= limits[1] for limits in (self.possible, self.possible_without_unit)):
            raise ValueError("write a possible range as [lowest, highest]")
        if self.unit is None and (self.convert or self.without_unit or any(v.convert for v in self.variants)):
            raise ValueError("convert and without_unit need a unit")
        return self


class Pair(Section):
    """One label for two items, as in a blood pressure of 120/80."""

    items: tuple[str, str]
    names: list[Word]


class ItemsFile(Section):
    """The whole file, with the items by key."""

    ignored_words: list[Word]
    no_specimen: list[Word]
    specimens: dict[Word, list[Word]]
    pairs: list[Pair] = Field(default_factory=list)
    items: dict[Word, Entry]

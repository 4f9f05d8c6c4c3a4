"""The shape of items.toml."""

from typing import Annotated, NamedTuple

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


class UrineStrip(Section):
    """A strip reads in steps of `step`. Of its readings, only the `doubtful` range is also common in blood."""

    step: PositiveFloat
    doubtful: tuple[float, float]


class Entry(Variant):
    """One item: its names, its standard `unit` and its ranges. The head of items.toml explains each field."""

    name: Word
    short_names: list[Word] = Field(default_factory=list)
    names_in: dict[Word, list[Word]] = Field(default_factory=dict)
    qualifiers: list[Word] = Field(default_factory=list)
    share_of: Word | None = None
    specimen: Word | None = None
    unit: Word | None = None
    usual_units: list[Word] = Field(default_factory=list)
    possible: tuple[float, float] | None = None
    typical: tuple[float, float] | None = None
    without_unit: Annotated[list[Word], Field(max_length=2)] = Field(default_factory=list)
    possible_without_unit: tuple[float, float] | None = None
    is_numeric: bool = True
    has_words: bool = False
    is_arterial: bool = False
    is_like_venous: bool = False
    in_a_gas: Word | None = None
    urine_strip: UrineStrip | None = None
    variants: list[Variant] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_consistent(self) -> "Entry":
        if any(limits and limits[0] >= limits[1] for limits in (self.possible, self.possible_without_unit)):
            raise ValueError("write a possible range as [lowest, highest]")
        if self.typical and self.typical[0] >= self.typical[1]:
            raise ValueError("write a typical range as [lowest, highest]")
        if self.unit is None and (self.convert or self.without_unit or any(v.convert for v in self.variants)):
            raise ValueError("convert and without_unit need a unit")
        return self


class Pair(Section):
    """One label for two items, as in a blood pressure of 120/80."""

    items: tuple[str, str]
    names: list[Word]


class Parts(Section):
    """The words by which a label that is not itself a name is taken apart. items.toml explains each list."""

    fillers: list[Word] = Field(default_factory=list)
    qualitative_words: list[Word] = Field(default_factory=list)
    method_endings: list[Word] = Field(default_factory=list)
    prefixes: dict[Word, Word] = Field(default_factory=dict)
    abbreviations: dict[Word, Word] = Field(default_factory=dict)
    qualifiers: dict[Word, list[Word]] = Field(default_factory=dict)
    spellings: dict[Word, list[Word]] = Field(default_factory=dict)


class ItemsFile(Section):
    """The whole file, with the items by key."""

    ignored_words: list[Word]
    no_specimen: list[Word]
    specimens: dict[Word, list[Word]]
    parts: Parts | None = None
    pairs: list[Pair] = Field(default_factory=list)
    items: dict[Word, Entry]

    @model_validator(mode="after")
    def _names_what_is_listed(self) -> "ItemsFile":
        for key, entry in self.items.items():
            if unknown := {*entry.names_in, *filter(None, [entry.specimen])} - self.specimens.keys():
                raise ValueError(f"items.{key}: {min(unknown)!r} is not one of the specimens")
            if entry.in_a_gas and entry.in_a_gas not in self.items:
                raise ValueError(f"items.{key}.in_a_gas: {entry.in_a_gas!r} is not one of the items")
            if self.parts and (unknown := set(entry.qualifiers) - self.parts.qualifiers.keys()):
                raise ValueError(f"items.{key}.qualifiers: {min(unknown)!r} is not one of parts.qualifiers")
        return self


class Meaning(NamedTuple):
    """What a name stands for: an item, the `variant` whose conversions apply, and the other half of a pair."""

    key: str
    entry: Entry
    variant: Variant
    second_item: str | None = None

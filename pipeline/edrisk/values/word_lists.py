"""The shape of the sections of values.toml that list words."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from edrisk.settings.base import Section

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Words = Annotated[list[Word], Field(min_length=1)]


class NoResultKind(Section):
    """What shows one cause of a missing result: `words` that are the whole text, and `phrases` anywhere in it."""

    words: list[Word]
    phrases: Words


class Finding(Section):
    """Words that stand for a value too bad to measure. Without `items`, they do so under every listed numeric item."""

    category: Literal["unmeasurable", "too low", "too high"]
    items: list[Word] | None = None
    phrases: Words


class Remarks(Section):
    """The words around a number that say whether it is the item's value. values.toml explains each list."""

    lead_ins: list[Word]
    links: list[Word]
    doubts: list[Word]
    other_times: list[Word]
    before_other_numbers: list[Word]
    after_other_numbers: list[Word]
    own_words: dict[Word, list[Word]]
    unit_words: list[Word]
    per_litre: list[Word]
    not_units: list[Word]
    faults: list[Word]
    obstacles: list[Word]
    scales: list[Word]
    saturations: list[Word]
    categories: dict[Word, list[Word]]

"""Units: which spellings mean the same, and which convert into each other whatever is measured."""

import math
import unicodedata
from functools import cached_property

from pydantic import Field, PositiveFloat, model_validator

from edrisk.settings.base import Section

_FOLD = str.maketrans({"μ": "u", "×": "x", "^": None, "*": None, " ": None})


def fold_unit(unit: str) -> str:
    """The key by which units are compared: in lower case, without spaces, ^ or *, and with u for micro."""
    return (
        unicodedata.normalize("NFKC", unit).strip().lower().translate(_FOLD).replace("mcg", "ug").replace("mcl", "ul")
    )


class Units(Section):
    """The table [units] of values.toml. No spelling may mean two units, and no unit may be of two kinds."""

    blank: list[str]
    sizes: dict[str, dict[str, PositiveFloat]]
    spellings: dict[str, list[str]]
    pieces: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_meaning_each(self) -> "Units":
        _ = self._spelled, self._sized
        return self

    @cached_property
    def _spelled(self) -> dict[str, str | None]:
        meanings: list[tuple[str, str | None]] = [(text, None) for text in ["", *self.blank]]
        meanings += [(unit, unit) for kind in self.sizes.values() for unit in kind]
        meanings += [(text, unit) for unit, others in self.spellings.items() for text in [unit, *others]]
        spelled: dict[str, str | None] = {}
        for text, unit in meanings:
            if spelled.setdefault(fold_unit(text), unit) != unit:
                raise ValueError(f"{text!r} has two meanings; keep one")
        return spelled

    @cached_property
    def _sized(self) -> dict[str, tuple[str, float]]:
        sized: dict[str, tuple[str, float]] = {}
        for kind, sizes in self.sizes.items():
            for unit, size in sizes.items():
                if sized.setdefault(unit, (kind, size))[0] != kind:
                    raise ValueError(f"{unit!r} has a size under two kinds; keep one")
        return sized

    @cached_property
    def _pieces(self) -> list[tuple[str, str]]:
        return [(fold_unit(piece), fold_unit(plain)) for piece, plain in self.pieces.items()]

    def _fold(self, text: str) -> str:
        """The text's key or, where replacing its `pieces` makes it a listed unit, that unit's."""
        plain = folded = fold_unit(text)
        if folded in self._spelled:
            return folded
        for piece, replacement in self._pieces:
            plain = plain.replace(piece, replacement)
        return plain if self._spelled.get(plain) else folded

    def is_listed(self, text: str) -> bool:
        """Whether the text spells a unit that the file lists. A word for "no unit" does not."""
        return self._spelled.get(self._fold(text)) is not None

    def spell(self, text: str | None) -> str | None:
        """The one spelling of a unit, or None where the text says that there is no unit."""
        folded = self._fold(text or "")
        return self._spelled.get(folded, folded)

    def first_equal(self, unit: str) -> str:
        """The first listed unit of the same size: µg/L for ng/mL."""
        if unit not in self._sized:
            return unit
        kind, size = self._sized[unit]
        return next(other for other, its_size in self.sizes[kind].items() if math.isclose(size, its_size))

    def ratio(self, unit: str, target: str) -> float | None:
        """How many of `target` make one `unit`, if they are of one kind."""
        kind, size = self._sized.get(unit, (f"[{unit}]", 1.0))
        target_kind, target_size = self._sized.get(target, (f"[{target}]", 1.0))
        return size / target_size if kind == target_kind else None

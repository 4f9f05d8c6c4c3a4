"""Takes apart an item's key, which `vocabulary` writes as "stem (specimen) [unit]". Only the stem is always there."""

import re
from typing import NamedTuple

import polars as pl

NO_UNIT = "no unit"
_KEY = r"(?s)^(?P<stem>.*?)(?: \((?P<specimen>[^()]*)\))?(?: \[(?P<unit>.*)\])?$"


class ItemKey(NamedTuple):
    """The parts of a key. A listed item's has a `unit` only where that is missing or does not convert."""

    stem: str
    specimen: str | None
    unit: str | None

    @property
    def without_unit(self) -> str:
        """The key that the item would have in its own unit."""
        return self.stem + self.specimen_suffix

    @property
    def specimen_suffix(self) -> str:
        """The specimen as it follows a stem or a name."""
        return "" if self.specimen is None else f" ({self.specimen})"


def split_key(key: str) -> ItemKey:
    """The parts of any text."""
    parts = re.fullmatch(_KEY, key)
    assert parts
    return ItemKey(**parts.groupdict())


def key_part(key: pl.Expr, part: str) -> pl.Expr:
    """One field of `ItemKey`, for a column of keys."""
    return key.str.extract(_KEY, ItemKey._fields.index(part) + 1)


def without_unit(key: pl.Expr) -> pl.Expr:
    """`ItemKey.without_unit`, for a column of keys."""
    return key_part(key, "stem") + (" (" + key_part(key, "specimen") + ")").fill_null("")

"""What an item is called, also one that a model's site never measured."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edrisk.schemas.profile import ItemName
from edrisk.settings.base import read_toml
from edrisk.values.item_file import Entry, ItemsFile

_KEY = re.compile(r"(?P<stem>.*?)(?P<specimen> \([^()]*\))?(?: \[(?P<unit>.*)\])?", re.DOTALL)


@dataclass(frozen=True)
class ItemNames:
    """Looks an item's key up among a card's `items`, and then in the vocabulary of the model's folder of `rules`."""

    items: Mapping[str, ItemName]
    rules: Path

    def __getitem__(self, key: str) -> ItemName:
        if key in self.items:
            return self.items[key]
        parts = _KEY.fullmatch(key)
        assert parts
        entry = self._entries.get(parts["stem"])
        name = entry.name if entry else parts["stem"][:1].upper() + parts["stem"][1:]
        unit = parts["unit"] or (entry.unit if entry else None)
        return ItemName(name=name + (parts["specimen"] or ""), unit=None if unit == "no unit" else unit)

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return read_toml(self.rules / "items.toml", ItemsFile).items

"""What an item is called, also one that a model's site never measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edrisk.clean.rules import value_rules
from edrisk.schemas.profile import ItemName
from edrisk.values.item_file import Entry
from edrisk.values.item_keys import NO_UNIT, split_key


@dataclass(frozen=True)
class ItemNames:
    """Looks an item's key up among a card's `items`, and then in the vocabulary of the model's folder of `rules`."""

    items: Mapping[str, ItemName]
    rules: Path

    def __getitem__(self, key: str) -> ItemName:
        if key in self.items:
            return self.items[key]
        parts = split_key(key)
        entry = self._entries.get(parts.stem)
        name = entry.name if entry else parts.stem[:1].upper() + parts.stem[1:]
        unit = parts.unit or (entry.unit if entry else None)
        return ItemName(name=name + parts.specimen_suffix, unit=None if unit == NO_UNIT else unit)

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return value_rules(self.rules)[1].entries

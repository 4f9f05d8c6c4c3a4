"""The editable rules by which raw rows are read. A model keeps its own copy and is always fed through that."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edrisk.text.events import EventRules
from edrisk.text.terms import TermRules
from edrisk.values.items import Vocabulary
from edrisk.values.results import ValueRules


@dataclass(frozen=True)
class Rules:
    events: EventRules
    terms: TermRules
    values: ValueRules
    items: Vocabulary

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(EventRules.load(folder), TermRules.load(folder), ValueRules.load(folder), Vocabulary.load(folder))

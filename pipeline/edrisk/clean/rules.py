"""The editable rules by which raw rows are read. A model keeps its own copy and is always fed through that."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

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

    @staticmethod
    def load(folder: Path) -> "Rules":
        """Compiling takes a second, so every site and night with the same files shares the result."""
        return _compile(_Files(folder, frozenset((path.name, path.read_bytes()) for path in folder.glob("*.*"))))


@dataclass(frozen=True)
class _Files:
    folder: Path = field(compare=False)
    contents: frozenset[tuple[str, bytes]]


@lru_cache(maxsize=4)
def _compile(files: _Files) -> Rules:
    folder, events = files.folder, EventRules.load(files.folder)
    return Rules(events, TermRules(folder, events), ValueRules.load(folder), Vocabulary.load(folder))

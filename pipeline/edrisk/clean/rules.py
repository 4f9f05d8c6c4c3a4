"""The editable rules by which raw rows are read. A model keeps its own copy and is always fed through that."""

from dataclasses import dataclass, replace
from pathlib import Path

from edrisk.core.by_contents import by_contents
from edrisk.text.events import EventRules
from edrisk.text.terms import TermRules
from edrisk.values.results import ValueRules
from edrisk.values.vocabulary import Vocabulary

VALUE_FILES = ("values.toml", "items.toml")


@dataclass(frozen=True)
class Rules:
    """The compiled rule files of one folder: events.toml, terms.toml with synonyms.csv, values.toml and items.toml."""

    events: EventRules
    terms: TermRules
    values: ValueRules
    items: Vocabulary

    @staticmethod
    def load(folder: Path) -> "Rules":
        """Compile a folder's rules. Raises EdriskError if a file is missing or faulty.

        Compiling takes a second, so every site and night whose files have the same contents shares the result.
        """
        return Rules(*_text_rules(folder), *value_rules(folder))

    def with_values_of(self, folder: Path) -> "Rules":
        """These rules, with the values.toml and items.toml of another folder."""
        values, items = value_rules(folder)
        return replace(self, values=values, items=items)


@by_contents("events.toml", "terms.toml", "synonyms.csv")
def _text_rules(folder: Path) -> tuple[EventRules, TermRules]:
    events = EventRules.load(folder)
    return events, TermRules(folder, events)


@by_contents(*VALUE_FILES)
def value_rules(folder: Path) -> tuple[ValueRules, Vocabulary]:
    """A folder's values.toml and items.toml, compiled. Folders with the same contents share the cached objects."""
    return ValueRules.load(folder), Vocabulary.load(folder)

"""The editable rules by which raw rows are read. A model keeps its own copy and is always fed through that."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from edrisk.text.events import EventRules
from edrisk.text.terms import TermRules
from edrisk.values.results import ValueRules
from edrisk.values.vocabulary import Vocabulary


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
        return Rules(*_for_text(_Files.of(folder, "events.toml", "terms.toml", "synonyms.csv")), *value_rules(folder))

    def with_values_of(self, folder: Path) -> "Rules":
        """These rules, with the values.toml and items.toml of another folder."""
        values, items = value_rules(folder)
        return replace(self, values=values, items=items)


@dataclass(frozen=True)
class _Files:
    folder: Path = field(compare=False)
    contents: tuple[bytes | None, ...]

    @classmethod
    def of(cls, folder: Path, *names: str) -> "_Files":
        return cls(folder, tuple((folder / name).read_bytes() if (folder / name).exists() else None for name in names))


@lru_cache(maxsize=4)
def _for_text(files: _Files) -> tuple[EventRules, TermRules]:
    events = EventRules.load(files.folder)
    return events, TermRules(files.folder, events)


def value_rules(folder: Path) -> tuple[ValueRules, Vocabulary]:
    """A folder's values.toml and items.toml, compiled. Folders with the same contents share the cached objects."""
    return _compile_values(_Files.of(folder, "values.toml", "items.toml"))


@lru_cache(maxsize=4)
def _compile_values(files: _Files) -> tuple[ValueRules, Vocabulary]:
    return ValueRules.load(files.folder), Vocabulary.load(files.folder)

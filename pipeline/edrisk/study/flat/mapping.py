"""Maps a file's columns onto the items and terms that the fuzzy indicators read."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import BeforeValidator, Field
from typing_extensions import override

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count
from edrisk.features.fuzzy import FuzzyEvaluator, FuzzyResult
from edrisk.features.fuzzy_rules import FuzzyRules, Kind
from edrisk.settings.base import Section, read_toml
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.table import find_column
from edrisk.values.vocabulary import Vocabulary

# As --positive takes them: 1, "yes" or ">=720".
Values = tuple[Annotated[str, BeforeValidator(str)], ...]
# A heart rate may be given as the time between beats.
_PER_MINUTE = {"ms": 60_000, "s": 60}
_MOST_IMPOSSIBLE = 0.2


class Column(Section):
    """A column of the file, by name or position."""

    column: str


class Sex(Column):
    """The column of the sex, and the values that mean each."""

    female: Values = Field(min_length=1)
    male: Values = Field(min_length=1)


class Item(Column):
    """A measurement's column, and the unit that it is written in."""

    unit: str


class Term(Column):
    """A condition's column, and the values that state and deny it."""

    yes: Values = ("1", "yes", "positive")
    no: Values = ("0", "no", "negative")
    kind: Kind = "history"


class Mapping(Section):
    """The file of --fuzzy. The keys of `items` and `terms` are names that fuzzy.toml uses."""

    age: Column | None = None
    sex: Sex | None = None
    items: dict[str, Item] = Field(default_factory=dict)
    terms: dict[str, Term] = Field(default_factory=dict)


@dataclass(frozen=True)
class MappedEvaluator(FuzzyEvaluator):
    """Reads the mapped values alone, by each row's `visit_id`.

    They are not in the snapshots, so no other model gains a feature from the mapping, and a column that happens to be
    called "creatinine" is never read in the wrong unit.
    """

    values: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"visit_id": pl.String, "item": pl.String, "number": pl.Float64})
    )
    terms: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema=dict.fromkeys(("visit_id", "kind", "term"), pl.String))
    )

    @override
    def evaluate(self, rows: pl.DataFrame, values: pl.DataFrame, terms: pl.DataFrame) -> FuzzyResult:
        places = rows.select("snapshot", "visit_id")
        own = self.values.join(places, on="visit_id").with_columns(category=pl.lit(None, pl.String))
        return super().evaluate(rows, own, self.terms.join(places, on="visit_id"))


def read_mapping(path: Path, rules: FuzzyRules) -> Mapping:
    """The file's mapping. Raises EdriskError if it is invalid, empty, or has a name that no indicator reads."""
    mapping, indicators = read_toml(path, Mapping), rules.indicators.values()
    conditions = [condition for each in indicators for state in each.states for condition in state.when]
    known = {
        "items": {item for each in conditions for item in each.items} | {i.band.item for i in indicators if i.band},
        "terms": {term for each in conditions for term in (*each.present, *each.absent)},
    }
    for table, names in known.items():
        if unknown := sorted(set(getattr(mapping, table)) - names):
            raise EdriskError(
                f"{path}: no fuzzy indicator reads {table}.{unknown[0]!r}. The {table} are: {', '.join(sorted(names))}."
            )
    if not mapping.items and not mapping.terms:
        raise EdriskError(f"{path} maps nothing. Give it [items.NAME] or [terms.NAME] tables.")
    return mapping


def mapped_evaluator(
    path: Path, mapping: Mapping, rules: FuzzyRules, cells: Cells, barred: Collection[str], start: int = 0
) -> tuple[MappedEvaluator, list[str]]:
    """An evaluator that holds the mapped columns in standard units, and notes on impossible values.

    Raises EdriskError if a column does not fit its entry, or is among the `barred`, which no model may see.
    Visits are numbered from `start`.
    """
    vocabulary, empty = Vocabulary.load(resources.RULES), MappedEvaluator(rules)
    visits = pl.int_range(start, start + len(cells.table), eager=True).cast(pl.String)

    def read(entry: Column, where: str) -> pl.DataFrame:
        name = find_column(cells.table.columns, entry.column, where)
        if name in barred:
            raise EdriskError(f"{where}: the column {name!r} is left out of the study. Unmap it, or let it in.")
        return cells.read([name])[name]

    values, terms, notes = [empty.values], [empty.terms], []
    for key, item in mapping.items.items():
        where = f"{path.name}, items.{key}"
        written = read(item, where)["number"]
        numbers = _in_standard_unit(vocabulary, key, written, item.unit, where)
        if lost := written.count() - numbers.count():
            notes.append(f"The fuzzy indicators take {count(lost)} impossible values of {key} as unknown.")
        values.append(pl.DataFrame({"visit_id": visits, "item": key, "number": numbers}).drop_nulls())
    for key, term in mapping.terms.items():
        where = f"{path.name}, terms.{key}"
        column = read(term, where)
        is_yes, is_no = cells.among(column, term.yes), cells.among(column, term.no)
        if (is_yes & is_no).any() or not (is_yes | is_no).any():
            raise EdriskError(f"{where}: yes and no must fit different rows, and at least one. Check their values.")
        for kind, is_so in ((term.kind, is_yes), ("denied", is_no)):
            terms.append(pl.DataFrame({"visit_id": visits, "kind": kind, "term": key}).filter(is_so))
    return MappedEvaluator(rules, values=pl.concat(values), terms=pl.concat(terms)), notes


def _in_standard_unit(vocabulary: Vocabulary, key: str, written: pl.Series, unit: str, where: str) -> pl.Series:
    numbers = written
    if key == "heart rate" and unit in _PER_MINUTE:
        numbers, unit = _PER_MINUTE[unit] / written, "/min"
    item = vocabulary.resolve(pl.DataFrame({"label": [key], "specimen": [None], "unit": [unit]})).row(0, named=True)
    if item["item"] != key:
        raise EdriskError(f"{where}: the unit {unit!r} does not convert to {vocabulary.entries[key].unit}.")
    numbers = numbers * item["factor"] + item["offset"]
    possible = numbers.set(~numbers.is_between(item["lowest"], item["highest"]).fill_null(True), None)
    if possible.count() <= (1 - _MOST_IMPOSSIBLE) * written.count():
        raise EdriskError(
            f"{where}: many values are impossible in this unit. Check it, or name placeholders (--missing)."
        )
    return possible

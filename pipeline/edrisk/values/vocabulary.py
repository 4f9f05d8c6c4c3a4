"""Which item a label, specimen and unit stand for, and how its numbers become the standard unit."""

import math
import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.settings.base import read_toml
from edrisk.values.item_file import Conversion, Entry, ItemsFile, Variant
from edrisk.values.item_keys import NO_UNIT
from edrisk.values.labels import cores, fold_name, plain_name, words_of
from edrisk.values.results import ValueRules
from edrisk.values.units import Units

BLOOD = frozenset({"blood", "arterial", "venous"})

_SAME = Conversion(factor=1)
_LAST_PART = re.compile(r"(.+?) ?(?:\(([^()]+)\)|\[([^\[\]]+)\]|(%))")
_LONGEST_LABEL = 300
_LONGEST_NAME_WORDS = 8


class Resolved(NamedTuple):
    """The item that a label, specimen and unit stand for, and how to convert its numbers.

    `item` is the `key` in items.toml, plus a specimen or unit where that sets it apart. An unlisted label has no `key`.
    A number times `factor`, plus `offset`, is in `standard_unit`; `other_factor` and `other_offset` are a second
    reading of a number without a unit. `lowest` and `highest` bound what is possible. `second_item` is the other half
    of a pair.
    """

    item: str
    name: str
    standard_unit: str | None
    factor: float = 1.0
    offset: float = 0.0
    other_factor: float | None = None
    other_offset: float | None = None
    lowest: float | None = None
    highest: float | None = None
    is_numeric: bool = False
    is_known: bool = False
    second_item: str | None = None
    key: str | None = None


_SCHEMA = pl.Schema(
    dict.fromkeys(Resolved._fields, pl.Float64)
    | dict.fromkeys(["item", "name", "standard_unit", "second_item", "key"], pl.String)
    | dict.fromkeys(["is_numeric", "is_known"], pl.Boolean)
)


class _Meaning(NamedTuple):
    key: str
    entry: Entry
    variant: Variant
    second_item: str | None = None


class Vocabulary:
    """items.toml, indexed by name. Making one raises ValueError if its names or units contradict each other."""

    def __init__(self, file: ItemsFile, units: Units) -> None:
        self.entries, self.specimens = file.items, list(file.specimens)
        self._units = units
        # A backfill meets the same labels every night.
        self._resolved = lru_cache(maxsize=10_000)(self._resolve)
        self.conversion = lru_cache(maxsize=10_000)(self._conversion)
        self._no_specimen = {"", *map(fold_name, file.no_specimen)}
        self._affixes: dict[str, str | None] = dict.fromkeys(map(fold_name, file.ignored_words))
        for specimen, words in file.specimens.items():
            for word in [specimen, *words]:
                if self._affixes.setdefault(fold_name(word), specimen) != specimen:
                    raise ValueError(f"specimens.{specimen}: {word!r} already has another meaning; keep one")
        self._meanings: dict[str, list[_Meaning]] = defaultdict(list)
        for key, entry in file.items.items():
            self._check_units_assumed(_Meaning(key, entry, entry))
            self._add([key, entry.name, *entry.names], _Meaning(key, entry, entry))
            for variant in entry.variants:
                self._add(variant.names, _Meaning(key, entry, variant))
        for pair in file.pairs:
            if missing := set(pair.items) - set(file.items):
                raise ValueError(f"pairs: {min(missing)!r} is not one of the items")
            first, second = pair.items
            self._add(pair.names, _Meaning(first, file.items[first], file.items[first], second))

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Read a folder's items.toml, with the units of its values.toml. Raises EdriskError if either is faulty."""
        path = folder / "items.toml"
        try:
            return cls(read_toml(path, ItemsFile), ValueRules.load(folder).units)
        except ValueError as error:
            raise EdriskError(f"{path}: {error}") from None

    def resolve(self, labels: pl.DataFrame) -> pl.DataFrame:
        """`labels` (label, specimen, unit and any other columns) with the columns of `Resolved` added."""
        rows = labels.select(pl.col("label").cast(pl.String).fill_null(""), "specimen", "unit").iter_rows()
        return labels.with_columns(pl.DataFrame([self._resolved(*row) for row in rows], schema=_SCHEMA, orient="row"))

    def named_last(self, text: str) -> frozenset[str]:
        """The keys of the items with whose name the text ends."""
        words = words_of(text)[-_LONGEST_NAME_WORDS:]
        names = (self._meanings.get("".join(words[start:])) for start in range(len(words)))
        return frozenset(meaning.key for meaning in next(filter(None, names), []))

    def unit_in_label(self, label: str) -> str | None:
        """The listed unit with which a label ends, as in "Weight (kg)", or None."""
        meanings, _, unit = self._look_up(label, frozenset(), None)
        # The letter in "Vitamin (C)" is no unit.
        return unit if meanings or not re.search(r"[(\[]\w[)\]]\s*$", label) else None

    def is_same_size(self, label: str, unit: str, other: str) -> bool:
        """Whether a number means the same in both units under this label, as potassium does in mEq/L and mmol/L."""
        ratio = self._units.ratio(self._units.spell(unit) or "", self._units.spell(other) or "")
        meanings = self._look_up(label, frozenset(), None)[0]
        conversions = [(self._convert(meaning, unit), self._convert(meaning, other)) for meaning in meanings]
        return math.isclose(ratio or 0, 1) or any(
            one and two and math.isclose(one.factor, two.factor) and one.offset == two.offset
            for one, two in conversions
        )

    def _conversion(self, key: str, unit: str) -> Conversion | None:
        entry = self.entries[key]
        return self._convert(_Meaning(key, entry, entry), unit)

    def _add(self, names: list[str], meaning: _Meaning) -> None:
        for folded, name in {fold_name(name): name for name in names}.items():
            if not folded:
                raise ValueError(f"items.{meaning.key}: the name {name!r} has no letter or digit")
            self._meanings[folded].append(meaning)
            for one, other in combinations(self._meanings[folded], 2):
                units = [other.entry.unit, *other.variant.convert]
                if None in (one.entry.unit, other.entry.unit) or any(self._convert(one, unit) for unit in units):
                    raise ValueError(
                        f"items.{other.key}: {name!r} is also a name of {one.key!r}, and their units do not tell them"
                        " apart; keep one"
                    )

    def _check_units_assumed(self, meaning: _Meaning) -> None:
        where, entry = f"items.{meaning.key}", meaning.entry
        for unit in entry.convert:
            if self._units.ratio(self._units.spell(unit) or "", self._units.spell(entry.unit) or "") is not None:
                raise ValueError(f"{where}.convert: {unit} already converts to {entry.unit}; remove it")
        ranges = []
        for unit in entry.without_unit:
            if not (conversion := self._convert(meaning, unit)):
                raise ValueError(f"{where}.without_unit: {unit} does not convert to {entry.unit}; add it to convert")
            ranges.append([(limit - conversion.offset) / conversion.factor for limit in entry.possible or ()])
        if len(ranges) == 2 and not (entry.possible and min(ranges)[1] < max(ranges)[0]):
            raise ValueError(f"{where}.without_unit: two units need a possible range that no number fits in both")

    def _convert(self, meaning: _Meaning, written: str | None) -> Conversion | None:
        unit = self._units.spell(written)
        if unit is None:
            return None
        for target, step in [(meaning.entry.unit, _SAME), *meaning.variant.convert.items()]:
            if ratio := self._units.ratio(unit, self._units.spell(target) or ""):
                conversion = step if isinstance(step, Conversion) else Conversion(factor=step)
                return Conversion(factor=ratio * conversion.factor, offset=conversion.offset)
        return None

    def _find(self, label: str, specimens: frozenset[str]) -> tuple[list[_Meaning], frozenset[str]]:
        whole = words_of(label)
        for words, named in cores(whole, self._affixes):
            core, found = "".join(words), specimens | named
            # "Urine" alone is the urine output, but not in "Urine blood".
            if core in self._affixes and words != whole:
                continue
            # Some labels mean another item when measured in blood, as oxygen saturation does.
            if meanings := (found & BLOOD and self._meanings.get(core + "blood")) or self._meanings.get(core):
                return meanings, found
        return [], specimens

    def _look_up(
        self, label: str, specimens: frozenset[str], unit: str | None
    ) -> tuple[list[_Meaning], frozenset[str], str | None]:
        """Also reads a label that ends in its unit or its abbreviation: "Weight (kg)", "Potassium (K)"."""
        meanings, found = self._find(label, specimens)
        parts = _LAST_PART.fullmatch(unicodedata.normalize("NFKC", label).strip()[:_LONGEST_LABEL])
        if meanings or not parts or len(label) > _LONGEST_LABEL:
            return meanings, found, unit
        last = parts[2] or parts[3] or parts[4]
        meanings, found = self._find(parts[1], specimens)
        abbreviated, found = self._find(last, found)
        # In "Urea (BUN)" the variant is the more exact name.
        agreed = [b if a.variant is a.entry else a for a in meanings for b in abbreviated if a.key == b.key]
        if not agreed and self._units.is_listed(last) and unit in (None, self._units.spell(last)):
            return meanings, found, self._units.spell(last)
        return agreed, found, unit

    def _specimens(self, specimen: str | None) -> frozenset[str]:
        words = words_of(specimen or "")
        for core, named in cores(words, self._affixes):
            if (folded := "".join(core)) in self._affixes or folded in self._no_specimen:
                return named | {kind} if (kind := self._affixes.get(folded)) else named
        return frozenset({plain_name(words)})

    def _resolve(self, label: str, specimen: str | None, written_unit: str | None) -> Resolved:
        stated = self._specimens(specimen)
        meanings, specimens, unit = self._look_up(label, stated, self._units.spell(written_unit))
        meanings = [meaning for meaning in meanings if self._convert(meaning, unit)] or meanings
        if len(meanings) != 1:
            return self._unlisted(label, stated, unit)
        meaning = meanings[0]
        entry = meaning.entry
        apart = specimens - BLOOD or (specimens & {"venous"} if entry.is_arterial else frozenset())
        apart -= set(words_of(meaning.key))
        is_blood = apart <= BLOOD
        if entry.unit is None:
            conversions = [_SAME if unit in (None, "fraction") or not entry.is_numeric else None]
        else:
            # Only the possible range makes a guess at the unit safe, and it does not hold for other fluids.
            conversions = [self._convert(meaning, u) for u in ([unit] if unit else entry.without_unit * is_blood)]
        first, other = [*conversions, None, None][:2]
        suffix = _specimen_suffix(apart) + ("" if first else self._unit_suffix(unit))
        limits = entry.possible if first else None if unit else entry.possible_without_unit
        lowest, highest = limits if limits and is_blood else (None, None)
        return Resolved(
            item=meaning.key + suffix,
            name=entry.name + _specimen_suffix(apart),
            standard_unit=entry.unit if first else unit and self._units.first_equal(unit),
            factor=(first or _SAME).factor,
            offset=(first or _SAME).offset,
            other_factor=other.factor if other else None,
            other_offset=other.offset if other else None,
            lowest=lowest,
            highest=highest,
            is_numeric=entry.is_numeric and is_blood,
            is_known=True,
            second_item=meaning.second_item and meaning.second_item + suffix,
            key=meaning.key,
        )

    def _unlisted(self, label: str, specimens: frozenset[str], unit: str | None) -> Resolved:
        words = words_of(label)
        for core, named in cores(words, self._affixes):
            # In Chinese, 尿 (urine) also begins words that have nothing to do with the specimen.
            if named and not named & BLOOD and label.isascii():
                words, specimens = core, specimens | named
                break
        plain = plain_name(words) or "unnamed"
        name = plain + _specimen_suffix(specimens - BLOOD)
        # "Neutrophils" with no unit is a count or a percentage, and must not take the count's key.
        key = name + (self._unit_suffix(unit) if unit or plain in self.entries else "")
        return Resolved(key, name[0].upper() + name[1:], unit and self._units.first_equal(unit))

    def _unit_suffix(self, unit: str | None) -> str:
        if unit is None:
            return f" [{NO_UNIT}]"
        return f" [{self._units.first_equal(unit).lower().replace('µ', 'u')}]"


def _specimen_suffix(specimens: frozenset[str]) -> str:
    return f" ({', '.join(sorted(specimens))})" if specimens else ""

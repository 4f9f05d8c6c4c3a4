"""Which item a label, specimen and unit stand for, and how its numbers become the standard unit."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.settings.base import read_toml
from edrisk.values.item_file import Conversion, ItemsFile, Meaning
from edrisk.values.item_keys import NO_UNIT, split_key
from edrisk.values.labels import BLOOD, cores, fold_name, is_of_a_gas, plain_name, words_of
from edrisk.values.name_parts import Match, NameParts
from edrisk.values.results import ValueRules
from edrisk.values.units import Units

_SAME = Conversion(factor=1)
_LAST_PART = re.compile(r"(.+?) ?(?:\(([^()]+)\)|\[([^\[\]]+)\]|(%))")
_BEFORE_A_UNIT = re.compile(r"[(\[,:]|\s(?=\S*[/%])|(?=%)")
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


_Found = tuple[list[Meaning], frozenset[str], str | None]


class Vocabulary:
    """items.toml, indexed by name. Making one raises ValueError if its names or units contradict each other."""

    def __init__(self, file: ItemsFile, units: Units) -> None:
        self.entries, self.specimens = file.items, list(file.specimens)
        self._units, self._file = units, file
        # A backfill meets the same labels every night.
        self.resolve_one = lru_cache(maxsize=10_000)(self._resolve)
        self.conversion = lru_cache(maxsize=10_000)(self._conversion)
        self._no_specimen = {"", *map(fold_name, file.no_specimen)}
        self._affixes: dict[str, str | None] = dict.fromkeys(map(fold_name, file.ignored_words))
        for specimen, words in file.specimens.items():
            for word in [specimen, *words]:
                if self._affixes.setdefault(fold_name(word), specimen) != specimen:
                    raise ValueError(f"specimens.{specimen}: {word!r} already has another meaning; keep one")
        self._meanings: dict[str, list[Meaning]] = defaultdict(list)
        for key, entry in file.items.items():
            self._check_units_assumed(Meaning(key, entry, entry))
            self._add([key, entry.name, *entry.names], Meaning(key, entry, entry))
            for variant in entry.variants:
                self._add(variant.names, Meaning(key, entry, variant))
        for pair in file.pairs:
            if missing := set(pair.items) - set(file.items):
                raise ValueError(f"pairs: {min(missing)!r} is not one of the items")
            first, second = pair.items
            self._add(pair.names, Meaning(first, file.items[first], file.items[first], second))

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
        return labels.with_columns(pl.DataFrame([self.resolve_one(*row) for row in rows], schema=_SCHEMA, orient="row"))

    @property
    def venous_twins(self) -> dict[str, str]:
        """By the key of a venous sample that is kept apart, the item whose red flags and prior it has all the same."""
        venous = _specimen_suffix(frozenset({"venous"}))
        return {key + venous: key for key, entry in self.entries.items() if entry.is_like_venous}

    def lacks_unit(self, label: str, unit: str | None, item: Resolved) -> bool:
        """Whether neither the label nor `unit` states one, and `item`, which they stand for, is the worse for it."""
        is_stated = self._units.spell(unit) or self.unit_in_label(label)
        return not is_stated and (not item.is_known or split_key(item.item).unit == NO_UNIT)

    def in_usual_units(self, label: str, specimen: str | None) -> list[tuple[str, Resolved]]:
        """Each unit in which laboratories report this label in blood, with what it then stands for."""
        specimens = self._specimens(specimen)
        matches = self._parts.read(label, specimens, has_unit=True) if self._parts else []
        meanings = [*self._look_up(label, specimens, None)[0], *(match.meaning for match in matches)]
        units = dict.fromkeys(unit for each in meanings for unit in [each.entry.unit, *each.entry.usual_units] if unit)
        readings = [(unit, self.resolve_one(label, specimen, unit)) for unit in units]
        return [(unit, item) for unit, item in readings if item.lowest is not None]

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
        return self._convert(Meaning(key, entry, entry), unit)

    def _add(self, names: list[str], meaning: Meaning) -> None:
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

    def _check_units_assumed(self, meaning: Meaning) -> None:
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

    def _convert(self, meaning: Meaning, written: str | None) -> Conversion | None:
        unit = self._units.spell(written)
        if unit is None:
            return None
        for target, step in [(meaning.entry.unit, _SAME), *meaning.variant.convert.items()]:
            if ratio := self._units.ratio(unit, self._units.spell(target) or ""):
                conversion = step if isinstance(step, Conversion) else Conversion(factor=step)
                return Conversion(factor=ratio * conversion.factor, offset=conversion.offset)
        return None

    def _find(self, label: str, specimens: frozenset[str]) -> tuple[list[Meaning], frozenset[str]]:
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

    @cached_property
    def _parts(self) -> NameParts | None:
        file = self._file
        affixes: dict[str, str | None] = dict.fromkeys(file.ignored_words)
        affixes |= {word: specimen for specimen, words in file.specimens.items() for word in [specimen, *words]}
        return NameParts(file.parts, file.items, affixes) if file.parts else None

    def _look_up(self, label: str, specimens: frozenset[str], unit: str | None) -> _Found:
        """The label's meanings, its specimens with `specimens`, and its unit, which is `unit` if that is given."""
        if self._file.parts is None or len(label) > _LONGEST_LABEL:
            return self._by_its_ends(label, specimens, unit)
        label = unicodedata.normalize("NFKC", label)
        for short, long in self._file.parts.abbreviations.items():
            label = re.sub(rf"(?<![a-z-]){re.escape(short)}(?![a-z])", f" {long} ", label, flags=re.IGNORECASE)
        listed = meanings, _, its_unit = self._by_its_ends(label, specimens, unit)
        converts = any(its_unit is None or self._convert(meaning, its_unit) for meaning in meanings)
        # A listed name stands, but for a short name that its unit or specimen confirms: TG in ng/mL is thyroglobulin.
        if converts and (folded := fold_name(label)) in self._meanings:
            only_short = folded in self._short_names and self._by_its_parts(label, specimens, unit, only_short=True)
            return only_short or listed
        for name, own_unit in self._with_and_without_unit(label, unit):
            if found := self._by_its_parts(name, specimens, own_unit):
                return found
        return listed

    @cached_property
    def _short_names(self) -> set[str]:
        return {fold_name(name) for entry in self.entries.values() for name in entry.short_names}

    def _with_and_without_unit(self, label: str, unit: str | None) -> Iterator[tuple[str, str | None]]:
        """The label, and then what is left without a unit at its end that agrees with `unit`."""
        yield label, unit
        for gap in _BEFORE_A_UNIT.finditer(label):
            last = label[gap.end() :].strip().removesuffix(")").removesuffix("]")
            spelled = self._units.spell(last)
            is_same = unit is None or math.isclose(self._units.ratio(spelled or "", unit) or 0, 1)
            # The letter in "Protein (C)" is no unit.
            if is_same and self._units.is_listed(last) and (len(last) > 1 or last in "%s"):
                yield label[: gap.start()], unit or spelled

    def _by_its_parts(
        self, label: str, specimens: frozenset[str], unit: str | None, *, only_short: bool = False
    ) -> _Found | None:
        matches = self._parts.read(label, specimens, unit is not None) if self._parts else []
        confirmed = [match for match in matches if match.is_doubtful and self._is_confirmed(match, unit)]
        if not (matches := confirmed or [match for match in matches if not (match.is_doubtful or only_short)]):
            return None
        return [match.meaning for match in matches], frozenset().union(*(each.specimens for each in matches)), unit

    def _is_confirmed(self, match: Match, unit: str | None) -> bool:
        entry = match.meaning.entry
        if entry.specimen:
            return entry.specimen in match.specimens
        usual = (self._units.spell(each) or "" for each in [entry.unit, *entry.usual_units] if each)
        return bool(unit) and any(math.isclose(self._units.ratio(unit or "", each) or 0, 1) for each in usual)

    def _by_its_ends(self, label: str, specimens: frozenset[str], unit: str | None) -> _Found:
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
        if (key := meaning.entry.in_a_gas) and is_of_a_gas(label, specimen):
            meaning = Meaning(key, self.entries[key], self.entries[key])
        entry = meaning.entry
        specimens = specimens or frozenset(filter(None, [entry.specimen]))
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
            is_numeric=entry.is_numeric and not entry.has_words and is_blood,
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

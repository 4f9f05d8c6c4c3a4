"""Reads a label that is no listed name, but is made of one item's names and of known words.

In "血清总胆红素(TBIL) 重氮法", 血清 is a specimen, 总 a qualifier and 重氮法 a method, while 胆红素 and TBIL are
names of one item. A word that is none of these leaves the label unread, since it may be what makes it another test.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from edrisk.values.item_file import Entry, Meaning, Parts
from edrisk.values.labels import BLOOD, LONGEST_LABEL_WORDS, words_of

_GREEK = str.maketrans({"α": " alpha ", "β": " beta ", "ß": " beta ", "γ": " gamma ", "δ": " delta ", "ö": "o"})
_LONGEST_PHRASE_WORDS = 9
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|【[^【】]*】|\bby .*$", re.IGNORECASE)
_OF_A_COUNT, _OF_A_SHARE = frozenset({"#", "count"}), frozenset({"%", "ratio"})
_NOTHING: frozenset[str] = frozenset()
# Each run of a label's words, by where it starts and ends.
_Spans = dict[tuple[int, int], str]


class Match(NamedTuple):
    """An item that a label can be, and the specimens that the label names.

    It `is_doubtful` where nothing but a short name speaks for the item.
    """

    meaning: Meaning
    specimens: frozenset[str]
    is_doubtful: bool


class _Name(NamedTuple):
    meaning: Meaning
    qualifiers: frozenset[str]
    is_short: bool = False
    specimen: str | None = None


class _Path(NamedTuple):
    """One way to account for a label's first words. The best has the most `letters` within names."""

    letters: int = 0
    names: tuple[_Name, ...] = ()
    specimens: frozenset[str] = _NOTHING
    is_qualitative: bool = False


def _words(text: str) -> list[str]:
    words = (word.replace("ae", "e").replace("oe", "e") for word in words_of(text.lower().translate(_GREEK)))
    return [word.removesuffix("s") if len(word) > 4 else word for word in words]


def _fold(text: str) -> str:
    return "".join(_words(text))


def _spans(words: list[str]) -> _Spans:
    return {(start, end): "".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}


class NameParts:
    """The items' names, indexed without their qualifiers. `affixes` gives each specimen word's specimen, else None."""

    def __init__(self, parts: Parts, entries: Mapping[str, Entry], affixes: Mapping[str, str | None]) -> None:
        self._prefixes, self._method_endings = parts.prefixes, tuple(map(_fold, parts.method_endings))
        self._affixes = {_fold(word): specimen for word, specimen in affixes.items()}
        self._qualitative = set(map(_fold, parts.qualitative_words))
        self._qualifiers = {_fold(word): key for key, words in parts.qualifiers.items() for word in [key, *words]}
        self._spellings = {_fold(word): _words(key) for key, words in parts.spellings.items() for word in [key, *words]}
        self._spellings |= {_fold(word): [] for word in parts.fillers}
        self._phrases = {*self._affixes, *self._qualitative, *self._qualifiers, *self._spellings}
        self._first_letters = {phrase[:end] for phrase in self._phrases for end in range(1, len(phrase) + 1)}
        self._names: dict[str, list[_Name]] = defaultdict(list)
        self._allowed = {key: set(entry.qualifiers) for key, entry in entries.items()}
        shares = {entry.share_of: key for key, entry in entries.items() if entry.share_of in entries}
        for key, entry in entries.items():
            for core, name in self._names_of(key, entry):
                if share := shares.get(key):
                    name = name._replace(qualifiers=name.qualifiers - _OF_A_COUNT)
                    self._add(core, name._replace(meaning=Meaning(share, entries[share], entries[share])))
                self._add(core, name)
            if entry.unit == "%" or entry.share_of:
                self._allowed[key] |= _OF_A_SHARE
            if key in shares:
                self._allowed[key] |= _OF_A_COUNT

    def read(self, label: str, specimens: frozenset[str], has_unit: bool) -> list[Match]:
        """The items that account for every word of the label, with as much of it as can be within their names."""
        label = unicodedata.normalize("NFKC", label)
        return self._read(label, specimens, has_unit) or (
            self._read(_ASIDE.sub(self._unless_a_method, label), specimens, has_unit) if _ASIDE.search(label) else []
        )

    def _names_of(self, key: str, entry: Entry) -> Iterator[tuple[str, _Name]]:
        own = Meaning(key, entry, entry)
        groups = [
            ([key, entry.name, *entry.names], _Name(own, _NOTHING)),
            (entry.short_names, _Name(own, _NOTHING, is_short=True)),
            *((variant.names, _Name(Meaning(key, entry, variant), _NOTHING)) for variant in entry.variants),
            *((names, _Name(own, _NOTHING, specimen=specimen)) for specimen, names in entry.names_in.items()),
        ]
        for texts, kind in groups:
            for text in texts:
                words, qualifiers = self._split(text)
                core = "".join(words)
                # "Urine" alone is the urine output, but not in "Urine screen".
                if kind.is_short or core not in self._affixes:
                    yield core, _Name(kind.meaning, qualifiers, kind.is_short, kind.specimen)

    def _add(self, core: str, name: _Name) -> None:
        self._names[core].append(name)
        self._allowed[name.meaning.key] |= name.qualifiers

    def _split(self, text: str) -> tuple[list[str], frozenset[str]]:
        """The text's words in one spelling and without qualifiers, and those."""
        words, start = _words(text), 0
        rest, qualifiers = [], set()
        while start < len(words):
            end = self._end_of_phrase(words, start)
            phrase = "".join(words[start:end])
            if phrase in self._qualifiers:
                qualifiers.add(self._qualifiers[phrase])
            else:
                rest += self._spellings.get(phrase, words[start:end])
            start = end
        # A qualifier can be a whole name, as IgG is.
        return rest or words, frozenset(qualifiers)

    def _end_of_phrase(self, words: list[str], start: int) -> int:
        longest, phrase = start + 1, ""
        for end, word in enumerate(words[start : start + _LONGEST_PHRASE_WORDS], start + 1):
            if (phrase := phrase + word) not in self._first_letters:
                break
            if phrase in self._phrases:
                longest = end
        return longest

    def _unless_a_method(self, aside: re.Match[str]) -> str:
        """An unlisted method is dropped, unless it holds a qualifier or names a specimen other than blood."""
        words, qualifiers = self._split(aside[0])
        if qualifiers or len(words) > LONGEST_LABEL_WORDS or not "".join(words).endswith(self._method_endings):
            return aside[0]
        return " " if all(self._affixes.get(text) in (None, "blood") for text in _spans(words).values()) else aside[0]

    def _read(self, label: str, specimens: frozenset[str], has_unit: bool) -> list[Match]:
        words, qualifiers = self._split(label)
        if len(words) > LONGEST_LABEL_WORDS:
            return []
        spans = _spans(words)
        found = self._matches(spans, spans, qualifiers, specimens, has_unit)
        # Some labels mean another item when measured in blood, as oxygen saturation does.
        cores = {span: text + "blood" for span, text in spans.items() if text not in self._affixes}
        in_blood = {span: core for span, core in cores.items() if core in self._names}
        if in_blood and all(match.specimens & BLOOD for match in found):
            return self._matches(spans, spans | in_blood, qualifiers, specimens, has_unit) or found
        return found

    def _matches(
        self, spans: _Spans, cores: _Spans, qualifiers: frozenset[str], specimens: frozenset[str], has_unit: bool
    ) -> list[Match]:
        names = {span: self._fitting(core, qualifiers, has_unit) for span, core in cores.items() if core in self._names}
        keys = dict.fromkeys(name.meaning.key for fitting in names.values() for name in fitting)
        paths = [self._best_path(key, spans, names, specimens) for key in keys]
        found = [(path.letters, match) for path in paths if path and (match := self._match(path, qualifiers))]
        # A doubtful reading may yet be refused, so it never puts a shorter one out.
        most = max((letters for letters, match in found if not match.is_doubtful), default=0)
        return [match for letters, match in found if letters >= most]

    def _fitting(self, core: str, qualifiers: frozenset[str], has_unit: bool) -> list[_Name]:
        def fits(name: _Name) -> bool:
            extra = qualifiers - self._allowed[name.meaning.key]
            # Laboratories write "reticulocyte count" over a percentage, and only the unit shows it.
            return name.qualifiers <= qualifiers and (
                not extra or (extra == {"count"} and has_unit and name.meaning.entry.share_of is not None)
            )

        return [name for name in self._names[core] if fits(name)]

    def _best_path(
        self, key: str, spans: _Spans, names: dict[tuple[int, int], list[_Name]], specimens: frozenset[str]
    ) -> _Path | None:
        """`spans` come in the order of their ends."""
        best, end = {0: _Path(specimens=specimens)}, 0
        for (start, end), text in spans.items():
            if (path := best.get(start)) is None:
                continue
            own = [name for name in names.get((start, end), ()) if name.meaning.key == key]
            # The T of "S-T" is no temperature in serum.
            if own and not (len(text) == 1 and text.isascii() and start == 1 and spans[0, 1] in self._prefixes):
                name = min(own, key=lambda name: (name.specimen is not None, name.is_short))
                path = path._replace(letters=path.letters + len(text), names=(*path.names, name))
            elif text in self._affixes or (start == 0 and text in self._prefixes):
                if specimen := self._affixes.get(text) or self._prefixes.get(text):
                    path = path._replace(specimens=path.specimens | {specimen})
            elif text in self._qualitative:
                path = path._replace(is_qualitative=True)
            else:
                continue
            if end not in best or (path.letters, -len(path.names)) > (best[end].letters, -len(best[end].names)):
                best[end] = path
        return best.get(end)

    def _match(self, path: _Path, qualifiers: frozenset[str]) -> Match | None:
        if not path.names:
            return None
        # In "Urea (BUN)" the variant is the more exact name.
        meaning = max((name.meaning for name in path.names), key=lambda each: each.variant is not each.entry)
        entry, implied = meaning.entry, {name.specimen for name in path.names if name.specimen}
        if implied - BLOOD and path.specimens & BLOOD:
            return None
        specimens = path.specimens | implied
        if path.is_qualitative and not (entry.has_words or entry.specimen or specimens - BLOOD):
            return None
        has_form = bool(qualifiers & {"#", "%"})
        return Match(meaning, specimens, all(name.is_short for name in path.names) and not has_form)

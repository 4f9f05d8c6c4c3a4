"""Recognises a listed name in other words: inverted, abbreviated, or with a side, a body part or a kind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from edrisk.text.list_entries import Role, Span, longest_spans
from edrisk.text.phrases import Match, Notation
from edrisk.text.term_file import Names
from edrisk.text.titles import plain_spelling
from edrisk.text.tokens import Token, tokenise

WORD = "word"
_OPTIONAL = (Role("lists", "fillers"), Role("lists", "durations"))
_REMEMBERED = 2_000
_NUMBERS = ("count", "number")


class Words(NamedTuple):
    """A name's words in no order. `qualifiers` are the fillers among them, such as "acute" and "left"."""

    core: frozenset[str]
    qualifiers: frozenset[str]

    def __or__(self, other: "Words") -> "Words":
        return Words(self.core | other.core, self.qualifiers | other.qualifiers)


def word_entries(names: Names, notation: Notation) -> list[tuple[str, Role]]:
    """Each spelling of a word or a body part, with the word that it means. Raises EdriskError if it has two."""
    meanings: dict[str, str] = {}
    for table, words in (("parts", names.parts), ("words", names.words)):
        for word, spellings in words.items():
            entry = f"names.{table}.{word}"
            for wording in (word, *notation.wordings(entry, spellings)):
                if meanings.setdefault(wording, word) != word:
                    raise notation.fault(entry, f"{wording!r} also means {meanings[wording]}. Keep one of the two.")
    return [(wording, Role(WORD, word)) for wording, word in meanings.items()]


class NameIndex:
    """The synonyms by their words. `find` gives the matches of fillers and of `word_entries`, among others."""

    def __init__(
        self, names: Names, meanings: Mapping[str, Role], find: Callable[[Sequence[Token]], list[Match[Role]]]
    ) -> None:
        self._names, self._meanings, self._find = names, meanings, find
        self._grammar, self._parts = frozenset(names.grammar), frozenset(map(plain_spelling, names.parts))
        self._words_of = lru_cache(_REMEMBERED)(self._read_words)
        self._located, self._heads = frozenset(names.located), frozenset(names.heads)

    @cached_property
    def _index(self) -> dict[frozenset[str], dict[frozenset[str], Role | None]]:
        """By core and qualifiers. None stands where two synonyms differ only in their order."""
        index: dict[frozenset[str], dict[frozenset[str], Role | None]] = defaultdict(dict)
        fixed = frozenset(self._names.fixed)
        for wording, role in self._meanings.items():
            core, qualifiers = self._read_words(tokenise(wording))
            if core and wording not in fixed and index[core].setdefault(qualifiers, role) != role:
                index[core][qualifiers] = None
        return dict(index)

    def words(self, tokens: Sequence[Token]) -> Words:
        """The tokens as words, each in its one spelling."""
        return self._words_of(tuple(Token(token.text, token.kind, 0, 0) for token in tokens))

    def _read_words(self, tokens: Sequence[Token]) -> Words:
        matches = [match for match in self._find(tokens) if match.role.table == WORD or match.role in _OPTIONAL]
        core: list[str] = []
        qualifiers = set()
        unexplained_until = -1
        for span in longest_spans(tokens, matches):
            first = tokens[span.start]
            written = span.key_in(WORD) or " ".join(token.text for token in tokens[span.start : span.end])
            if written in self._grammar or (first.kind == "mark" and not span.key_in(WORD)):
                continue
            if span.is_filler or (first.kind in _NUMBERS and not span.roles) or written in self._qualifying:
                qualifiers.add(written)
            elif first.kind == "character" and not span.roles:
                # Characters make a word only in their order: 房室 is not 室房.
                core.append((core.pop() if unexplained_until == span.start else "") + written)
                unexplained_until = span.end
            else:
                core.append(plain_spelling(written))
        return Words(frozenset(core), frozenset(qualifiers))

    @cached_property
    def _qualifying(self) -> frozenset[str]:
        """The words that are fillers, and so make one of each of their spellings."""
        found = ((word, self._find(tokenise(word))) for word in self._names.words)
        return frozenset(
            word for word, matches in found if any(m.role in _OPTIONAL and m.wording == word for m in matches)
        )

    def named(self, spans: Sequence[Span], tokens: Sequence[Token]) -> list[Role]:
        """The meanings of the synonyms that have just these words. Of two, that with more of the qualifiers wins."""
        readings = [self.words(_written(spans, tokens))]
        if terms := [term for span in spans if (term := span.key_in("term"))]:
            # "Acute CHF" is acute heart failure, though no synonym says so.
            readings.append(self.words(_written([span for span in spans if not span.key_in("term")], tokens)))
            for term in terms:
                readings[-1] |= self.words(tokenise(term))
        return self._meant(readings)

    def located(self, spans: Sequence[Span], tokens: Sequence[Token]) -> list[Role]:
        """The meaning of a name such as "cellulitis of left shin", which is the same on any part of the body."""
        if any(term not in self._located for span in spans if (term := span.key_in("term"))):
            return []
        core, qualifiers = self.words(_written(spans, tokens))
        return [role for role in self._meant([Words(core - self._parts, qualifiers)]) if role.key in self._located]

    def has_part(self, spans: Sequence[Span], tokens: Sequence[Token]) -> bool:
        """Whether they name a part of the body."""
        return not self._parts.isdisjoint(self.words(_written(spans, tokens)).core)

    def shared(self, pieces: Sequence[Sequence[Span]], tokens: Sequence[Token]) -> list[Role]:
        """The meanings of "neck and back pain" or "pain in chest, arm", whose body parts share one finding."""
        words = [self.words(_written(piece, tokens)) for piece in pieces]
        findings = [each.core - self._parts for each in words]
        if sum(map(bool, findings)) != 1 or any(len(each.core & self._parts) != 1 for each in words):
            return []
        finding = Words(max(findings, key=len), frozenset())
        meant = [self._meant([each | finding]) for each in words]
        return [role for roles in meant for role in roles] if all(meant) else []

    def of_a_kind(self, spans: Sequence[Span], tokens: Sequence[Token]) -> list[Role]:
        """The meanings of "enterococcal sepsis", or any listed name with unlisted adjectives or a place."""
        head = max((at for at, span in enumerate(spans) if span.key_in("term") in self._heads), default=None)
        if head is None:
            return []
        unexplained = [span for span in spans if not span.is_filler and not span.key_in("term")]
        if unexplained[-1].start > spans[head].start and tokens[spans[head].end].text not in self._names.places:
            return []
        starts = {span.start for span in unexplained}
        for span in (span for span in unexplained if span.start < spans[head].start):
            last = tokens[span.end - 1]
            goes_on = last.kind == "character" and span.end in starts
            if not goes_on and not last.text.endswith(self._names.endings):
                return []
        written = "".join(token.text for token in _written(unexplained, tokens))
        if any(word in written for word in self._names.not_kinds):
            return []
        known = [span for span in spans if span.is_filler or span.key_in("term")]
        return self.named(known, tokens) or [Role("term", term) for span in known if (term := span.key_in("term"))]

    def _meant(self, readings: Iterable[Words]) -> list[Role]:
        fitting: dict[frozenset[str], Role | None] = {}
        for core, qualifiers in readings:
            listed = self._index.get(core, {})
            fitting = {needed: role for needed, role in listed.items() if needed <= qualifiers} | fitting
        return sorted({role for needed, role in fitting.items() if role and not any(needed < more for more in fitting)})


def _written(spans: Iterable[Span], tokens: Sequence[Token]) -> list[Token]:
    return [token for span in spans for token in tokens[span.start : span.end]]

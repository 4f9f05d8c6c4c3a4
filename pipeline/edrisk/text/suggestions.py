"""Suggests a listed term for a misspelt one, and never for one that is merely alike."""

from collections.abc import Iterator, Mapping

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from edrisk.text.codes import read_code
from edrisk.text.term_file import Suggestions
from edrisk.text.titles import Titles, plain_spelling, word_key
from edrisk.text.tokens import token_texts

MIN_SIMILARITY = 0.75
# One letter is the whole difference between two abbreviations, or between "hand" and "head".
_SHORTEST_MISSPELT = 5
_LETTERS_PER_SLIP = 5
_MOST_SLIPS = 2


class Speller:
    """`names` has the term of each wording. A word of those or of an ICD title is taken to be meant as it is spelt."""

    def __init__(self, names: Mapping[str, str], rules: Suggestions, titles: Titles | None) -> None:
        self._names, self._rules, self._titles = names, rules, titles
        self._wordings = list(names)
        self._words = {plain_spelling(word) for wording in names for word in token_texts(wording)}

    def suggest(self, term: str) -> tuple[str, float] | None:
        """The listed term and a similarity up to 1. None if there is none, or if two are as likely."""
        if term in self._names or read_code(term):
            return None
        alike = list(self._alike(term))
        fewest = min((slips for slips, _, _ in alike), default=0)
        best = [(self._names[wording], score) for slips, wording, score in alike if slips == fewest]
        return best[0] if len({name for name, _ in best}) == 1 else None

    def _alike(self, term: str) -> Iterator[tuple[int, str, float]]:
        cutoff = 100 * MIN_SIMILARITY
        for wording, score, _ in process.extract(term, self._wordings, scorer=fuzz.ratio, score_cutoff=cutoff):
            written, listed = token_texts(term), token_texts(wording)
            if "".join(written) == "".join(listed):
                yield 0, wording, round(score / 100, 3)
            elif len(written) == len(listed) and not self._are_opposed(term, wording):
                differing = [pair for pair in zip(written, listed, strict=True) if pair[0] != pair[1]]
                if all(self._is_slip(*pair) for pair in differing):
                    yield sum(OSA.distance(*pair) for pair in differing), wording, round(score / 100, 3)

    def _is_slip(self, written: str, listed: str) -> bool:
        if len(written) == len(listed) == 1:
            return any(written in group and listed in group for group in self._rules.confused)
        is_a_word = plain_spelling(written) in self._words or bool(self._titles and word_key(written) in self._titles)
        if is_a_word or min(len(written), len(listed)) < _SHORTEST_MISSPELT or written[0] != listed[0]:
            return False
        return OSA.distance(written, listed) <= min(len(listed) // _LETTERS_PER_SLIP, _MOST_SLIPS)

    def _are_opposed(self, one: str, other: str) -> bool:
        return any(
            (first in one, second in one) != (first in other, second in other)
            and all(first in text or second in text for text in (one, other))
            for first, second in self._rules.opposites
        )

"""Finds the stretches of a sentence that are one name, whatever commas and cues they hold, and makes each a span."""

from collections.abc import Callable, Iterator, Sequence

from edrisk.text.codes import Code
from edrisk.text.list_entries import Role, Span
from edrisk.text.names import NameIndex
from edrisk.text.titles import OPENING, Titles, exact_key, loose_key, opening_key, title_words
from edrisk.text.tokens import Token

LINK = Role("names", "links")
TITLE = "title"
_LONGEST_TITLE = 70
_MOST_PIECES = 4
_JOINS = ("joins", "alternatives")
_CODES = ("code", "number")

# Where a name ends, and what it means.
Merge = tuple[int, list[Role]]


class Merger:
    """One sentence. `meaning` gives the term or outcome that a code is listed under, or None."""

    def __init__(
        self,
        tokens: Sequence[Token],
        spans: Sequence[Span],
        names: NameIndex,
        titles: Titles | None,
        meaning: Callable[[Code], Role | None],
    ) -> None:
        self._tokens, self._spans, self._names, self._titles, self._meaning = tokens, spans, names, titles, meaning
        self._is_break = [bool(span.separator or span.cues) and not span.key_in("outcome") for span in spans]
        bounds = [
            is_break or tokens[span.start].kind in _CODES for span, is_break in zip(spans, self._is_break, strict=True)
        ]
        # Whether a name can start at each span, or end before it.
        self._is_edge = [before or at for before, at in zip([True, *bounds], [*bounds, True], strict=True)]
        self._words = {span.start: title_words(token.text for token in tokens[span.start : span.end]) for span in spans}

    def merged(self) -> list[Span]:
        """The spans, with one in place of each name."""
        merged: list[Span] = []
        first = 0
        while first < len(self._spans):
            if self._is_edge[first] and (best := self._longer(self._title(first), self._name(first))):
                merged += self._in_place_of(self._spans[first : best[0]], best[1])
                first = best[0]
            else:
                merged.append(self._spans[first])
                first += 1
        return merged

    def _longer(self, title: Merge | None, name: Merge | None) -> Merge | None:
        """The title, unless the name says more than "initial encounter" after it."""
        if not title or not name:
            return title or name
        rest = self._spans[title[0] : name[0]]
        return title if all(span.separator or span.key_in("lists") == "fillers" for span in rest) else name

    def _in_place_of(self, run: Sequence[Span], roles: list[Role]) -> list[Span]:
        is_acute = any(span.key_in("lists") in ("durations", "acute") for span in run)
        acute = (Role("lists", "acute"),) * is_acute
        if roles[0].table != TITLE:
            return [Span(run[0].start, run[-1].end, (role, *acute)) for role in roles]
        # "Family history of stroke" is a title, and still heads the list that follows.
        heading = [run[0]] if any(cue.key == "heading" for cue in run[0].cues) else []
        return [*heading, Span(run[0].start, run[-1].end, (*roles, *acute))]

    def _title(self, first: int) -> Merge | None:
        opening = self._spans[first]
        if not self._titles or opening.separator or self._tokens[opening.start].kind in ("mark", "number"):
            return None
        words: list[str] = []
        found = None
        for end, span in enumerate(self._spans[first : first + _LONGEST_TITLE], first + 1):
            was_opening = len(words) <= OPENING
            words += self._words[span.start]
            if was_opening and len(words) > OPENING and opening_key(words) not in self._titles:
                break
            if self._is_edge[end] and (code := self._titles.code(exact_key(words))) and self._may_be_title(first, end):
                found = end, self._as_title(code, self._spans[first:end])
        return found

    def _may_be_title(self, first: int, end: int) -> bool:
        run = self._spans[first:end]
        # A synonym outranks a title, so that a site can give one another meaning.
        if (len(run) == 1 and run[0].roles) or all(span.is_filler or span.separator for span in run):
            return False
        if run[-1].separator and self._tokens[run[-1].start].kind == "mark":
            return False
        if not any(span.key_in("denied") for span in run):
            return True
        # In "concussion without loss of consciousness or vomiting" the denial goes on.
        rest = self._spans[end : end + _LONGEST_TITLE]
        onward = next((span for span in rest if span.separator != "commas" and not span.key_in("term")), None)
        return not (
            onward and (onward.separator == "alternatives" or (onward.separator == "joins" and onward is rest[0]))
        )

    def _as_title(self, code: Code, run: Sequence[Span]) -> list[Role]:
        meaning = self._meaning(code)
        if meaning and meaning.table == "outcome":
            return [next((role for span in run for role in span.roles if role.table == "outcome"), meaning)]
        return [Role(TITLE, code.spelling), *filter(None, [meaning])]

    def _name(self, first: int) -> Merge | None:
        if self._is_break[first] or (first and not self._is_break[first - 1]):
            return None
        for end, pieces, between in reversed(list(self._runs(first))):
            if roles := self._meant(pieces, between):
                return end, roles
        return None

    def _runs(self, first: int) -> Iterator[tuple[int, list[Sequence[Span]], list[Span]]]:
        """Ever longer stretches with no cue or outcome: where each ends, its pieces, and the separators between."""
        pieces: list[Sequence[Span]] = []
        between: list[Span] = []
        start = first
        for position in range(first, min(first + _LONGEST_TITLE, len(self._spans)) + 1):
            span = self._spans[position] if position < len(self._spans) else None
            if span and span.key_in("outcome"):
                return
            if span and not self._is_break[position]:
                continue
            if position > start:
                pieces.append(self._spans[start:position])
                yield position, list(pieces), list(between)
            if not span or span.cues or len(pieces) == _MOST_PIECES:
                return
            if span.separator in ("stops", "versus") and LINK not in span.roles:
                return
            # The "initial encounter" of one title does not begin the next.
            if all(each.is_filler for each in pieces[0]):
                return
            if span.separator in _JOINS and not self._names.has_part(pieces[-1], self._tokens):
                return
            between.append(span)
            start = position + 1

    def _meant(self, pieces: list[Sequence[Span]], between: list[Span]) -> list[Role]:
        run = [span for piece in pieces for span in piece]
        content = [span for span in run if not span.is_filler]
        is_explained = all(span.key_in("term") for span in content)
        if not content or (len(run) == 1 and is_explained):
            return []
        is_list = any(span.separator in _JOINS for span in between)
        is_worded = all(LINK in span.roles and self._tokens[span.start].kind != "mark" for span in between)
        # "Nausea, vomiting" are two names, but "ulcer with bleeding" is one.
        is_one = not is_list and (is_worded or sum(map(self._is_whole, pieces)) <= 1)
        roles = self._names.named(run, self._tokens) if is_one else []
        if roles or is_explained:
            return roles
        if len(pieces) > 1 and (roles := self._names.shared(pieces, self._tokens)):
            return roles
        if not is_one:
            return []
        return (
            self._loose_title(sorted([*run, *between]))
            or self._names.located(run, self._tokens)
            or (self._names.of_a_kind(run, self._tokens) if len(pieces) == 1 else [])
        )

    def _is_whole(self, piece: Sequence[Span]) -> bool:
        content = [span for span in piece if not span.is_filler]
        return bool(content) and all(span.key_in("term") for span in content)

    def _loose_title(self, run: Sequence[Span]) -> list[Role]:
        """Only of a listed code: a bare category would say less than the words."""
        content = [span for span in run if not span.is_filler]
        for kept in [run] if content == run else [run, content]:
            code = self._titles and self._titles.code(loose_key([w for span in kept for w in self._words[span.start]]))
            if code and self._meaning(code):
                return self._as_title(code, run)
        return []

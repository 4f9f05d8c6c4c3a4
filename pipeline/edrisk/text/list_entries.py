"""Cuts one sentence of a diagnosis list into items, and works out which cues reach each item."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edrisk.text.phrases import Match
from edrisk.text.tokens import Token

CUE_TABLES = ("denied", "uncertain", "relatives", "history")
# The keys of the cues that can follow their item, and of those that can only follow it.
_TRAILING, _ONLY_TRAILING = ("after", "recent_after", "dated"), ("after", "recent_after")
_SEPARATORS = {"commas", "joins", "alternatives", "stops", "versus"}


class Role(NamedTuple):
    """The table and key in terms.toml that list a phrase, or "term" and the term that it means."""

    table: str
    key: str


class Span(NamedTuple):
    """A run of tokens that reads as one phrase, or one token that no phrase explains and so has no roles."""

    start: int
    end: int
    roles: tuple[Role, ...]

    def key_in(self, table: str) -> str | None:
        """The key under which this table lists the phrase, or None."""
        for role in self.roles:
            if role.table == table:
                return role.key
        return None

    @property
    def separator(self) -> str | None:
        """The kind of separator that the phrase is, such as "commas", or None."""
        key = self.key_in("lists")
        return key if key in _SEPARATORS else None

    @property
    def cues(self) -> list[Role]:
        """Its roles that mark an item as denied, uncertain, a relative's or history."""
        return [role for role in self.roles if role.table in CUE_TABLES]

    @property
    def is_filler(self) -> bool:
        """Whether it is a filler word, a mark or a duration, and no term."""
        return self.key_in("lists") in ("fillers", "durations") and not self.key_in("term")


@dataclass
class Item:
    """One entry of a list, with the cues that reach it. It `is_joined` to the previous one by "and" or "or"."""

    spans: list[Span] = field(default_factory=list)
    cues: set[Role] = field(default_factory=set)
    # Cues from before a comma, which are less sure to be meant for this item.
    carried: set[Role] = field(default_factory=set)
    is_joined: bool = False
    has_content: bool = False

    @property
    def has_duration(self) -> bool:
        """Whether it says for how long it has lasted, or that it is acute."""
        return any(span.key_in("lists") in ("durations", "acute") for span in self.spans)

    def is_under(self, table: str) -> bool:
        """Whether a cue of this table, such as "denied", reaches it."""
        return any(cue.table == table for cue in self.cues | self.carried)


def longest_spans(tokens: Sequence[Token], matches: Sequence[Match[Role]]) -> list[Span]:
    """Cover the tokens from left to right, each time with the longest phrase that cuts no statement of the outcome."""
    outcome_starts: dict[int, int] = {}
    for match in matches:
        if match.role.table == "outcome":
            outcome_starts.update(dict.fromkeys(range(match.start + 1, match.end), match.start))
    longest: dict[int, Span] = {}
    for start, end, role, _ in matches:
        if role.table == "outcome" or outcome_starts.get(end, -1) <= start:
            same = longest[start].roles if start in longest and longest[start].end == end else ()
            longest[start] = Span(start, end, (*same, role))
    spans, position = [], 0
    while position < len(tokens):
        unexplained = (Role("lists", "fillers"),) if tokens[position].kind == "mark" else ()
        spans.append(longest.get(position) or Span(position, position + 1, unexplained))
        position = spans[-1].end
    return spans


def cut_items(spans: Sequence[Span]) -> list[Item]:
    """The sentence's items in order, each with the cues that reach it. Items of fillers alone are left out."""
    closes, reaches_or = _look_ahead(spans)
    items = [Item()]
    for index, span in enumerate(spans):
        item = items[-1]
        if span.cues and not span.key_in("outcome"):
            _apply_cues(items, span.cues, is_last=closes[index])
        elif span.separator:
            _separate(items, span.separator, reaches_or=reaches_or[index])
        else:
            item.spans.append(span)
            item.has_content |= not span.is_filler
    for item in items:
        # "Denies fever, chest pain for 2 hours": what has a duration is there.
        if item.has_duration or Role("history", "dated") in item.cues:
            item.carried = {cue for cue in item.carried if cue.table == "relatives"}
        if item.has_duration and item.is_joined:
            item.cues = {cue for cue in item.cues if cue.table != "history"}
    return [item for item in items if item.has_content]


def _look_ahead(spans: Sequence[Span]) -> tuple[list[bool], list[bool]]:
    """For each span: whether its item has nothing more to come, and whether its list goes on to an "or"."""
    closes, reaches_or = [True], [False]
    for span in reversed(spans[1:]):
        is_transparent = span.is_filler or any(cue.key in _TRAILING for cue in span.cues)
        closes.append(closes[-1] if is_transparent else bool(span.separator or span.cues))
        is_stop = span.separator == "stops" or bool(span.cues)
        reaches_or.append(span.separator == "alternatives" or (reaches_or[-1] and not is_stop))
    return closes[::-1], reaches_or[::-1]


def _apply_cues(items: list[Item], cues: list[Role], *, is_last: bool) -> None:
    item = items[-1]
    trailing = {cue for cue in cues if cue.key in _TRAILING}
    leading = {cue for cue in cues if cue.key not in _ONLY_TRAILING}
    if trailing and (is_last or not leading) and (item.has_content or (is_last and not item.cues and len(items) > 1)):
        # With nothing before it in its own item, as in "MI, ruled out", it speaks of the previous one.
        index = len(items) - (1 if item.has_content else 2)
        items[index].cues |= trailing
        shared = {cue for cue in trailing if cue.key == "after" and cue.table != "uncertain"}
        while items[index].is_joined and not shared <= items[index - 1].cues and not items[index - 1].has_duration:
            index -= 1
            items[index].cues |= shared
        if not is_last:
            items.append(Item())
    elif item.has_content:
        # "Father had MI 2019 ..." is still about the father.
        items.append(Item(cues=leading | {cue for cue in item.cues if cue.table == "relatives"}))
    else:
        item.cues |= leading
        item.carried = {cue for cue in item.carried if cue.table == "relatives"}
        if item.is_joined:
            item.cues -= {cue for cue in items[-2].cues - leading if cue.table != "relatives"}
            item.is_joined = False


def _separate(items: list[Item], separator: str, *, reaches_or: bool) -> None:
    item = items[-1]
    if not item.has_content:
        # A cue that still waits for its item passes over the separator: "father with MI", "hx. of MI".
        if separator == "stops":
            item.carried = set()
            if item.is_joined:
                item.cues, item.is_joined = set(), False
        item.spans.clear()
        return
    onward = {cue for cue in item.cues if cue.key not in _TRAILING}
    if separator == "versus":
        item.cues.add(Role("uncertain", "before"))
        items.append(Item(cues={Role("uncertain", "before")}))
    elif separator == "commas":
        items.append(Item(carried={cue for cue in onward | item.carried if cue.key == "heading" or reaches_or}))
    elif separator == "stops":
        items.append(Item())
    else:
        items.append(Item(cues=onward, carried=set(item.carried), is_joined=True))

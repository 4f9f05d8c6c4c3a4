"""Decides, for each event phrase in one text, whether the words around it veto it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from edrisk.text.event_file import MAX_REACH, EventGroup, Veto
from edrisk.text.phrases import Match
from edrisk.text.tokens import Token

NOT_ALONE = "(counts only on its own)"
# A fixed window keeps the time linear in the length of the text.
_WINDOW = 3 * MAX_REACH
# Two Chinese characters make about one word.
_WORDS = {"mark": 0.0, "character": 0.5}
_CUE_KEYS = ("before", "after", "heading", "anywhere", "in_record")
EVENT_KEYS = ("phrases", "alone", "entire")
_CAN_BE_HIDDEN = frozenset([*_CUE_KEYS, *EVENT_KEYS, "clause_ends", "sentence_ends"])
# These stand between a field's label and its answer.
_SEPARATORS = frozenset(":=?—|")
_BEFORE_ANSWER = _SEPARATORS | frozenset('["')
_LABEL_TOKENS = 10


class Role(NamedTuple):
    """The key in events.toml that lists a phrase, and the event group or veto that has the key."""

    key: str
    owner: str = ""


Found = Match[Role]


class Clauses:
    """One text's tokens and matches. `mentions` are its event phrases, less those inside a longer one."""

    def __init__(
        self,
        tokens: Sequence[Token],
        matches: Sequence[Found],
        groups: Mapping[str, EventGroup],
        vetoes: Mapping[str, Veto],
    ) -> None:
        self._tokens, self._groups, self._vetoes = tokens, groups, vetoes
        # The matches that hold each token, longest first.
        self._at: dict[int, list[Found]] = defaultdict(list)
        for match in sorted(matches, key=lambda match: match.start - match.end):
            for position in range(match.start, match.end):
                self._at[position].append(match)
        hidden = {match for match in matches if match.role.key in _CAN_BE_HIDDEN and self._is_hidden(match)}
        for match in hidden:
            for position in range(match.start, match.end):
                self._at[position] = [other for other in self._at[position] if other != match]
        self._keys = [{match.role.key for match in self._at[position]} for position in range(len(tokens))]
        self.mentions = [m for m in matches if m.role.key in EVENT_KEYS and m not in hidden]
        self._lifted = {m.role.owner for m in matches if m.role.key == "unless_in_record"}
        self._in_record = {m.role.owner: m for m in matches if m.role.key == "in_record" and m not in hidden}
        self._n_words = sum(token.kind != "mark" for token in tokens)

    def veto(self, mention: Found) -> str | None:
        """Why the mention is no event: the rules' wording that vetoes it, or NOT_ALONE. None if it is an event."""
        for position in range(mention.start, mention.end):
            for match in self._at[position]:
                if match.role.key == "look_alikes":
                    return match.wording
        if answer := self._no_answer(mention):
            return answer.wording
        clause = self._clause(mention)
        roles = {match.role for position in clause for match in self._at[position]}
        near = (cue for step in (-1, 1) for cue in self._cues(mention, step, is_done=Role("done") in roles))
        far = (
            cue
            for name, cue in self._in_record.items()
            if name in self._vetoes and mention.role.owner in self._vetoes[name].events
        )
        for cue in chain(near, far):
            if Role("unless", cue.role.owner) not in roles and cue.role.owner not in self._lifted:
                return cue.wording
        if mention.role.key == "alone" and not all(map(self._is_filler, clause)):
            return NOT_ALONE
        if mention.role.key == "entire" and self._n_words > mention.end - mention.start:
            return NOT_ALONE
        return None

    def _no_answer(self, mention: Found) -> Found | None:
        """The answer, where the mention is in the label of a field that says no: "CPR given in ED: N", "Death 0"."""
        start = mention.end
        for position in islice(self._walk(mention.end, 1, "other_fields"), _LABEL_TOKENS):
            if self._tokens[position].text in _SEPARATORS:
                start = position
                break
            if self._tokens[position].text == ",":
                break
        return self._answer_at(mention.end) or self._answer_at(start)

    def _answer_at(self, position: int) -> Found | None:
        while position < len(self._tokens) and self._tokens[position].text in _BEFORE_ANSWER:
            position += 1
        for match in self._at[position]:
            if match.role.key == "no_answers" and match.start == position and self._ends_field(match):
                return match
        return None

    def _ends_field(self, answer: Found) -> bool:
        """Whether punctuation or the next field follows, unlike in "CPR: no pulse"."""
        if answer.end == len(self._tokens) or self._tokens[answer.end].kind == "mark":
            return True
        label = [self._tokens[position].text for position in islice(self._walk(answer.end, 1, "clause_ends"), 5)]
        return not self._has(answer.start, "harmless") and not {":", "="}.isdisjoint(label)

    def _is_hidden(self, match: Found) -> bool:
        """The "no" of "no pulse" negates nothing, and the "arrest" of "cardiac arrest" is no second mention."""
        covering = [other for other in self._at[match.start] if other.end >= match.end]
        if match.role.key in EVENT_KEYS:
            return any(other.role.key in EVENT_KEYS and not match.covers(other) for other in covering)
        return any(
            other.role.key in EVENT_KEYS or (other.role.key == "harmless" and not self._cuts_into_event(other))
            for other in covering
        )

    def _cuts_into_event(self, match: Found) -> bool:
        """As "无心跳" does in "无心跳骤停", where it is not what was meant."""
        return any(other.role.key in EVENT_KEYS and other.end > match.end for other in self._at[match.end - 1])

    def _has(self, position: int, *keys: str) -> bool:
        return not self._keys[position].isdisjoint(keys)

    def _is_procedure(self, position: int) -> bool:
        return self._has(position, *EVENT_KEYS) and any(
            match.role.key in EVENT_KEYS and self._groups[match.role.owner].is_procedure for match in self._at[position]
        )

    def _joins_list(self, comma: int) -> bool:
        """Whether the comma is one of "declines CPR, intubation or defibrillation"."""
        if self._tokens[comma].text != "," or not self._is_procedure(comma - 1):
            return False
        rest = list(self._walk(comma + 1, 1, "clause_ends"))
        opens_with_procedure = any(map(self._is_procedure, rest[:2])) and self._has(rest[0], *EVENT_KEYS, "fillers")
        return opens_with_procedure and not any(self._has(position, "done") for position in [comma - 1, *rest])

    def _walk(self, first: int, step: int, *ends: str) -> Iterator[int]:
        stops = {"sentence_ends", *ends}
        for position in range(first, first + step * _WINDOW, step):
            if not 0 <= position < len(self._keys) or not stops.isdisjoint(self._keys[position]):
                return
            yield position

    def _clause(self, mention: Found) -> list[int]:
        before, after = self._walk(mention.start - 1, -1, "clause_ends"), self._walk(mention.end, 1, "clause_ends")
        return [*before, *range(mention.start, mention.end), *after]

    def _cues(self, mention: Found, step: int, *, is_done: bool) -> Iterator[Found]:
        """The vetoing phrases that reach the mention from one side, nearest first."""
        is_procedure = self._groups[mention.role.owner].is_procedure
        words, is_near = 0.0, True
        stopped: set[str] = set()
        for position in self._walk(mention.start - 1 if step < 0 else mention.end, step):
            here = self._at[position]
            for cue in here:
                key, name = cue.role
                veto = self._vetoes.get(name) if key in _CUE_KEYS else None
                if not veto or name in stopped or mention.role.owner not in veto.events:
                    continue
                near_key, reach = ("before", veto.reach_before) if step < 0 else ("after", veto.reach_after)
                is_close = key == near_key and is_near and words <= reach
                is_wide = key == "anywhere" or (key == "heading" and step < 0)
                if is_close or (is_wide and (is_near or not is_done)):
                    yield cue
            if "stopped_by" in self._keys[position]:
                stopped.update(match.role.owner for match in here if match.role.key == "stopped_by")
            if self._has(position, "clause_ends") and not (is_procedure and self._joins_list(position)):
                is_near = False
            if not self._is_procedure(position):
                words += _WORDS.get(self._tokens[position].kind, 1.0)
            elif step > 0 and not is_procedure:
                # In "cardiac arrest CPR not attempted" the veto belongs to the CPR.
                is_near = False

    def _is_filler(self, position: int) -> bool:
        return self._tokens[position].kind == "mark" or self._has(position, "fillers", "done", *EVENT_KEYS)

"""What a text that is not a plain number says under a listed numeric item: a number, a finding or a fault."""

import re
from functools import cache
from typing import NamedTuple

import polars as pl

from edrisk.values import coma_scale
from edrisk.values.annotated import Amount, NumberFinder, Subject, Unclear, size_of, whole_words
from edrisk.values.results import NO_RESULT, SPOILED, UNMEASURABLE, UNREADABLE, ValueRules
from edrisk.values.spelling import tidy_words
from edrisk.values.vocabulary import Vocabulary

LONGEST_TEXT = 1_000

_DENIAL = r"(?:(?<![a-z])(?:no|not|nil|never|without|denies)(?: \w+)?(?: n?or)? |无|未见|没有|不)"
# A letter O for a zero, or a stray key between digits: the digits before it are not the number.
_SLIP = re.compile(r"[0-9]o(?![a-z2])|[0-9][#$&_?!][0-9]")


class Reading(NamedTuple):
    """What a text says under an item: digits, a category or a reason. All None if the item adds nothing to it."""

    digits: str | None = None
    second: str | None = None
    bound: str | None = None
    inline_unit: str | None = None
    category: str | None = None
    reason: str | None = None
    no_result_kind: str | None = None


class ChartReader:
    """Reads tidied texts under the items that they were charted for, by values.toml and items.toml."""

    def __init__(self, values: ValueRules, items: Vocabulary) -> None:
        self._of_item = cache(lambda subject: _ItemReader(values, items, subject))

    def read(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A `Reading` per row of `rows`, which has key, is_pair, tidy and is_absent (the text says "no result")."""
        readings = [
            self._of_item(Subject(key, is_pair)).read(text, is_absent)
            for key, is_pair, text, is_absent in rows.select("key", "is_pair", "tidy", "is_absent").iter_rows()
        ]
        return pl.DataFrame(readings, schema=dict.fromkeys(Reading._fields, pl.String), orient="row")


class _ItemReader:
    def __init__(self, values: ValueRules, items: Vocabulary, subject: Subject) -> None:
        def pattern(words: list[str]) -> re.Pattern[str]:
            return re.compile(whole_words(tidy_words(words)))

        self._key, self._numbers = subject.key, NumberFinder(values, items, subject)
        findings = [each for each in values.findings.values() if each.items is None or subject.key in each.items]
        self._findings = {phrase: each.category for each in findings for phrase in tidy_words(each.phrases)}
        self._finding = re.compile(f"({whole_words(self._findings)})|{_DENIAL}{whole_words(self._findings)}")
        self._fault = re.compile(f"({pattern(values.remarks.faults).pattern})|{_DENIAL}\\w+")
        self._obstacle, self._not_attempted = pattern(values.remarks.obstacles), pattern(values.not_attempted)
        steps = values.scale_steps.get(subject.key, [])
        self._steps = {word: str(score) for score, words in enumerate(steps, 1) for word in tidy_words(words)}

    def read(self, text: str, is_absent: bool) -> Reading:
        if len(text) > LONGEST_TEXT:
            return Reading()
        if any(self._fault.findall(text)):
            return Reading(reason=NO_RESULT, no_result_kind=SPOILED)
        if _SLIP.search(text):
            return Reading(reason=UNREADABLE)
        if step := self._steps.get(text.rstrip(".")):
            return Reading(step)
        findings = {self._findings[phrase] for phrase in self._finding.findall(text) if phrase}
        is_excused = bool(self._not_attempted.search(text))
        if findings and (is_excused or self._obstacle.search(text)):
            findings, is_absent = set(), True
            otherwise = Reading(reason=NO_RESULT, no_result_kind=None if is_excused else SPOILED)
        else:
            otherwise = Reading(reason=NO_RESULT) if is_excused else Reading()
        # A number beside "no pulse" is the monitor's or an earlier one. Only in "60/unrecordable" is it the value.
        if UNMEASURABLE in findings and not re.match(r"[^0-9]{0,5}[1-9][0-9]+ ?/ ?[^0-9 ]", text):
            return Reading(category=UNMEASURABLE)
        try:
            amount = self._amount(text, is_absent or is_excused)
        except Unclear:
            return otherwise if is_absent and not re.match(r"\W*[0-9]", text) else Reading(reason=UNREADABLE)
        # Forms that insist on a number are given a zero beside the reason for having none.
        if amount and not ((is_absent or is_excused) and size_of(amount.digits or "0") == 0):
            return Reading(*amount)
        if len(findings) == 1:
            return Reading(category=findings.pop())
        return otherwise if is_absent or is_excused else Reading(reason=UNREADABLE)

    def _amount(self, text: str, needs_lead_in: bool) -> Amount | None:
        if self._key != coma_scale.TOTAL and self._key not in coma_scale.PARTS:
            return self._numbers.find(text, needs_lead_in=needs_lead_in)
        parts, rest = coma_scale.split_parts(text)
        if parts is None:
            raise Unclear
        if self._key in parts:
            return Amount(str(parts[self._key]))
        written = self._numbers.find(re.sub(r"; +\)? ?/ ?15", ";", rest), needs_lead_in=needs_lead_in)
        # Those who add nothing for a tube write the lowest score as 2T.
        if written and written.digits == "2" and re.search("2 ?t", text):
            written = None
        if len(parts) < len(coma_scale.PARTS):
            return written
        total = sum(parts.values())
        if written and total - size_of(written.digits or "") not in ((0, 1) if "t" in text else (0,)):
            raise Unclear
        return written or Amount(str(total))

"""Finds an item's own number among remarks and other numbers, as in "88% on 15L NRB at 10:15"."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from edrisk.values.oxygen import DEVICE
from edrisk.values.results import LONGEST_UNIT, ValueRules
from edrisk.values.spelling import tidy_words
from edrisk.values.vocabulary import Vocabulary

# Above this many litres a minute, a bare "L" after a saturation is the flag for low.
HIGHEST_WALL_FLOW = 15
# A high-flow cannula gives no more litres a minute, and a Venturi mask no higher percentage.
HIGHEST_DEVICE_SETTING = 60
MASK_PERCENTAGES = (24, 28, 30, 31, 35, 40, 45, 50, 60)

_NUMBER = r"(?:(?<![\w.,)])[.,])?[0-9]+(?:[.,][0-9]+)*(?:e[-+]?[0-9]+)?"
# The digit of SpO2, HCO3 or HbA1c begins no number.
_AMOUNT = re.compile(
    rf"(?!(?<=o)[234](?![0-9]|[.,/][0-9])|(?<=a)1c)(?P<first>{_NUMBER})"
    rf"(?:t?(?: ?[/\\] ?| over | out of )(?P<second>{_NUMBER})(?![0-9]| ?l(?:pm|/min|$))(?:/(?P<third>{_NUMBER}))?"
    rf"|(?P<range>[-~]{_NUMBER}))?"
)
_TIMES_AND_REFERENCES = re.compile(
    r"(?<![0-9.,])(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}t?|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:19|20)[0-9]{2}"
    r"|(?<![a-z])[0-9]{1,2}(?::[0-9]{1,3})+)(?![0-9]|[.,/][0-9])"
    rf"|[(\[] ?{_NUMBER} ?[-~] ?{_NUMBER}[^()\[\]0-9]*[)\]]"
)
_UNIT_END = re.compile(r"(?<=\S)(?![a-z0-9/μ])")
_SLASHED = re.compile(r"(?:[^\W\d_]|#)*/[0-9.]*[^\W\d_][\w/.^]*(?<!\.)")
_UNIT_ANYWHERE = re.compile(rf"(?<![a-zμ])(?:{_SLASHED.pattern}|°[cf]|fahrenheit|celsius|kpa|mg%)")
_DEVICE_FOLLOWS = re.compile(rf" ?(?:via |by |of )?(?:{DEVICE})")
_ENDS_IN_DEVICE = re.compile(rf"(?:{DEVICE})(?: at| @|:)? ?$")
_CODE_LETTER = re.compile(r"(?<![a-z])[a-z]$")
_FHIR_COMPARATOR = re.compile(r"comparator\W+?([<>])|^([lg])[te] ?-?[0-9][^/]*$")
_BOUND_AFTER = re.compile(r" ?(?:(以上|\+|or (?:more|above|higher|greater))|以下|or (?:less|below|lower))")
_PUNCTUATION = " :=~≈?\"'([*!↑↓▲▼.,;^|#-+>→"


class Subject(NamedTuple):
    """The item under which a text stands."""

    key: str
    is_pair: bool


class Amount(NamedTuple):
    """A number's digits as they were written, with their sign; and a pair's `second` half, a `bound` and a `unit`."""

    digits: str | None
    second: str | None = None
    bound: str | None = None
    unit: str | None = None


class Unclear(Exception):
    """The text holds a number that may be the value, but not one that must be."""


class _Candidate(NamedTuple):
    match: re.Match[str]
    before: str
    after: str
    unit: str | None
    is_own_unit: bool

    @property
    def size(self) -> float:
        return size_of(self.match["first"])


def size_of(digits: str) -> float:
    """The digits as a number, with a comma taken for a decimal mark, or NaN. It serves only to compare numbers."""
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return math.nan


def whole_words(words: Iterable[str]) -> str:
    """A pattern for any of the words, longest first, that does not match inside a longer Latin word."""
    patterns = [
        "(?<![a-z])" * ("a" <= word[0] <= "z") + re.escape(word) + "(?![a-z])" * ("a" <= word[-1] <= "z")
        for word in sorted(set(words), key=lambda word: (-len(word), word))
    ]
    return f"(?:{'|'.join(patterns) or '(?!)'})"


class NumberFinder:
    """Finds one item's value in tidied texts. A number is passed over only where the words say it is something else."""

    def __init__(self, values: ValueRules, items: Vocabulary, subject: Subject) -> None:
        remarks = values.remarks
        self._units, self._items, self._subject = values.units, items, subject
        self._possible = items.entries[subject.key].possible or (0, math.inf)
        self._is_scale, self._is_saturation = subject.key in remarks.scales, subject.key in remarks.saturations
        self._own_words = set(tidy_words(remarks.own_words.get(subject.key, [])))
        self._bounds = values.bound_words
        self._not_units = set(tidy_words(remarks.not_units))

        def others(words: list[str]) -> str:
            return whole_words(set(tidy_words(words)) - self._own_words)

        lead_ins = whole_words([*tidy_words([*remarks.lead_ins, *values.flags]), *self._own_words])
        self._lead_in, self._ends_in_lead_in = re.compile(lead_ins), re.compile(f"{lead_ins}$")
        self._ends_in_link = re.compile(f"{others(remarks.links)}$")
        self._ends_in_doubt = re.compile(f"{others(remarks.doubts)}$")
        self._ends_in_bound = re.compile(f"(?<!-)({whole_words(self._bounds)}) ?$")
        self._introduces_other = re.compile(
            rf"{others(remarks.before_other_numbers)}[ .:=#]*$|{others(remarks.other_times)}(?:(?!now)[^,;()])*\(?$"
        )
        self._names_other = re.compile(f"[ (-]*{others(remarks.after_other_numbers)}(?!/)")
        self._other_time_follows = re.compile(rf"[ (]*{others(remarks.other_times)}(?: night| time)? ?(?:$|[,;.)])")
        self._per_litre = set(tidy_words(remarks.per_litre))
        self._unit_word = re.compile(others(remarks.unit_words))
        self._unit_at = lru_cache(maxsize=10_000)(self._find_unit)
        self._label_before = lru_cache(maxsize=10_000)(items.named_last)

    def find(self, text: str, *, needs_lead_in: bool = False) -> Amount | None:
        """The value, or None if no number in the text can be it. Raises `Unclear` if it is not plain which is.

        With `needs_lead_in`, words before the number must end in a listed lead-in or in the item's name.
        """
        text = _TIMES_AND_REFERENCES.sub(" ; ", text)
        candidates = list(self._candidates(text))
        if not candidates:
            return None
        value, *rivals = candidates
        if not all(self._only_accompanies(rival, value) for rival in rivals):
            raise Unclear
        before = self._ends_in_bound.sub("", value.before)
        unit = self._unit(value)
        if not self._is_introduced(value, before.rstrip(_PUNCTUATION), unit, needs_lead_in):
            raise Unclear
        first, second = self._halves(value, self._sign(before))
        return Amount(first, second, self._bound(value, text), unit)

    def _candidates(self, text: str) -> Iterator[_Candidate]:
        position, is_first, follows_other = 0, True, False
        while match := _AMOUNT.search(text, position):
            unit, length = self._unit_at(text[match.end() : match.end() + LONGEST_UNIT])
            is_own = unit is not None and self._items.conversion(self._subject.key, unit) is not None
            before, position = text[position : match.start()], match.end() + length
            candidate = _Candidate(match, before, text[position:], unit, is_own)
            # The end of "target 88 - 92" belongs with its start.
            follows_other = (follows_other and before.strip() in ("-", "~", "to", "至")) or self._is_other(
                candidate, is_first
            )
            if not follows_other:
                is_first = False
                yield candidate

    def _find_unit(self, tail: str) -> tuple[str | None, int]:
        """The unit with which the text after a number starts, listed or not, and the length that it takes."""
        start = len(tail) - len(tail.lstrip(" ([^"))
        rest = tail[start:]
        for end in reversed([boundary.start() for boundary in _UNIT_END.finditer(rest)]):
            written = rest[:end]
            if written in self._own_words:
                return None, start + end
            if written in self._per_litre:
                return self._units.spell(f"{written}/l"), start + end
            is_word = written in self._not_units and not self._items.conversion(self._subject.key, written)
            if not written.isdigit() and not is_word and self._units.is_listed(written):
                return self._units.spell(written), start + end
        if (slashed := _SLASHED.match(rest)) and not self._is_remark(slashed[0]):
            return self._units.spell(slashed[0]), start + slashed.end()
        return None, 0

    def _is_remark(self, slashed: str) -> bool:
        """Whether words around a slash are shorthand, as in R/A, AF/RVR and 60/doppler, and not a unit."""
        words = slashed.split("/")
        if self._unit_word.fullmatch(words[0]):
            return False
        is_half = not words[0] and (self._subject.is_pair or bool(re.fullmatch("[0-9]+l", words[1])))
        is_known = any(len(word.encode()) > 1 and self._lead_in.fullmatch(word) for word in words)
        return is_half or is_known or words[0] == "w" or all(len(word) == 1 for word in words)

    def _is_other(self, candidate: _Candidate, is_first: bool) -> bool:
        """Whether the words around the number say that it is a time, a dose, a setting or another item."""
        match, before = candidate.match, candidate.before
        if self._introduces_other.search(before) or self._is_oxygen_setting(candidate, is_first):
            return True
        label = self._label_before(before)
        is_led_in = self._subject.key in label or self._ends_in_lead_in.search(before.rstrip(_PUNCTUATION))
        if not is_led_in and (label or (match[0].isdigit() and _CODE_LETTER.search(before))):
            return True
        if self._other_time_follows.match(candidate.after):
            return True
        if candidate.is_own_unit or (match["second"] and (is_first or self._subject.is_pair)):
            return False
        if named := self._names_other.match(match.string, match.end()):
            # In "60 MAP 41" and "160 x2" the word belongs to the next number.
            may_lead = self._label_before(named[0]) or self._introduces_other.search(named[0])
            if not (may_lead and re.match("[ :=]*[0-9]", match.string[named.end() :])):
                return True
        is_extension = match[0].isdigit() and len(match[0]) >= 4 and candidate.size > self._possible[1]
        has_other_unit = candidate.unit not in (None, "L") and self._is_surely_unit(candidate.unit or "")
        return not is_first and (is_extension or has_other_unit or bool(match["third"]))

    def _is_oxygen_setting(self, candidate: _Candidate, is_first: bool) -> bool:
        """Whether it is the number of "15L", "NRB 15" or "40% Venturi", under an item that is not the oxygen given."""
        match, size = candidate.match, candidate.size
        if "oxygen" in self._own_words or not size <= HIGHEST_DEVICE_SETTING:
            return False
        before_device = bool(_DEVICE_FOLLOWS.match(candidate.after))
        after_device = bool(_ENDS_IN_DEVICE.search(candidate.before))
        if candidate.unit == "%":
            after_flow = re.search(r"[0-9] ?l(?:pm|/min)?[ ,/]*$", match.string[: match.start()])
            return (
                self._is_saturation and size in MASK_PERCENTAGES and bool(before_device or after_device or after_flow)
            )
        if candidate.unit == "L" and not candidate.is_own_unit:
            touches = match.string[match.end()] == "l"
            is_flow = size <= HIGHEST_WALL_FLOW and (self._is_saturation or (touches and not is_first))
            return is_flow or before_device or after_device
        return after_device and (self._is_saturation or not is_first) and not candidate.is_own_unit

    def _is_surely_unit(self, written: str) -> bool:
        return self._units.is_listed(written) or bool(self._unit_word.fullmatch(written.split("/")[0]))

    def _only_accompanies(self, rival: _Candidate, value: _Candidate) -> bool:
        """Whether a later number is a mean pressure, a reference limit, or the value again, in any unit."""
        if (rival.match[0], rival.unit) == (value.match[0], value.unit) and not rival.before.endswith("-"):
            return True
        is_bracketed = rival.before.strip() in ("(", "[")
        if self._subject.is_pair and value.match["second"] and not rival.match["second"]:
            return is_bracketed and size_of(value.match["second"]) <= rival.size <= value.size
        if re.search(r"[(\[] ?[<>≤≥]=? ?$", rival.before):
            return True
        sizes = [
            each.size * conversion.factor + conversion.offset
            for each in (value, rival)
            if each.unit and (conversion := self._items.conversion(self._subject.key, each.unit))
        ]
        return len(sizes) == 2 and rival.unit != value.unit and math.isclose(*sizes, rel_tol=0.03)

    def _is_introduced(self, value: _Candidate, words: str, unit: str | None, needs_lead_in: bool) -> bool:
        """A bare whole number after an unknown word, as in "tube 2", is not taken for the value."""
        match = value.match
        # HL7's <> is "not equal to", and tidying has turned ² into ^2 and ¾ into digits around a fraction slash.
        if self._ends_in_doubt.search(words) or value.before.endswith(("<>", "^")) or "\u2044" in match.string:
            return False
        words = self._ends_in_link.sub("", linked := words).rstrip(_PUNCTUATION)
        if not re.search(r"\w", linked) or self._subject.key in self._label_before(words):
            return True
        # "Repeat 2h" is a time, where "2H" alone is flagged as high.
        if re.match(r" ?h\b", value.after) and match[0].isdigit() and not value.unit:
            return False
        has_shape = bool(unit and self._items.conversion(self._subject.key, unit)) or not match[0].isdigit()
        return bool(self._ends_in_lead_in.search(words)) or (has_shape and not needs_lead_in)

    def _sign(self, before: str) -> str:
        """After a word, a dash is a minus only where the item can be negative, and only if it touches the digits."""
        can_be_negative = self._possible[0] < 0
        if can_be_negative and before.endswith("- "):
            raise Unclear
        return "-" if before.endswith("-") and (can_be_negative or not re.search(r"\w", before)) else ""

    def _halves(self, value: _Candidate, sign: str) -> tuple[str | None, str | None]:
        first, second, third, span = value.match.group("first", "second", "third", "range")
        # "2+" grades a pulse or a dipstick.
        if span or (value.after.lstrip().startswith("+") and value.size <= 4):
            raise Unclear
        if self._subject.is_pair:
            if third and not size_of(second) <= size_of(third) <= value.size:
                raise Unclear
            is_lower_half = not second and value.before.rstrip().endswith("/")
            return (None, first) if is_lower_half else (sign + first, second)
        if third or (second and not (self._is_scale and size_of(second) == self._possible[1])):
            raise Unclear
        return sign + first, None

    def _bound(self, value: _Candidate, text: str) -> str | None:
        if written := self._ends_in_bound.search(value.before):
            return self._bounds[written[1]]
        if comparator := _FHIR_COMPARATOR.search(text):
            return comparator[1] or {"l": "<", "g": ">"}[comparator[2]]
        after = _BOUND_AFTER.match(value.after)
        return after and (">" if after[1] else "<")

    def _unit(self, value: _Candidate) -> str | None:
        """The unit beside the number, or else one that stands apart from it, as in "Glucose (mg/dL): 22"."""
        unit = None if value.unit == "L" and not value.is_own_unit else value.unit
        if unit is not None:
            if value.is_own_unit or "/" in unit or unit == "%":
                return unit
            raise Unclear
        remark = _AMOUNT.split(value.after, maxsplit=1)[0]
        if self._unit_word.match(start := remark.lstrip(" ([")) and not _SLASHED.match(start):
            raise Unclear
        apart = {
            self._units.spell(written)
            for written in _UNIT_ANYWHERE.findall(f"{value.before} {remark}")
            if self._is_surely_unit(written)
        }
        if len(apart) > 1:
            raise Unclear
        return next(iter(apart), None)

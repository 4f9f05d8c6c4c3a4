"""The phrases of the rule files: their small notation, and finding them in a text in linear time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count, product
from math import prod
from pathlib import Path
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.text.tokens import WILDCARDS, Token, normalise, squash, token_texts

MAX_WORDINGS = 5_000
_ROOT = 0
_CHOICE = re.compile(r"(\[[^\[\]]*\]|<[^<>]*>)")
# What a wording and its first token have in common, however the rest is cut.
_START = re.compile(r"([a-z]+|[^ -])")
_DIGIT = re.compile(r"\d")
_NOT_PLAIN = re.compile(r"[\[\]|*\\^$]")
_WILDCARD = re.compile(f"({'|'.join(sorted(WILDCARDS))})")

Phrases = tuple[str, ...]
Role = TypeVar("Role")


def rule_file(folder: Path, name: str) -> Path:
    """The path of a rule file. Raises EdriskError if it is missing."""
    path = folder / name
    if not path.is_file():
        raise EdriskError(f"{path} is missing. Restore it, or copy the original from {RULES}.")
    return path


class Notation:
    """Spells out "[a|b]" and the file's named word lists."""

    def __init__(self, path: Path, words: Mapping[str, Sequence[str]]) -> None:
        self._path = path
        self._words = {f"<{name}>": list(members) for name, members in words.items()}
        for name, members in words.items():
            for member in members:
                if not member.strip(" ") or _NOT_PLAIN.search(member) or _CHOICE.search(_WILDCARD.sub("", member)):
                    raise self.fault(f"words.{name}", f"{member!r} is not a plain word. List each wording by itself.")

    def fault(self, entry: str, problem: str) -> EdriskError:
        """An error to raise, which names this file and the entry."""
        return EdriskError(f"{self._path}: {entry}: {problem}")

    def wordings(self, entry: str, phrases: Iterable[str]) -> list[str]:
        """Every wording of the phrases. Raises EdriskError about `entry` for one that is malformed or has too many."""
        return [wording for phrase in phrases for wording in self._spell_out(entry, phrase)]

    def _spell_out(self, entry: str, phrase: str) -> list[str]:
        choices = [self._choices(entry, phrase, part) for part in _CHOICE.split(phrase)]
        if prod(map(len, choices)) > MAX_WORDINGS:
            raise self.fault(entry, f"{phrase!r} has over {MAX_WORDINGS} wordings. Write it as several phrases.")
        wordings = [" ".join(filter(None, "".join(parts).split(" "))) for parts in product(*choices)]
        if not all(wording.strip(" -_") for wording in wordings):
            raise self.fault(entry, f"{phrase!r} can be empty. Remove it, or give it a word.")
        return wordings

    def _choices(self, entry: str, phrase: str, part: str) -> list[str]:
        if part in WILDCARDS:
            return [part]
        if part in self._words:
            return self._words[part]
        if not _CHOICE.fullmatch(part):
            if _NOT_PLAIN.search(part):
                raise self.fault(entry, f"{phrase!r} is not a plain phrase. Write choices as [one|other].")
            return [part]
        if part.startswith("<"):
            raise self.fault(entry, f"{phrase!r} uses {part}, which is not a list under [words]. Add or correct it.")
        return [
            wording
            for choice in part[1:-1].split("|")
            for wording in (self._spell_out(entry, choice) if choice else [""])
        ]


class Match(NamedTuple, Generic[Role]):
    """A wording found at the tokens from `start` up to, but not including, `end`."""

    start: int
    end: int
    role: Role
    wording: str

    def covers(self, other: "Match[Role]") -> bool:
        """Whether the other's tokens are all among this one's."""
        return self.start <= other.start and other.end <= self.end


def normal_forms(wordings: Sequence[str]) -> list[str]:
    """Each wording as `normalise` spells it, in order."""
    return pl.select(normalise(pl.lit(pl.Series(wordings, dtype=pl.String)))).to_series().to_list()


def token_keys(normal: str) -> tuple[str, ...]:
    """A normalised wording's tokens, with each wildcard such as <number> kept whole."""
    # The wordings share few words, and only a code, which has a digit, is read across a space.
    pieces = [normal] if _DIGIT.search(normal) else normal.split(" ")
    return tuple(chain.from_iterable(map(_piece_keys, pieces)))


@lru_cache(maxsize=8_192)
def _piece_keys(normal: str) -> tuple[str, ...]:
    keys: list[str] = []
    for part in _WILDCARD.split(normal):
        keys += [part] if part in WILDCARDS else token_texts(part)
    return tuple(keys)


@lru_cache(maxsize=8_192)
def _starts(spellings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(found[0] for found in map(_START.search, spellings) if found)


def may_contain(normal: pl.Expr, wordings: Iterable[str]) -> pl.Expr:
    """True for every text with one of the wordings, and for some without."""
    needles = _needles(tuple(wordings))
    return squash(normal).str.contains_any(pl.lit(needles).implode()) if len(needles) else pl.lit(False)


@lru_cache(maxsize=16)
def _needles(wordings: tuple[str, ...]) -> pl.Series:
    literals = {max(_WILDCARD.split(form)[::2], key=len) for form in normal_forms(wordings)}
    return pl.select(squash(pl.lit(pl.Series(sorted(literals), dtype=pl.String)))).to_series()


class PhraseBook(Generic[Role]):
    """Wordings and the role of each, as a tree of tokens.

    Its nodes are numbers: with an object for each, garbage collection took most of the time to build it. A branch is
    grown when a text first needs it, since a night needs few.
    """

    def __init__(self, entries: Sequence[tuple[str, Role]]) -> None:
        # For each token, the nodes that it leads from, and to.
        self._steps: dict[str, dict[int, int]] = defaultdict(dict)
        self._ends: dict[int, tuple[tuple[str, Role], ...]] = {}
        self._entries, self._nodes, self._growing = list(entries), count(_ROOT + 1), Lock()
        wordings = pl.DataFrame({"normal": [wording for wording, _ in entries]}, {"normal": pl.String})
        normal = pl.col("normal")
        branches = (
            wordings.select(normalise(normal))
            .with_row_index()
            .group_by(start=normal.str.extract(_START.pattern))
            .agg("index", normal)
        )
        # By how they start, the places and normal forms of the wordings that are not in the tree yet.
        self._waiting = {start: (places, normals) for start, places, normals in branches.iter_rows()}

    def _grow(self, start: str) -> None:
        with self._growing:
            for place, normal in zip(*self._waiting.get(start, ((), ())), strict=True):
                node, entry = _ROOT, self._entries[place]
                for key in token_keys(normal):
                    node = self._steps[key].setdefault(node, next(self._nodes))
                if all(role != entry[1] for _, role in self._ends.get(node, ())):
                    self._ends[node] = (*self._ends.get(node, ()), entry)
            # Only now, so that no other thread reads half a branch.
            self._waiting.pop(start, None)

    def find(self, tokens: Sequence[Token]) -> list[Match[Role]]:
        """Every match, overlapping ones too, in order of where they end and then of where they start."""
        matches: list[Match[Role]] = []
        begun: list[tuple[int, int]] = []
        for position, token in enumerate(tokens):
            spellings = token.spellings
            for beginning in _starts(spellings):
                if beginning in self._waiting:
                    self._grow(beginning)
            steps = list(filter(None, map(self._steps.get, spellings)))
            begun.append((position, _ROOT))
            begun = [(start, step[node]) for start, node in begun for step in steps if node in step]
            for start, node in begun:
                for wording, role in self._ends.get(node, ()):
                    matches.append(Match(start, position + 1, role, wording))
        return matches

"""Finds rescue and death in clinical records, and arrival in arrest in complaints."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

import polars as pl

from edrisk.core.recent_results import RecentResults
from edrisk.settings.base import Section, read_toml
from edrisk.text.clauses import EVENT_KEYS, Clauses, Found, Role
from edrisk.text.codes import CodeTable, listed_codes, read_code
from edrisk.text.event_file import EventFile, EventGroup, Veto
from edrisk.text.forms import read_form
from edrisk.text.phrases import Notation, PhraseBook, may_contain, rule_file
from edrisk.text.tokens import Token, normalise, tokenise

NOT_TICKED = "(box not ticked)"
_ARRIVAL = "arrival"
_NOT_PHRASES = ("events", "codes")


class EventRules:
    """events.toml, compiled. Making one raises EdriskError, naming the entry, if the file is faulty."""

    def __init__(self, path: Path) -> None:
        self._file = file = read_toml(path, EventFile)
        notation = Notation(path, file.words)
        sections: list[tuple[str, str, Section]] = [
            *((f"events.{name}", name, group) for name, group in file.events.items()),
            *((f"clues.{name}", name, clue) for name, clue in file.clues.items()),
            *((f"vetoes.{name}", name, veto) for name, veto in file.vetoes.items()),
            ("reading", "", file.reading),
            (_ARRIVAL, _ARRIVAL, file.arrival),
        ]
        self._wordings = [
            (Role(key, owner), notation.wordings(f"{table}.{key}", phrases))
            for table, owner, section in sections
            for key, phrases in section
            if isinstance(phrases, tuple) and key not in _NOT_PHRASES
        ]
        self._book = PhraseBook([(wording, role) for role, wordings in self._wordings for wording in wordings])
        self._arrest_codes = listed_codes(notation, "arrival.codes", file.arrival.codes)
        self._classified, self._arrests = RecentResults(self._classify), RecentResults(self._arrived_in_arrest)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Compile the events.toml of a folder of rules."""
        return cls(rule_file(folder, "events.toml"))

    def wordings(self, key: str) -> list[str]:
        """Every wording under one key of events.toml, such as "phrases"."""
        return [wording for role, wordings in self._wordings if role.key == key for wording in wordings]

    def classify(self, texts: pl.Series) -> pl.DataFrame:
        """A row per text with an event phrase: `text`, `kind`, `phrase` and `veto`.

        `kind` is `rescue` or `death`, or null where every mention is vetoed. `phrase` and `veto` are the rules' words
        and never the text's, so a report may show them.
        """
        return self._classified(texts.cast(pl.String).to_frame("text"))

    def _classify(self, texts: pl.DataFrame) -> pl.DataFrame:
        groups = self._file.events
        rows = []
        for text, tokens, unticked in self._candidates(texts, groups, self.wordings("hints")):
            matches = self._book.find(tokens)
            verdicts = list(_verdicts(tokens, matches + self._supported_hints(matches), groups, self._file.vetoes))
            if unticked and not verdicts:
                offered = _verdicts(unticked, self._book.find(unticked), groups, {})
                verdicts = [(kind, phrase, NOT_TICKED) for kind, phrase, _ in offered]
            if verdicts:
                kind, phrase, veto = min(verdicts, key=lambda verdict: (verdict[2] is not None, verdict[0] != "death"))
                rows.append((text, None if veto else kind, phrase, veto))
        return pl.DataFrame(rows, schema=dict.fromkeys(["text", "kind", "phrase", "veto"], pl.String), orient="row")

    def arrived_in_arrest(self, complaints: pl.Series) -> pl.DataFrame:
        """`text` and `phrase` for each complaint that shows arrival in arrest, just resuscitated from it, or dead."""
        return self._arrests(complaints.cast(pl.String).to_frame("text"))

    def _arrived_in_arrest(self, complaints: pl.DataFrame) -> pl.DataFrame:
        groups = {name: group for name, group in self._file.events.items() if group.is_arrest}
        vetoes = {
            name: veto.model_copy(update={"events": (*veto.events, _ARRIVAL)}) if groups.keys() & veto.events else veto
            for name, veto in self._file.vetoes.items()
            if veto.in_complaints
        }
        groups[_ARRIVAL] = EventGroup(kind="rescue")
        codes = CodeTable(self._arrest_codes)
        rows = []
        for text, tokens, _ in self._candidates(complaints, groups, [code.category for code in self._arrest_codes]):
            verdicts = _verdicts(tokens, self._book.find(tokens), groups, vetoes)
            phrases = [phrase for _, phrase, veto in verdicts if veto is None]
            phrases += [listed for code in map(read_code, _listed(tokens)) if code and (listed := codes.get(code))]
            if phrases:
                rows.append((text, phrases[0]))
        return pl.DataFrame(rows, schema=dict.fromkeys(["text", "phrase"], pl.String), orient="row")

    def _candidates(
        self, texts: pl.DataFrame, groups: dict[str, EventGroup], others: list[str]
    ) -> Iterator[tuple[str, list[Token], list[Token]]]:
        """Each text that may hold a phrase, its tokens, and those of its unticked options."""
        wordings = [some for role, some in self._wordings if role.key in EVENT_KEYS and role.owner in groups]
        # A line left to write on is an answer, and normalising would drop it.
        marked = pl.col("text").str.replace_all(r"([:：] *)_{2,}[_:/ ]*", "$1 blank, ")
        # The search is compiled anew for each chunk.
        frame = texts.rechunk().with_columns(normal=normalise(marked))
        for text, normal in frame.filter(may_contain(pl.col("normal"), chain(*wordings, others))).iter_rows():
            said, unticked = read_form(normal)
            # The closing line break lets a rule ask for the end of a sentence.
            yield text, tokenise(said + "\n"), tokenise(unticked + "\n") if unticked else []

    def _supported_hints(self, matches: list[Found]) -> list[Found]:
        """The hints whose support is in the record too, as phrases of their event groups."""
        supported = {match.role.owner for match in matches if match.role.key == "support"}
        if not supported:
            return []
        supported -= {match.role.owner for match in matches if match.role.key == "not_with"}
        return [
            match._replace(role=Role("phrases", self._file.clues[match.role.owner].event))
            for match in matches
            if match.role.key == "hints" and match.role.owner in supported
        ]


def _verdicts(
    tokens: list[Token], matches: list[Found], groups: dict[str, EventGroup], vetoes: dict[str, Veto]
) -> Iterator[tuple[str, str, str | None]]:
    matches = [m for m in matches if m.role.key not in EVENT_KEYS or m.role.owner in groups]
    if any(match.role.key in EVENT_KEYS for match in matches):
        clauses = Clauses(tokens, matches, groups, vetoes)
        for mention in clauses.mentions:
            yield groups[mention.role.owner].kind, mention.wording, clauses.veto(mention)


def _listed(tokens: list[Token]) -> Iterator[str]:
    """Codes, and numbers that stand between punctuation: the 798 of "glucose 798" is no code."""
    for position, token in enumerate(tokens[:-1]):
        if token.kind == "code" or tokens[position - 1].kind == tokens[position + 1].kind == "mark":
            yield token.text

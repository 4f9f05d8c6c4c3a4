"""Names the terms in one sentence of a diagnosis or complaint list."""

from collections.abc import Sequence
from typing import NamedTuple

from edrisk.text.codes import Code, CodeTable, encounter, join_lettered, listed_codes, read_code
from edrisk.text.list_entries import CUE_TABLES, Item, Role, Span, cut_items, longest_spans
from edrisk.text.merging import LINK, TITLE, Merger
from edrisk.text.names import WORD, NameIndex, word_entries
from edrisk.text.phrases import Notation, PhraseBook
from edrisk.text.synonyms import Synonyms
from edrisk.text.term_file import TermFile
from edrisk.text.titles import Titles, editions, load_titles, sequel_key, title_words
from edrisk.text.tokens import Token, tokenise

# These make history of anything but an arrest: "s/p arrest" and "心肺复苏术后" are today's.
_RECENT = ("recent", "recent_after")


class Finding(NamedTuple):
    """A term that a sentence names. It `is_known` if synonyms.csv lists it."""

    term: str
    is_denied: bool
    is_history: bool
    is_known: bool


class DiagnosisReader:
    """Reads normalised sentences by terms.toml and synonyms.csv. Nothing that states today's outcome becomes a term."""

    def __init__(
        self, file: TermFile, notation: Notation, synonyms: Synonyms, events: Sequence[tuple[str, Role]]
    ) -> None:
        self._outcome, self._as_history, self._terms = file.outcome, file.history.terms, synonyms.terms
        self._broader = file.broader
        self._history_terms = {file.outcome.past_arrest, *self._as_history.values()}
        for term in (*self._history_terms, *self._as_history, file.outcome.family_sudden_death):
            if term not in self._terms:
                raise notation.fault(
                    repr(term), "this is not a term of synonyms.csv. Add it there, or correct it here."
                )
        entries = [
            (wording, Role(table, key))
            for table in ("outcome", "lists", *CUE_TABLES)
            for key, phrases in getattr(file, table)
            if isinstance(phrases, tuple) and key not in ("codes", "encounters")
            for wording in notation.wordings(f"{table}.{key}", phrases)
        ]
        stated = {wording: role for wording, role in entries if role.table == "outcome"}
        entries += events
        # A synonym of an outcome states the outcome too.
        outcomes = {wording: role for wording, role in reversed(entries) if role.table == "outcome"}
        meanings = {wording: outcomes.get(term, Role("term", term)) for wording, term in synonyms.wordings.items()}
        entries += meanings.items()
        if file.names:
            entries += word_entries(file.names, notation)
            entries += [(wording, LINK) for wording in notation.wordings("names.links", file.names.links)]
        self._book = PhraseBook(entries)
        self._index = NameIndex(file.names, meanings | stated, self._book.find) if file.names else None
        self.titles = _titles(file, notation)
        self._past_encounters = file.history.encounters
        self.wordings_with_commas = [wording for wording, _ in entries if "," in wording.strip(",")]
        self.names = {wording: term for wording, term in synonyms.wordings.items() if term not in outcomes}
        lettered = notation.wordings("codes.lettered", file.codes.lettered)
        self._lettered = {code.full for code in listed_codes(notation, "codes.lettered", lettered)}
        self._code_terms = CodeTable(synonyms.codes)
        self._code_tables = CodeTable(
            {
                code: table
                for table in (*CUE_TABLES, "outcome")
                for code in listed_codes(notation, f"{table}.codes", getattr(file, table).codes)
            }
            | {code: "outcome" for code, term in synonyms.codes.items() if term in outcomes}
        )

    def read(self, sentence: str) -> tuple[list[Finding], bool]:
        """The findings, and whether any word of the sentence could bear on its neighbours across a comma."""
        sentence = join_lettered(sentence, self._lettered)
        tokens = tokenise(sentence)
        spans = longest_spans(tokens, [match for match in self._book.find(tokens) if match.role.table != WORD])
        is_binding = any(span.cues or span.separator == "versus" or LINK in span.roles for span in spans)
        if self._index:
            spans = Merger(tokens, spans, self._index, self.titles, self._meaning).merged()
        has_outcome = any(span.key_in("outcome") for span in spans)
        findings = [finding for item in cut_items(spans) for finding in self._findings(item, tokens, sentence)]
        if has_outcome:
            # The rest of "cardiac arrest, out of hospital" would give the outcome away.
            findings = [finding for finding in findings if finding.is_known]
        findings += [
            finding._replace(term=term, is_known=term in self._terms)
            for finding in findings
            if not finding.is_denied
            for term in self._broader.get(finding.term, ())
        ]
        if self._index and any(token.kind in ("word", "character") for token in tokens):
            # What is no name by itself may be the rest of one, as in "pain, abd".
            is_binding |= not findings or not all(finding.is_known for finding in findings)
            is_binding |= bool(self.titles and sequel_key(title_words(token.text for token in tokens)) in self.titles)
        return findings, has_outcome or is_binding

    def _meaning(self, code: Code) -> Role | None:
        if self._code_tables.get(code) == "outcome":
            return Role("outcome", "other")
        term = self._code_terms.get(code)
        return Role("term", term) if term else None

    def _findings(self, item: Item, tokens: Sequence[Token], sentence: str) -> list[Finding]:
        if item.is_under("uncertain"):
            return []
        outcomes = {key for span in item.spans if (key := span.key_in("outcome"))}
        if outcomes:
            return self._outcome_as_history(item, outcomes)
        if item.is_under("relatives"):
            named = [span.key_in("term") for span in item.spans]
            return [self._finding(term, item) for term in named if term and term == self._outcome.family_sudden_death]
        content = [span for span in item.spans if not span.is_filler]
        titled = [code for span in content if (title := span.key_in(TITLE)) and (code := read_code(title))]
        if codes := self._codes(content, tokens) or titled:
            return [finding for code in codes for finding in self._coded(code, item)]
        content = [span for span in content if span.roles or tokens[span.start].kind not in ("number", "count")]
        terms = [term for span in content if (term := span.key_in("term"))]
        # "Portal hypertension" is not hypertension: one unexplained word keeps the item as it was written.
        if len(terms) == len(content):
            return [self._finding(term, item) for term in terms]
        written = [s for s in item.spans if s.key_in("lists") != "durations" and tokens[s.start].kind != "mark"]
        term = sentence[tokens[written[0].start].start : tokens[written[-1].end - 1].end] if written else ""
        return [self._finding(term, item)] if len(term.encode()) > 1 else []

    def _outcome_as_history(self, item: Item, outcomes: set[str]) -> list[Finding]:
        if item.is_under("relatives"):
            is_sudden = outcomes & {"arrest", "sudden_death"}
            return [self._finding(self._outcome.family_sudden_death, item)] if is_sudden else []
        # Only its own cue makes an arrest history: "s/p arrest" and "h/o CAD, cardiac arrest" are today's.
        is_history = (
            any(cue.table == "history" and cue.key not in _RECENT for cue in item.cues) and not item.has_duration
        )
        is_denied = item.is_under("denied") and item.is_under("history")
        return (
            [self._finding(self._outcome.past_arrest, item)]
            if "arrest" in outcomes and (is_history or is_denied)
            else []
        )

    def _codes(self, content: Sequence[Span], tokens: Sequence[Token]) -> list[Code]:
        """The item's codes, when it has nothing else or the rest is their title. "B12 deficiency" has none."""
        if self._index and all(span.key_in("term") for span in content):
            # The T12 of "T12 fracture" is a vertebra.
            return []
        written = [tokens[span.start] for span in content]
        codes = [
            (token, code) for token in written if token.kind in ("code", "number") and (code := read_code(token.text))
        ]
        if len(codes) == len(written):
            return [code for _, code in codes]
        return [
            code
            for token, code in codes
            if token.kind == "code"
            and (len(token.text) > 4 or self._code_terms.get(code) or self._code_tables.get(code))
        ]

    def _coded(self, code: Code, item: Item) -> list[Finding]:
        table, term = self._code_tables.get(code), self._code_terms.get(code)
        if table == "outcome":
            return self._outcome_as_history(item, {"other"})
        if table == "uncertain" or (table == "relatives" and term != self._outcome.family_sudden_death):
            return []
        if encounter(code) in self._past_encounters:
            table = "history"
        cues = item.cues | {Role(table, "codes")} if table else item.cues
        return [self._finding(term or code.category, Item(cues=cues, carried=item.carried))]

    def _finding(self, term: str, item: Item) -> Finding:
        is_history = item.is_under("history") and term != self._outcome.family_sudden_death
        if is_history:
            term = self._as_history.get(term, term)
        return Finding(term, item.is_under("denied"), is_history or term in self._history_terms, term in self._terms)


def _titles(file: TermFile, notation: Notation) -> Titles | None:
    edition = file.codes.titles
    if edition and edition not in editions():
        raise notation.fault(
            "codes.titles", f"this release has no edition {edition!r}. Write {editions()[-1]!r}, or upgrade edrisk."
        )
    return load_titles(edition) if edition else None

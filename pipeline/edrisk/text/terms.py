"""Turns diagnoses, complaints and medication orders into terms."""

from pathlib import Path
from typing import Self

import polars as pl
from rapidfuzz import fuzz, process

from edrisk.settings.base import read_toml
from edrisk.text.codes import read_code
from edrisk.text.diagnoses import DiagnosisReader
from edrisk.text.drugs import DrugReader
from edrisk.text.events import EventRules
from edrisk.text.phrases import Notation, may_contain
from edrisk.text.synonyms import read_synonyms
from edrisk.text.term_file import TermFile
from edrisk.text.tokens import normalise

MIN_SIMILARITY = 0.85
_FLAGS = ["is_denied", "is_history", "is_known"]
_FINDINGS = pl.Schema({"piece": pl.String, "term": pl.String} | dict.fromkeys(_FLAGS, pl.Boolean))


class TermRules:
    def __init__(self, folder: Path) -> None:
        path = folder / "terms.toml"
        file = read_toml(path, TermFile)
        notation = Notation(path, file.words)
        events = EventRules.load(folder).wordings("phrases")
        self._diagnoses = DiagnosisReader(file, notation, read_synonyms(folder / "synonyms.csv"), events)
        self._drugs = DrugReader(file, notation, events)
        self._opposites = file.suggestions.opposites

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder)

    def split(self, texts: pl.Series) -> pl.DataFrame:
        """A row per text and term. Where a text both affirms and denies a term, the affirmation stands."""
        frame = texts.cast(pl.String).to_frame("text").with_row_index("row")
        sentences = _cut(frame.select("row", piece=normalise(pl.col("text"))), r"[^;|\n。]+").with_row_index("sentence")
        # Lists repeat their items far more often than they repeat whole, so each item is read once, and a
        # sentence is read whole only where its items bear on each other.
        pieces = _cut(sentences, "[^,]+")
        piece_findings, binding = self._read(pieces["piece"])
        is_whole = pl.col("sentence").is_in(pieces.filter(pl.col("piece").is_in(binding))["sentence"].implode())
        is_whole |= may_contain(pl.col("piece"), self._diagnoses.wordings_with_commas)
        whole = sentences.filter(is_whole & pl.col("piece").str.contains(",", literal=True))
        found = pl.concat(
            [
                pieces.join(whole, on="sentence", how="anti").join(piece_findings, on="piece"),
                whole.join(self._read(whole["piece"])[0], on="piece"),
            ]
        )
        return (
            found.sort("row", "term", "is_denied", "is_history")
            .unique(["row", "term"], keep="first", maintain_order=True)
            .join(frame, on="row", maintain_order="left")
            .select("text", "term", *_FLAGS)
        )

    def _read(self, pieces: pl.Series) -> tuple[pl.DataFrame, list[str]]:
        rows, binding = [], []
        for piece in pieces.unique():
            findings, is_binding = self._diagnoses.read(piece)
            rows += [(piece, *finding) for finding in findings]
            if is_binding:
                binding.append(piece)
        return pl.DataFrame(rows, schema=_FINDINGS, orient="row"), binding

    def medications(self, texts: pl.Series) -> pl.DataFrame:
        """A row per text and drug that it gives."""
        frame = texts.cast(pl.String).to_frame("text").with_columns(normal=normalise(pl.col("text")))
        rows = [(normal, drug) for normal in frame["normal"].unique() for drug in self._drugs.read(normal)]
        drugs = pl.DataFrame(rows, schema={"normal": pl.String, "term": pl.String}, orient="row")
        return frame.join(drugs, on="normal", maintain_order="left_right").select("text", "term")

    def suggest(self, terms: list[str]) -> list[tuple[str, str, float]]:
        """(unknown term, canonical term, similarity from 0 to 1), the most similar first."""
        names = self._diagnoses.names
        # One letter is the whole difference between two abbreviations.
        wordings = [wording for wording in names if len(wording.encode()) > 5]
        suggestions = []
        for term in dict.fromkeys(terms):
            if term in names or read_code(term):
                continue
            alike = process.extract(term, wordings, scorer=fuzz.token_sort_ratio, score_cutoff=100 * MIN_SIMILARITY)
            for wording, score, _ in alike:
                if not self._are_opposed(term, wording):
                    suggestions.append((term, names[wording], round(score / 100, 3)))
                    break
        return sorted(suggestions, key=lambda suggestion: (-suggestion[2], suggestion[0]))

    def _are_opposed(self, one: str, other: str) -> bool:
        return any(
            (first in one, second in one) != (first in other, second in other)
            and all(first in text or second in text for text in (one, other))
            for first, second in self._opposites
        )


def _cut(frame: pl.DataFrame, pattern: str) -> pl.DataFrame:
    pieces = frame.with_columns(pl.col("piece").str.extract_all(pattern)).explode("piece")
    return pieces.with_columns(pl.col("piece").str.strip_chars()).filter(pl.col("piece") != "")

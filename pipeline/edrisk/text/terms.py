"""Turns diagnoses, complaints and medication orders into terms."""

from functools import lru_cache
from pathlib import Path

import polars as pl

from edrisk.core.recent_results import RecentResults
from edrisk.settings.base import read_toml
from edrisk.text.diagnoses import DiagnosisReader
from edrisk.text.drugs import DrugReader
from edrisk.text.events import EventRules
from edrisk.text.list_entries import Role
from edrisk.text.phrases import Notation, may_contain, rule_file
from edrisk.text.suggestions import Speller
from edrisk.text.synonyms import read_synonyms
from edrisk.text.term_file import TermFile
from edrisk.text.tokens import normalise

_REMEMBERED = 10_000
_FLAGS = ["is_denied", "is_history", "is_known"]
_FINDINGS = pl.Schema({"id": pl.get_index_type(), "term": pl.String} | dict.fromkeys(_FLAGS, pl.Boolean))


class TermRules:
    """A folder's terms.toml and synonyms.csv, compiled. Making one raises EdriskError if a file is faulty.

    The phrases of `event_rules` keep the outcome out of the terms.
    """

    def __init__(self, folder: Path, event_rules: EventRules) -> None:
        path = rule_file(folder, "terms.toml")
        file = read_toml(path, TermFile)
        notation = Notation(path, file.words)
        roles = {"phrases": Role("outcome", "other"), "look_alikes": Role("lists", "plain")}
        events = [(wording, role) for key, role in roles.items() for wording in event_rules.wordings(key)]
        self._diagnoses = DiagnosisReader(file, notation, read_synonyms(rule_file(folder, "synonyms.csv")), events)
        # One night's wordings are mostly those of the night before.
        self._read_sentence = lru_cache(_REMEMBERED)(self._diagnoses.read)
        self._read_order = lru_cache(_REMEMBERED)(DrugReader(file, notation, events).read)
        self._terms, self._drugs = RecentResults(self._split), RecentResults(self._medications)
        self._suggestions = file.suggestions

    def split(self, texts: pl.Series) -> pl.DataFrame:
        """A row per text and term: `text`, `term`, `is_denied`, `is_history` and `is_known`.

        Where a text both affirms and denies a term, the affirmation stands.
        """
        return self._terms(texts.cast(pl.String).to_frame("text"))

    def _split(self, texts: pl.DataFrame) -> pl.DataFrame:
        frame = texts.with_row_index("row")
        # Chinese has no spaces within a name, so one there separates two.
        normal = normalise(pl.col("text")).str.replace_all(r"(\p{Han}) (\p{Han})", "$1,$2")
        sentences = _cut(frame.select("row", piece=normal), r"[^;|\n。]+").with_row_index("sentence")
        # Lists repeat their items far more often than they repeat whole, so each item is read once, and a
        # sentence is read whole only where its items bear on each other.
        by_item, bound = self._read(_cut(sentences, "[^,]+"))
        is_whole = pl.col("sentence").is_in(bound.implode())
        is_whole |= may_contain(pl.col("piece"), self._diagnoses.wordings_with_commas)
        whole = sentences.filter(is_whole & pl.col("piece").str.contains(",", literal=True))
        found = pl.concat([by_item.join(whole, on="sentence", how="anti"), self._read(whole)[0]])
        return (
            found.sort("row", "term", "is_denied", "is_history")
            .unique(["row", "term"], keep="first", maintain_order=True)
            .join(frame, on="row", maintain_order="left")
            .select("text", "term", *_FLAGS)
        )

    def _read(self, pieces: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """The pieces' findings, and the sentences in which a piece bears on its neighbours."""
        distinct = pieces.select("piece").unique().with_row_index("id")
        rows, binding = [], []
        for piece_id, piece in distinct.iter_rows():
            findings, is_binding = self._read_sentence(piece)
            rows += [(piece_id, *finding) for finding in findings]
            if is_binding:
                binding.append(piece_id)
        uses = pieces.join(distinct, on="piece").drop("piece")
        found = uses.join(pl.DataFrame(rows, schema=_FINDINGS, orient="row"), on="id")
        return found, uses.filter(pl.col("id").is_in(binding))["sentence"]

    def medications(self, texts: pl.Series) -> pl.DataFrame:
        """A row per text and drug that it gives."""
        return self._drugs(texts.cast(pl.String).to_frame("text"))

    def _medications(self, frame: pl.DataFrame) -> pl.DataFrame:
        drugs = [self._read_order(normal) for normal in frame.select(normalise(pl.col("text"))).to_series()]
        return frame.with_columns(term=pl.Series(drugs, dtype=pl.List(pl.String))).explode("term").drop_nulls()

    def suggest(self, terms: list[str]) -> list[tuple[str, str, float]]:
        """For each unlisted term that misspells a listed one: it, that term, and a similarity up to 1. Best first."""
        speller = Speller(self._diagnoses.names, self._suggestions, self._diagnoses.titles)
        suggestions = [(term, *found) for term in dict.fromkeys(terms) if (found := speller.suggest(term))]
        return sorted(suggestions, key=lambda suggestion: (-suggestion[2], suggestion[0]))


def _cut(frame: pl.DataFrame, pattern: str) -> pl.DataFrame:
    pieces = frame.with_columns(pl.col("piece").str.extract_all(pattern)).explode("piece")
    return pieces.with_columns(pl.col("piece").str.strip_chars()).filter(pl.col("piece") != "")

"""Cuts text into words, numbers, codes, punctuation marks and single Chinese characters."""

import re
from typing import NamedTuple

import polars as pl

_LETTER = r"[^\W\d_\u2e80-\u9fff]"
_TOKEN = re.compile(
    r"(?P<code>icd[- ]?(?:9|10)(?:-?cm)?[: ] ?[a-z]?\d[\da-z]*(?:\.[\da-z]+)?"
    # "x10 days" is a duration.
    r"|(?!x\d+ ?[dhmswy])[a-z]\d[\da][\da-z]{0,5}(?:\.[\dx][\da-z]{0,8})?(?![\da-z]))"
    r"|(?P<date>\d{4}[-/]\d\d?[-/]\d\d?|\d{4}\.\d\d?\.\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d{4}年\d\d?月\d\d?[日号])"
    r"|(?P<time>\d\d?:\d\d(?::\d\d)?(?!\d))"
    r"|(?P<year>(?:19[5-9]|20[0-4])\d(?!\.?\d))"
    r"|(?P<count>\d\d?(?!\.?\d))"
    r"|(?P<number>\d+(?:\.\d+)?)"
    rf"|(?P<word>{_LETTER}+(?:'{_LETTER}+)?)"
    r"|(?P<character>[\u3400-\u9fff])"
    # Hyphens are skipped, so that "v-tach" is "v tach".
    r"|(?P<mark>[^ -])"
)
_WILDCARDS = {
    "code": ("<code>",),
    "date": ("<date>",),
    "time": ("<time>",),
    "year": ("<year>", "<number>"),
    "count": ("<count>", "<number>"),
    "number": ("<number>",),
    "word": ("<word>",),
}
WILDCARDS = frozenset(name for names in _WILDCARDS.values() for name in names)


class Token(NamedTuple):
    """A piece of a normalised text, from the character `start` up to `end`. `kind` names a group of `_TOKEN`."""

    text: str
    kind: str
    start: int
    end: int

    @property
    def spellings(self) -> tuple[str, ...]:
        """What a phrase may say to match this token."""
        return (self.text, *_WILDCARDS.get(self.kind, ()))


def normalise(text: pl.Expr) -> pl.Expr:
    """The text in lower case, with one spelling for widths, dashes and spaces. Line breaks are kept."""
    return (
        text.str.replace_all("[①-⑳]", ";")
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\p{Cf}", "")
        .str.replace_many({"’": "'", "‐": "-", "–": "-", "\r": "\n"})
        .str.replace_all(r"(?:[^\S\n]|_)+", " ")
        .str.replace_all(" -+ |--+", " — ")
        .str.strip_chars(" ")
    )


def squash(normal: pl.Expr) -> pl.Expr:
    """Drops what tokens skip, so that a plain substring search finds every text that a phrase could match."""
    return normal.str.replace_many([" ", "-"], [""])


def token_texts(normal: str) -> list[str]:
    """The texts of `tokenise`'s tokens alone."""
    return [found[0] for found in _TOKEN.finditer(normal)]


def tokenise(normal: str) -> list[Token]:
    """The tokens of a normalised text, in order. Spaces and hyphens between them are skipped."""
    return [Token(found[0], found.lastgroup or "", *found.span()) for found in _TOKEN.finditer(normal)]

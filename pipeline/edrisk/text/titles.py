"""The titles of ICD-10-CM, ICD-10 and ICD-9-CM, each of which stands for its code.

An edition is a file of digests that `tools/icd_titles.py` made. terms.toml names the edition, so neither a released
file nor the keys below may ever change: stored models are fed through them.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import groupby
from pathlib import Path

import polars as pl

from edrisk.text.codes import Code, read_code

EDITIONS = Path(__file__).with_name("icd")
# A text is compared with the titles only as far as its opening words are those of one.
OPENING = 3
_BRITISH = re.compile(r"[ao](?=e)|(?<=o)u(?=r)")
_VAGUE = frozenset(
    ["a", "an", "the", "of", "in", "to", "nos", "nec", "unspecified", "unspec", "unsp", "other", "specified", "site",
     "left", "right", "bilateral"]
)  # fmt: skip
# Words may change places only between these: "A with B without C" is not "A with C without B".
_FIXED = frozenset(["with", "without", "w", "o", "due", "non", "not", "no", "or", "except", "by", "from", "following"])


@lru_cache(maxsize=16_384)
def plain_spelling(word: str) -> str:
    """One spelling for British and American, singular and plural. Short words may be abbreviations, and stay."""
    word = word.removesuffix("'s")
    if len(word) > 5:
        word = _BRITISH.sub("", word).replace("is", "iz")
    return word[:-1] if len(word) > 4 and word[-1] == "s" and word[-2] not in "su" else word


def title_words(tokens: Iterable[str]) -> list[str]:
    """The tokens that count in a title. Commas do, since "cough, syncope" is not cough syncope."""
    return [plain_spelling(token) for token in tokens if token in ",?" or token[0].isalnum()]


def exact_key(words: Sequence[str]) -> str:
    """The key of a title as it is printed."""
    return " ".join(words)


def opening_key(words: Sequence[str]) -> str:
    """The key that says that some longer title starts with these words."""
    return "^" + " ".join(words[:OPENING])


def sequel_key(words: Sequence[str]) -> str:
    """The key that says that these words follow a comma in some title."""
    return "," + " ".join(words)


def loose_key(words: Sequence[str]) -> str:
    """The key of a title in another order, or without its side and "unspecified"."""
    kept = (word for word in words if word not in _VAGUE and word != ",")
    return "~" + " ".join(" ".join(sorted(run)) for _, run in groupby(kept, _FIXED.__contains__))


def word_key(word: str) -> str:
    """The key that says that some title has this word."""
    return "=" + plain_spelling(word)


def digest(key: str) -> int:
    """The key as an edition stores it."""
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest(), signed=True)


class Titles:
    """One edition. It loads in milliseconds, as nothing is built from it."""

    def __init__(self, path: Path) -> None:
        table = pl.read_parquet(path).sort("digest")
        self._digests, self._codes = table["digest"].to_numpy().data, table["code"]

    def __contains__(self, key: str) -> bool:
        return self._row(key) is not None

    def code(self, key: str) -> Code | None:
        """The code of the title with this exact or loose key, or None."""
        row = self._row(key)
        return None if row is None else read_code(self._codes[row])

    def _row(self, key: str) -> int | None:
        wanted = digest(key)
        row = bisect_left(self._digests, wanted)
        return row if row < len(self._digests) and self._digests[row] == wanted else None


def editions() -> list[str]:
    """The editions that are installed."""
    return sorted(path.stem for path in EDITIONS.glob("*.parquet"))


@cache
def load_titles(edition: str) -> Titles:
    """The titles of one of `editions`."""
    return Titles(EDITIONS / f"{edition}.parquet")

"""ICD-9 and ICD-10 codes, however they are written."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from edrisk.text.phrases import Notation

_CODE = re.compile(r"(?:icd[- ]?(9|10)(?:-?cm)?[: ] ?)?([a-z]\d[\da][\da-z]{0,5}|\d{3,})(?:\.([\da-z]{1,9}))?")
_LETTERED = re.compile(r"(?<![\da-z])([a-z]\d\d)\.([a-z])(?=$|[^a-z/]|xx\d|b(?![a-z]))")

Meaning = TypeVar("Meaning")


class Code(NamedTuple):
    """A code and its category, both undotted. ICD-9's V and E codes start with "ICD9:", as ICD-10 has V and E too."""

    full: str
    category: str

    @property
    def spelling(self) -> str:
        """A text that `read_code` reads as this code."""
        return f"ICD9:{self.full}" if self.full.isdigit() and self.category != self.full else self.full


def read_code(text: str) -> Code | None:
    """The code that the whole text spells, or None. Only its form is checked, and not that the code exists."""
    found = _CODE.fullmatch(text.lower())
    if not found:
        return None
    version, stem, detail = found.groups("")
    full = (stem + detail).upper()
    if stem.isdigit():
        if detail and len(stem) > 3:
            return None
        # Five bare digits may belong to any code system.
        return Code(full, full[:3] if version or len(stem) < 5 else full)
    if version == "9" or (detail and re.fullmatch(r"e\d{3}", stem)):
        return Code(f"ICD9:{full}", f"ICD9:{full[: 4 if full[0] == 'E' else 3]}")
    return Code(full, full[:3])


def encounter(code: Code) -> str | None:
    """The seventh character of an ICD-10-CM code for an injury or its cause, such as "S" for a sequela."""
    return code.full[6] if len(code.full) == 7 and code.full[0] in "MSTVWXY" else None


def join_lettered(normal: str, subcategories: Container[str]) -> str:
    """Drops the dot of "g40.a01", which would otherwise end an item, if "G40A" is one of the subcategories."""

    def join(found: re.Match[str]) -> str:
        undotted = found[1] + found[2]
        return undotted if undotted.upper() in subcategories else found[0]

    return _LETTERED.sub(join, normal)


class CodeTable(Generic[Meaning]):
    """Meanings by code. A listed code stands for every code beneath it."""

    def __init__(self, meanings: Mapping[Code, Meaning]) -> None:
        self._meanings = {code.full: meaning for code, meaning in meanings.items()}

    def get(self, code: Code) -> Meaning | None:
        """The meaning of the longest listed code that this one starts with, no shorter than its category, or None."""
        for length in range(len(code.full), len(code.category) - 1, -1):
            if code.full[:length] in self._meanings:
                return self._meanings[code.full[:length]]
        return None


def listed_codes(notation: Notation, entry: str, written: Iterable[str]) -> dict[Code, str]:
    """The codes under a rule file's `entry`, each with its spelling. Raises EdriskError for one that is no code."""
    codes = {}
    for text in written:
        code = read_code(text.strip())
        if code is None:
            raise notation.fault(entry, f'{text!r} is not a code. Write it as "I46", "427.5" or "ICD9:V12.53".')
        codes[code] = text
    return codes

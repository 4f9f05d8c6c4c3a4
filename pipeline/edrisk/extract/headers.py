"""Parts the header of a wide table's column into an item's label and its unit.

A unit is told by its form alone, so that a stored model's items do not change with the rules. What is not plainly
a unit stays in the label, where the vocabulary still reads it.
"""

import re
import unicodedata

_COUNT = r"[x×*]? ?10 ?[\^*e~]? ?-?\d{1,2}"
_AMOUNT = r"(?:mc|[kdcmμunpf])?(?:mol|g|eq|iu|u|kat|osm|osmol|l)|cells|beats|breaths|copies|个|次|mm|k|m|thou"
_PER = r"/ ?(?:(?:100 ?)?(?:mc|[dmμu])?l|mm\^?3|cumm|min|(?:24 ?)?hr?|kg|(?:1[.,]73 ?)?m\^?2|[hl]pf?|g|m?mol|分钟?)"
_RATE = rf"(?i:(?:{_COUNT}|{_AMOUNT})? ?(?:{_PER})+(?: ?(?:feu|ddu))?)"
# In capitals, S is serum and MM an isoenzyme.
_SIMPLE = r"(?i:%|mm ?hg|kpa|cm ?h2o|fl|secs?|seconds|秒|° ?[cf]|deg ?[cf]|kg|lbs?|bpm|ml)|s|ms|mm|cm|pg"
_BRACKETED = re.compile(rf"(.*\S)\s*[(\[【〔]\s*({_RATE}|{_SIMPLE})\s*[)\]】〕]", re.DOTALL)
_TRAILING = re.compile(rf"(.*?[^\s,])[\s,]+({_RATE})", re.DOTALL)
_LONGEST = 300


def split_unit(header: str) -> tuple[str, str | None]:
    """("Potassium", "mmol/L") for "Potassium (mmol/L)", but the whole header and None for "Potassium (K)"."""
    text = " ".join(unicodedata.normalize("NFKC", header).split())
    parts = len(text) <= _LONGEST and (_BRACKETED.fullmatch(text) or _TRAILING.fullmatch(text))
    return (parts[1].rstrip(" _"), parts[2]) if parts else (text, None)


def header_key(header: str) -> str:
    """What is left of a header when case and spacing do not count. Punctuation does: NEUT% is not NEUT#."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().split())

"""The Glasgow Coma Scale written by its parts: E2 V1 M4, or 2+1+4."""

import re

TOTAL = "gcs"
PARTS = ("gcs eye", "gcs verbal", "gcs motor")

_HIGHEST = (4, 5, 6)
_NAMED = re.compile(
    r"(?:(?<![a-z])|(?<=vt)|(?<=vnt)|(?<=gcs))(?:(e|eyes?|睁眼)|(v|verbal|语言|言语)|(m|motor|运动))"
    r"[ :=(-]{0,3}([0-9](?![.,]?[0-9])t?|(?:(?<=v)|(?<=v[ :=(-])|(?<=verbal )|(?<=语言))n?t(?![a-df-ln-z]))"
    r"(?:/[456](?![0-9]))?"
)
_IN_ORDER = re.compile(r"(?<![0-9./+-])([1-4]) ?([+/,-]) ?([1-5]|1?t) ?\2 ?([1-6])(?![0-9./+-])")


def split_parts(text: str) -> tuple[dict[str, int] | None, str]:
    """The parts that `text` gives, by item, and the rest of it. None where they repeat or are off the scale.

    A tube (T) in place of the verbal score counts as 1.
    """
    found = [(PARTS[[*map(bool, m.groups())].index(True)], m[4]) for m in _NAMED.finditer(text)]
    rest = _NAMED.sub(" ; ", text)
    if not found and (listed := _IN_ORDER.search(text)):
        found, rest = list(zip(PARTS, listed.group(1, 3, 4), strict=True)), _IN_ORDER.sub(" ; ", text, count=1)
    parts = {item: int(score.rstrip("nt") or 1) for item, score in found}
    is_sound = len(parts) == len(found) and all(
        1 <= parts.get(item, 1) <= highest for item, highest in zip(PARTS, _HIGHEST, strict=True)
    )
    return (parts if is_sound else None), rest

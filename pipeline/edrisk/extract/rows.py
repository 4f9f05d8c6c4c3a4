"""What a row of one CSV file looks like, and what can be made of a line that is not one."""

import re
from collections.abc import Sequence

from edrisk.extract.cells import NULL_IDS_AND_TIMES

_KINDS = {
    "time": re.compile(r"(\d{1,4}[-/.年]\w{1,3}[-/.月]\d{1,4}|\d{8}T\d{4})[-+\d :.TZAPMapm日时分秒]*"),
    "number": re.compile(r"[-+<>]?[\d.,]+"),
    "word": re.compile(r"\S+"),
}
# By name_key. A delimiter inside these is to be expected.
_FREE_TEXT = ("complaint", "clinicalrecord")
_IDS = ("visitid", "patientid", "testid", "orderid")
# No reader takes this for a time, a number or a term, so each lists it among the rejects.
UNREADABLE = "(broken row)"


def _kind(cell: str) -> str | None:
    text = cell.strip().strip('"')
    if text in NULL_IDS_AND_TIMES:
        return None
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text)), "text")


class RowShape:
    """A file's width and the kinds of cell in each column, learned from its first rows.

    `keys` are the columns' name keys where the file is a source table, and otherwise empty.
    """

    def __init__(self, width: int, rows: Sequence[Sequence[str]], keys: Sequence[str]) -> None:
        self.width, self._keys = width, keys
        whole = [row for row in rows if len(row) == width]
        self._kinds = [{_kind(row[column]) for row in whole} - {None} for column in range(width)]

    def is_row(self, cells: Sequence[str]) -> bool:
        """Whether a line inside quotes is more likely a row than a line of a note."""
        has_time = any(
            "time" in kinds and _kind(cell) == "time" for kinds, cell in zip(self._kinds, cells, strict=False)
        )
        if len(cells) != self.width:
            return has_time and self._fits(0, cells[0])
        is_structured = any(kinds and "text" not in kinds for kinds in self._kinds)
        return has_time or (is_structured and all(self._fits(*placed) for placed in enumerate(cells)))

    def joined(self, cells: Sequence[str], delimiter: str) -> list[str] | None:
        """The row, if its surplus cells can only be parts of its one column of free text."""
        surplus = len(cells) - self.width
        texts = [n for n, key in enumerate(self._keys) if key in (*_FREE_TEXT, "diagnosis") or "text" in self._kinds[n]]
        if surplus < 1 or len(texts) != 1 or self._keys[texts[0]] not in _FREE_TEXT:
            return None
        start, end = texts[0], texts[0] + surplus + 1
        row = [*cells[:start], delimiter.join(cells[start:end]), *cells[end:]]
        # A number at either end may be half of a neighbour with a decimal comma, and a time is another row's.
        ends = [cells[start], *([cells[end - 1]] if end < len(cells) else [])]
        is_text = all(_kind(cell) in ("word", "text") for cell in ends) and "time" not in map(_kind, cells[start:end])
        return row if is_text and all(n == start or self._fits(n, cell) for n, cell in enumerate(row)) else None

    def salvaged(self, cells: Sequence[str]) -> list[str] | None:
        """The leading ids, times and item, with the rest marked unreadable. None if it is not clear whose row it is."""
        kept: list[str] = []
        # The last cell may have been cut anywhere.
        for key, kinds, cell in zip(self._keys, self._kinds, cells[:-1], strict=False):
            is_time = (key.endswith("at") or "time" in kinds) and _kind(cell) in ("time", None)
            if not (is_time or key == "item" or (key in _IDS and _kind(cell) in ("number", "word"))):
                break
            kept.append(cell)
        lost = self._keys[len(kept) :]
        has_owner = any(key in _IDS for key in self._keys) and not any(key in (*_IDS, "item") for key in lost)
        if not (has_owner and self._is_one_row(cells)):
            return None
        return [*kept, *[UNREADABLE] * len(lost)]

    def _is_one_row(self, cells: Sequence[str]) -> bool:
        """Neither a piece of a note, which has no time, nor two rows run together, whose times are too many."""
        surplus = len(cells) - self.width
        possible = {n for n, kinds in enumerate(self._kinds) if kinds <= {"time"} or "time" in kinds}
        places = [n if n in possible else n - surplus for n, cell in enumerate(cells) if _kind(cell) == "time"]
        return bool(places) and len(places) == len(possible.intersection(places)) and surplus < self.width - 1

    def _fits(self, column: int, cell: str) -> bool:
        kind, kinds = _kind(cell), self._kinds[column]
        return kind is None or not kinds or kind in kinds or "text" in kinds or (kind == "number" and "word" in kinds)

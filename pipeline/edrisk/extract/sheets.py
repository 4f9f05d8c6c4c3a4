"""Reads a spreadsheet's cells as text, as a person sees them: a merged cell stands in every row that it spans."""

import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError, iterparse

import fastexcel
import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import as_text

SHEET_FAULTS = (fastexcel.FastExcelError, CalamineError, ParseError, zipfile.BadZipFile)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_MOST_HEADER_ROWS = 6


class Merge(NamedTuple):
    """A merged cell's first and last row and column, from 0."""

    top: int
    left: int
    bottom: int
    right: int


class Sheet:
    """One sheet of a workbook. In `cells`, which starts at the first row with a value, a merged cell stands once."""

    def __init__(self, path: Path, name: str | None) -> None:
        book = fastexcel.read_excel(path)
        if name is not None and name not in book.sheet_names:
            raise EdriskError(f"{path.name} has no sheet {name!r}. Its sheets are: {', '.join(book.sheet_names)}.")
        name = name or book.sheet_names[0]
        loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        # The reader rounds numbers when it spells them, so the digits that it lost come from a second reading.
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        cells = pl.DataFrame(
            as_text(exact, path.name).zip_with((text.cast(pl.Float64, strict=False) != exact).fill_null(False), text)
            for text, exact in zip(loaded.to_polars(), numbers, strict=True)
        )
        self.cells, self._merges = cells, list[Merge]()
        if cells.is_empty():
            return
        down, across = _has_value(cells).arg_max() or 0, loaded.selected_columns[0].absolute_index
        self.cells = cells.slice(down)
        height, width = self.cells.shape
        self._merges = [
            Merge(top - down, left - across, min(bottom - down, height - 1), min(right - across, width - 1))
            for top, left, bottom, right in _merges(path, name)
            if 0 <= top - down < height and 0 <= left - across < width
        ]

    def rows_from(self, first: int) -> pl.DataFrame:
        """These rows, with each merged cell repeated down its first column. A row with nothing of its own stays empty.

        A cell is not repeated sideways, where it would become the value of something else.
        """
        origins: dict[int, np.ndarray] = defaultdict(lambda: np.arange(self.cells.height))
        for merge in self._merges:
            if first <= merge.top < merge.bottom:
                origins[merge.left][merge.top : merge.bottom + 1] = merge.top
        if not origins:
            return self.cells.slice(first)
        filled = self.cells.with_columns(self.cells[:, column].gather(rows) for column, rows in origins.items())
        return filled.slice(first).filter(_has_value(self.cells.slice(first)))

    def header(self, row: int, is_wanted: Callable[[str], bool] | None) -> tuple[int, list[str]]:
        """The last row of the header that includes `row`, and each column's name, which may be empty.

        "Urine" merged above "pH" and "Glucose" gives "Urine pH", unless `is_wanted` says that "pH" is asked for.
        """
        merges = [merge for merge in self._merges if merge.top < row + _MOST_HEADER_ROWS]
        top = bottom = row
        for _ in range(_MOST_HEADER_ROWS):
            tied = [merge for merge in merges if merge.top <= bottom and merge.bottom >= top]
            tied = [merge for merge in tied if merge.bottom - merge.top < _MOST_HEADER_ROWS]
            top, bottom = min([top, *(m.top for m in tied)]), max([bottom, *(m.bottom for m in tied)])
        bottom += self._has_subheadings(bottom, merges)
        own = [text for text in self.cells.row(bottom) if text]
        # Where no name is asked for, the last row alone will do if it is whole and names each column once.
        if is_wanted or top < bottom or len(own) > len(set(own)):
            while top and self._has_headings(top - 1, merges):
                top -= 1
        names = [self._parts(column, range(top, bottom + 1), merges) for column in range(self.cells.width)]
        counts = Counter(text for parts in names for text, _ in parts)
        wanted = [
            [
                text
                for text, is_heading in parts
                if is_wanted and is_wanted(text) and counts[text] == 1 and not is_heading
            ]
            for parts in names
        ]
        return bottom, [found[-1] if found else _joined(parts) for found, parts in zip(wanted, names, strict=True)]

    def _has_headings(self, row: int, merges: Sequence[Merge]) -> bool:
        """Whether the row groups the columns below it. A title starts at the left edge, and a note has a colon."""
        texts = [text for text in self.cells.row(row) if text]
        wide = [merge for merge in merges if merge.top == row and merge.left < merge.right]
        is_title = len(texts) == 1 and any(merge.left == 0 for merge in wide)
        return bool(wide) and not is_title and not any(mark in text for text in texts for mark in ":：")

    def _has_subheadings(self, row: int, merges: Sequence[Merge]) -> bool:
        """Whether the next row has cells only below this one's wide cells, and parts one of them."""
        if row + 1 == self.cells.height:
            return False
        spans = [set(range(m.left, m.right + 1)) for m in merges if m.bottom == row and m.left < m.right]
        above, below = ({n for n, text in enumerate(self.cells.row(at)) if text} for at in (row, row + 1))
        grouped = set[int]().union(*spans)
        return below <= grouped and bool(above - grouped) and any(len(span & below) > 1 for span in spans)

    def _parts(self, column: int, rows: range, merges: Sequence[Merge]) -> list[tuple[str, bool]]:
        """The texts above a column from the top down, and whether each is a heading of several columns."""
        parts = []
        for row in rows:
            wide = (m for m in merges if m.top == row and m.left <= column <= m.right and m.left < m.right)
            merge = next(wide, None)
            is_heading = merge is not None and merge.bottom < rows[-1]
            if text := (self.cells[row, merge.left if merge and is_heading else column] or "").strip():
                parts.append((text, is_heading))
        return parts


def _joined(parts: Sequence[tuple[str, bool]]) -> str:
    """What stands below a column's own name qualifies it, as a unit does, and so goes in brackets."""
    words, is_named = [], False
    for text, is_heading in dict.fromkeys(parts):
        words.append(f"({text})" if is_named and text[0] not in "([（" else text)
        is_named |= not is_heading
    return " ".join(words)


def _has_value(cells: pl.DataFrame) -> pl.Series:
    return cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def _merges(path: Path, sheet: str) -> list[Merge]:
    if path.suffix.lower() == ".ods":
        return list(_ods_merges(path, sheet))
    with CalamineWorkbook.from_path(path) as book:
        ranges = book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges
    return [Merge(*first, *last) for first, last in ranges]


def _ods_merges(path: Path, sheet: str) -> Iterator[Merge]:
    """Calamine lists none for this format."""
    with zipfile.ZipFile(path) as book, book.open("content.xml") as content:
        row, is_chosen = 0, False
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                row, is_chosen = 0, element.get(f"{_ODS}name") == sheet
            elif event == "end" and element.tag == f"{_ODS}table-row":
                column = 0
                for cell in element if is_chosen else ():
                    rows, columns = (int(cell.get(f"{_ODS}number-{way}-spanned", 1)) for way in ("rows", "columns"))
                    if rows * columns > 1:
                        yield Merge(row, column, row + rows - 1, column + columns - 1)
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()

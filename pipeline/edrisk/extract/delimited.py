"""Copies a CSV file for DuckDB's strict reader, and deals with each line that it would refuse or misread."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import MAX_CELL_BYTES
from edrisk.extract.rows import RowShape
from edrisk.extract.transcripts import is_clients_line

log = logging.getLogger("edrisk")
MAX_LINE = MAX_CELL_BYTES + 100_000
_CHUNK = 2_000_000
# Polars refuses the pattern of a much wider row as too large.
_WIDEST_PATTERN = 100
# More broken rows than both of these are a fault of the export.
_FEW_BROKEN, _BROKEN_SHARE = 9, 0.01
# No cell is padded with so many NULs. A crash or a full disk leaves whole blocks of them.
_LOST_BLOCK = "\0" * 512


def too_long(name: str) -> EdriskError:
    """The error for a file with a row beyond the size limit."""
    return EdriskError(f"{name} has a row of more than 10 MB. Shorten it, or close its open quote.")


def broken_line(name: str, line: int | str) -> EdriskError:
    """The error for a line of a file that cannot be read as a row. It does not quote the line."""
    return EdriskError(
        f"Line {line} of {name} has a stray quote, or not as many cells as the header. "
        "Correct it, or export the file again with its text in quotes."
    )


class RowCopier:
    """Copies one CSV file so that each row has the header's width. Every line keeps its number in the copy."""

    def __init__(self, name: str, delimiter: str, shape: RowShape) -> None:
        self._name, self._delimiter, self._shape = name, delimiter, shape
        self._broken: list[int] = []
        self._header = ""
        mark, more = re.escape(delimiter), shape.width - 1
        plain = rf' *(?:[^" {mark}\n][^{mark}\n]*)?'
        on_one_line = rf'(?: *"(?:[^"\n]|"")*" *|{plain})'
        self._whole_line = rf"{on_one_line}(?:{mark}{on_one_line}){{{more}}}{mark}?"
        cell = rf'(?> *"(?:[^"]++|"")*+" *|{plain})'
        self._record = re.compile(rf"{cell}(?:{mark}{cell}){{{more}}}{mark}?(?=\n|\Z)")
        self._still_open = re.compile(rf'(?:{cell}{mark})*+ *"(?:[^"]++|"")*+\Z')
        self._inner_nuls = re.compile(rf'(?<=[^\0"\n{mark}])\0++(?=[^"\n{mark}])')
        self._cell = re.compile(rf'(?: *"((?:[^"]++|"")*+)" *|([^{mark}]*)){mark}')

    def copy(self, source: TextIO, target: TextIO, header_lines: int) -> None:
        """Copy the header as it is, and then the rows, mended where need be.

        A few rows of the wrong width keep only their leading ids, times and item, with a warning. Raises EdriskError if
        there are many, or if it is not clear whose row one is.
        """
        head = [source.readline().replace("\0", "") for _ in range(header_lines)]
        target.writelines(head)
        if head and self._record.fullmatch(header := head[-1].removesuffix("\n")):
            self._header = header
        number, text = header_lines + 1, ""
        while True:
            chunk, rest = source.read(_CHUNK), source.readline(MAX_LINE)
            if len(rest) == MAX_LINE:
                raise too_long(self._name)
            text += self._without_nuls(chunk + rest, number + text.count("\n"))
            if not text:
                break
            done, text = self._mend(text, number, is_last=not chunk)
            target.write(done)
            number += done.count("\n")
        if len(self._broken) > max(_FEW_BROKEN, _BROKEN_SHARE * number):
            raise broken_line(self._name, self._broken[0])
        if self._broken:
            log.warning(
                "%s has too few or too many cells on line %s. Only the ids and times that lead such a row are read.",
                self._name,
                ", ".join(map(str, self._broken[:10])) + (" and others" if self._broken[10:] else ""),
            )

    def _without_nuls(self, text: str, number: int) -> str:
        """bcp writes a NUL for empty text, and others pad with it. Inside a cell it must not join two numbers."""
        if "\0" not in text:
            return text
        if (start := text.find(_LOST_BLOCK)) >= 0:
            line = number + text.count("\n", 0, start)
            raise EdriskError(
                f"Line {line} of {self._name} has a block of NUL bytes, where rows may be lost. Export the file again."
            )
        return self._inner_nuls.sub(" ", text).replace("\0", "")

    def _mend(self, text: str, number: int, *, is_last: bool) -> tuple[str, str]:
        """The text made fit to read, and its end if a quote there may yet be closed by what follows."""
        if self._is_regular(text):
            return text, ""
        lines, settled = text.split("\n"), 0
        for index, start in self._irregular(lines):
            if index < settled:
                continue
            if self._is_unquoted(lines[index : index + 2]):
                lines[index] = self._quoted(lines[index].split("\t"))
                continue
            if not self._is_no_row(lines[index]) and (record := self._record.match(text, start)):
                settled = index + record[0].count("\n") + 1
                if settled > index + 1 and self._hides_rows(lines[index:settled], number + index):
                    lines[index:settled] = [self._as_row(lines[n], number + n) for n in range(index, settled)]
                continue
            if not is_last and self._still_open.match(text, start):
                if len(text) - start < MAX_LINE:
                    return "\n".join([*lines[:index], ""]), text[start:]
                if not self._shape.is_row(self._split(lines[index + 1])):
                    raise too_long(self._name)
            # Without its line's end, the file itself may have been cut short.
            lines[index] = self._as_row(lines[index], number + index, may_mend=index < len(lines) - 1)
        return "\n".join(lines), ""

    def _is_no_row(self, line: str) -> bool:
        """A client that prints pages repeats the header on each."""
        return line == self._header or is_clients_line(line)

    def _is_unquoted(self, lines: Sequence[str]) -> bool:
        """Whether the first of two lines leaves a quote open in a file of tabs that quotes nothing, as Athena's do.

        The lines of a note do not each hold a whole row's tabs.
        """
        if self._delimiter != "\t" or self._shape.width < 3 or len(lines) < 2 or self._record.fullmatch(lines[0]):
            return False
        return '"' in lines[0] and all(line.count("\t") == self._shape.width - 1 for line in lines)

    def _is_regular(self, text: str) -> bool:
        """Whether every line is plainly one whole row. Without quotes, the delimiters alone tell, and much faster."""
        if text.startswith("-") or "\n-" in text or (self._header and f"{self._header}\n" in text):
            return False
        if '"' in text:
            is_narrow = self._shape.width <= _WIDEST_PATTERN
            return is_narrow and pl.Series([text]).str.contains(rf"\A(?:{self._whole_line}\n)*\z").item()
        row = (self._delimiter * (self._shape.width - 1) + "\n").encode()
        marks = text.encode().translate(None, bytes(set(range(256)) - set(row)))
        return text.endswith("\n") and marks == row * (len(marks) // len(row))

    def _irregular(self, lines: Sequence[str]) -> Iterator[tuple[int, int]]:
        """The index and first character of each line that is not plainly one whole row."""
        line = pl.col("line")
        size = line.str.len_chars().cast(pl.Int64) + 1
        found = pl.DataFrame({"line": lines}).with_row_index().with_columns(start=size.cum_sum() - size)
        if self._shape.width <= _WIDEST_PATTERN:
            may_be_row = ~line.str.starts_with("-") & (line != self._header)
            found = found.remove(may_be_row & line.str.contains(rf"\A{self._whole_line}\z"))
        return found.filter(line != "").select("index", "start").iter_rows()

    def _hides_rows(self, lines: Sequence[str], number: int) -> bool:
        """Whether the quotes around these lines are two stray ones, and not those of a note."""
        first, *later = (self._split(line) for line in lines if line.strip() and not self._is_no_row(line))
        are_rows = [self._shape.is_row(cells) for cells in later]
        if len(first) < self._shape.width or not any(are_rows):
            return False
        if all(are_rows):
            return True
        raise EdriskError(
            f"Lines {number} to {number + len(lines) - 1} of {self._name} lie within one pair of quotes, but some look "
            "like rows of their own. Remove the stray quotes, or export the file again with its text in quotes."
        )

    def _split(self, line: str) -> list[str]:
        """A quote counts only where it and its partner enclose a whole cell."""
        return [quoted.replace('""', '"') or plain for quoted, plain in self._cell.findall(line + self._delimiter)]

    def _as_row(self, line: str, number: int, *, may_mend: bool = True) -> str:
        cells, shape = self._split(line), self._shape
        if not any(map(str.strip, cells)) or self._is_no_row(line):
            return ""
        row: list[str] | None = cells[: shape.width]
        if len(cells) < shape.width or any(map(str.strip, cells[shape.width :])):
            row = shape.joined(cells, self._delimiter)
            if not row:
                row = shape.salvaged(cells)
                self._broken.append(number)
        if not (row and may_mend):
            raise broken_line(self._name, number)
        return self._quoted(row)

    def _quoted(self, row: Sequence[str]) -> str:
        return self._delimiter.join('"' + cell.replace('"', '""') + '"' for cell in row)

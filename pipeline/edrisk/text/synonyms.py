"""Reads synonyms.csv, as a spreadsheet saves it."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from edrisk.core.errors import EdriskError
from edrisk.text.codes import Code, read_code
from edrisk.text.phrases import normal_forms, token_keys


@dataclass(frozen=True)
class Synonyms:
    """The term of each wording and of each code. A term is also a wording of itself."""

    wordings: dict[str, str]
    codes: dict[Code, str]

    @property
    def terms(self) -> set[str]:
        """Every term that a wording or code means."""
        return {*self.wordings.values(), *self.codes.values()}


def read_synonyms(path: Path) -> Synonyms:
    """The file's normalised synonyms. Raises EdriskError, naming the row, if one is faulty or contradicts another."""
    rows = _read_rows(path)
    synonyms, terms = (normal_forms([row[column] for row in rows.values()]) for column in (0, 1))
    table = Synonyms({}, {})
    first_seen: dict[object, tuple[int, str]] = {}
    for line, synonym, term in zip(rows, synonyms, terms, strict=True):
        for wording in (synonym, term):
            code, keys = read_code(wording), token_keys(wording)
            if not any(map(str.isalnum, wording)):
                raise EdriskError(f"{path}, row {line}: give both a synonym and a term, or delete the row.")
            earlier_line, earlier_term = first_seen.setdefault(code.full if code else keys, (line, term))
            if earlier_term != term:
                raise EdriskError(
                    f"{path}, row {line}: {wording!r} cannot mean {term!r}, since row {earlier_line} "
                    f"makes it mean {earlier_term!r}. Give both rows the same term, or delete one."
                )
            if code:
                table.codes[code] = term
            else:
                table.wordings[wording] = term
    return table


def _read_rows(path: Path) -> dict[int, list[str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EdriskError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    header = next((line for line in text.splitlines() if line.strip(",; \t")), "")
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=header.count), strict=True)
    try:
        rows = {line: [cell.strip() for cell in row] for line, row in enumerate(reader, 1) if "".join(row).strip()}
    except csv.Error:
        raise EdriskError(f"{path}, row {reader.line_num}: a quotation mark is unmatched. Correct it.") from None
    names = [name.lower() for name in rows.pop(min(rows))] if rows else []
    if "synonym" not in names or "term" not in names:
        raise EdriskError(f"{path}: the first row must name the columns synonym and term.")
    for line, row in rows.items():
        if any(row[len(names) :]):
            raise EdriskError(f"{path}, row {line}: too many cells. Put a synonym with a comma in quotation marks.")
        if "??" in "".join(row):
            raise EdriskError(f'{path}, row {line}: characters were lost as "??". Restore it and save as "CSV UTF-8".')
        row += [""] * len(names)
    return {line: [row[names.index("synonym")], row[names.index("term")]] for line, row in rows.items()}

"""What the analyst says about a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edrisk.values.numbers import DecimalMark


@dataclass(frozen=True)
class FileOptions:
    """The options of `edrisk study` that concern a file, as given and not yet checked against it."""

    target: str
    positive: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    group: str | None = None
    site: str | None = None
    count_duplicates: bool = False
    fuzzy: Path | None = None
    # Each is COLUMN=VALUE, or a VALUE for every column.
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    # None where the file itself must show it.
    header: bool | None = None
    names: str | None = None
    decimal: DecimalMark | None = None
    # The file to hold out, and how it differs from the first.
    test_file: Path | None = None
    test_positive: Sequence[str] = ()
    test_names: str | None = None
    test_header: bool | None = None
    test_encoding: str | None = None
    test_sheet: str | None = None
    test_decimal: DecimalMark | None = None
    # Columns whose values differ between the files because the patients do.
    test_as_is: Sequence[str] = ()

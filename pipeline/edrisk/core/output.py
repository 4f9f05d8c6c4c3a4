"""Prints frames for people."""

import sys
from datetime import datetime

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# A pipe has no width, and a wrapped line cannot be searched.
_UNLIMITED = 10_000
# A spreadsheet runs a cell that begins with one of these as a formula. In much of Europe it also splits at semicolons.
_FORMULA = r'(^|[;\t\r\n])([\s"]*[=+\-@＝＋－＠])'


def _cell(value: object) -> Text:
    match value:
        case None:
            text = ""
        case float():
            text = f"{value:.3f}" if abs(value) >= 0.01 or value == 0 else f"{value:.2g}"
        case datetime():
            text = value.isoformat(" ", "seconds")
        case _:
            text = str(value)
    return Text(printable(text))


def printable(text: str) -> str:
    """The text with unprintable characters blanked, so that none reaches the terminal as an escape sequence."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(frame: pl.DataFrame, title: str | None = None) -> None:
    """Print the whole frame to stdout, with numbers rounded and unprintable characters blanked."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, kind in frame.schema.items():
        table.add_column(Text(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*map(_cell, row))
    if title:
        print(f"\n{title}")
    Console(width=None if sys.stdout.isatty() else _UNLIMITED).print(table)


def for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame for a CSV file, with an apostrophe before any text or heading that would run as a formula."""

    def guarded(column: pl.Series) -> pl.Series:
        kind = column.dtype
        if kind.is_numeric() or kind in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
            return column
        texts = pl.Series([None if value is None else str(value) for value in column.to_list()], dtype=pl.String)
        return texts.str.replace_all(_FORMULA, "${1}'${2}")

    names = guarded(pl.Series(frame.columns))
    return pl.DataFrame([guarded(column).alias(name) for name, column in zip(names, frame, strict=True)])

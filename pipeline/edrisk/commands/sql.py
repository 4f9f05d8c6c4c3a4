"""edrisk sql."""

import json
import sys
from pathlib import Path

import polars as pl

from edrisk.analysts.query import query
from edrisk.commands.output import print_table
from edrisk.workspace import Workspace

# A spreadsheet runs a cell that begins with one of these as a formula.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"


def sql(folder: Path, text: str, output: str) -> None:
    frame = query(Workspace(folder), text)
    if output == "json":
        print(json.dumps(frame.fill_nan(None).to_dicts(), ensure_ascii=False, default=str))
    elif output == "csv":
        sys.stdout.write(_as_plain_text(frame).write_csv())
    else:
        print_table(frame)


def _as_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    def guarded(column: pl.Series) -> pl.Series:
        kind = column.dtype
        if kind.is_numeric() or kind in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
            return column
        texts = pl.Series([None if value is None else str(value) for value in column.to_list()], dtype=pl.String)
        return texts.str.replace(_FORMULA, "'$1")

    names = guarded(pl.Series(frame.columns))
    return pl.DataFrame([guarded(column).alias(name) for name, column in zip(names, frame, strict=True)])

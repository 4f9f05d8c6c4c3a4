"""What each cell of a file says, by the rules that read a warehouse's results."""

import operator
import re
from collections.abc import Sequence

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.values.numbers import DecimalMark, is_ambiguous
from edrisk.values.results import NO_RESULT, ValueRules, decimal_mark
from edrisk.values.spelling import tidy, tidy_words

_COMPARISON = re.compile(r"(>=|<=|>|<) ?(-?[0-9]{1,15}(?:\.[0-9]{1,15})?)")
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_MEANING = ("number", "second_number", "unit", "label")


class Cells:
    """A table of texts, read as results.

    `label` is a cell as a category, whether it is a number or not. It is null where the cell gives no result.
    """

    def __init__(self, table: pl.DataFrame, rules: ValueRules, decimal: DecimalMark | None) -> None:
        self.table, self._rules = table, rules
        self._placeholders: dict[str, list[str]] = {}
        texts = pl.concat([column.drop_nulls().unique().alias("text") for column in table]).unique()
        self._decimal = decimal or decimal_mark(texts)

    def set_missing(self, column: str, value: str) -> None:
        """From now on, read the column's cells that are `value`, as `among` matches it, as empty."""
        self._placeholders.setdefault(column, []).append(value)

    def for_table(self, table: pl.DataFrame, decimal: DecimalMark | None) -> "Cells":
        """Another table with the same columns and placeholders, which may have another decimal mark."""
        other = Cells(table, self._rules, decimal)
        other._placeholders = self._placeholders
        return other

    def placeholders(self, column: str) -> list[str]:
        """The values that `set_missing` was given for the column."""
        return self._placeholders.get(column, [])

    def read(self, columns: Sequence[str]) -> dict[str, pl.DataFrame]:
        """For each column, a row per cell: text, number, second_number, unit and label."""
        texts = {name: self.table[name].alias("text") for name in columns}
        meanings = self._meanings(pl.concat([text.unique() for text in texts.values()]), columns)
        everything = pl.concat(list(texts.values())).to_frame()
        everything = everything.join(meanings, on="text", how="left", maintain_order="left")
        read = {}
        for position, name in enumerate(texts):
            cells = everything.slice(position * len(self.table), len(self.table))
            if placeholders := self.placeholders(name):
                cells = cells.with_columns(pl.when(~self.among(cells, placeholders)).then(pl.all()).name.keep())
            read[name] = cells
        return read

    def among(self, cells: pl.DataFrame, values: Sequence[str]) -> pl.Series:
        """Whether each cell is one of the values. 1 equals 1.0, Y equals yes, and >0 is any number above 0."""
        tests = [pl.lit(False)]
        for value, word in zip(values, tidy_words(values), strict=True):
            if comparison := _COMPARISON.fullmatch(word):
                tests.append(_OPERATORS[comparison[1]](pl.col("number"), float(comparison[2])))
            else:
                tests += [tidy(pl.col("text")) == word, pl.col("label") == self._label(value)]
        return cells.select(found=pl.any_horizontal(tests) & pl.col("text").is_not_null())["found"].fill_null(False)

    def _label(self, value: str) -> pl.Expr:
        # On the command line and in TOML, a point is a decimal point whatever the file uses.
        decimal: DecimalMark = "." if "," not in value else ","
        return pl.lit(self._labelled(self._rules.read(pl.Series([value]), decimal, "")).item(0, "label"), pl.String)

    def _meanings(self, texts: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
        try:
            meanings = self._rules.read(texts.drop_nulls(), self._decimal, "")
        except EdriskError:
            either = is_ambiguous(pl.col(columns), ",") | is_ambiguous(pl.col(columns), ".")
            found = [name for name, is_so in self.table.select(either.any()).row(0, named=True).items() if is_so]
            raise EdriskError(
                f"{f'The column {found[0]!r}' if found else 'The file'} has numbers written like 1,200, and the other "
                'values do not show whether that is 1.2 or 1200. Add --decimal "," or --decimal ".".'
            ) from None
        # A spreadsheet that took the decimal mark for a thousands mark turns 4,583333 into 4,583,333.
        is_mangled = pl.col("text").str.contains(rf"^-?[0-9]+(?:[{self._decimal or '.'}][0-9]{{3}}){{2,}}$")
        return self._labelled(meanings.with_columns(number=pl.when(~is_mangled).then("number")))

    @staticmethod
    def _labelled(meanings: pl.DataFrame) -> pl.DataFrame:
        is_bare = pl.all_horizontal(pl.col("second_number", "bound", "unit").is_null())
        spelled = pl.when(is_bare).then(pl.col("number").cast(pl.String).str.strip_suffix(".0"))
        label = pl.coalesce("category", spelled, tidy(pl.col("text")))
        return meanings.with_columns(label=pl.when(pl.col("reason").ne_missing(NO_RESULT)).then(label)).select(
            "text", *_MEANING
        )

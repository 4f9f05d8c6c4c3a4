"""The text of a result, as a number, a category or the reason why it is neither."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from pydantic import Field, StringConstraints, model_validator

from edrisk.errors import EdriskError
from edrisk.settings.base import Section, read_toml
from edrisk.values.numbers import DIGITS, DecimalMark, count_marks, is_ambiguous, majority, to_number
from edrisk.values.spelling import distinct, tidy, tidy_words
from edrisk.values.units import Units

NO_RESULT = "no result"
UNREADABLE = "unreadable value"
UNIT_CONFLICT = "unit conflict"
SPOILED, WITHDRAWN = "spoiled", "withdrawn"
UNMEASURABLE, TOO_LOW, TOO_HIGH = "unmeasurable", "too low", "too high"
LONGEST_UNIT = 48

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Words = Annotated[list[Word], Field(min_length=1)]

_SCHEMA = pl.Schema(
    {"text": pl.String, "number": pl.Float64, "second_number": pl.Float64}
    | dict.fromkeys(["bound", "category", "unit", "reason"], pl.String)
)
_PLAIN = r"^-?[0-9]{1,30}(?:\.[0-9]{1,30})?$"
_FILLER = r"^[-_*.?/\\#~= ]*$"
_RANGE_OR_TITRE = r"^[<>]?[0-9]{1,4}(?:\.[0-9]{1,3})? ?[-~:] ?[0-9]{1,4}(?:\.[0-9]{1,3})?$"
_LOOKS_LIKE_UNIT = r"^[\p{L}#]*/[0-9.]*\p{L}[\p{L}0-9/.^]*$"


def decimal_mark(texts: pl.Series, fewest: int = 1) -> DecimalMark | None:
    """The decimal mark of a clear majority of the distinct values that show one, if at least `fewest` do."""
    text = pl.col("text")
    digits = text.str.normalize("NFKC").str.extract(rf"^[\s<>=≤≥+−-]*({DIGITS})")
    counts = count_marks(distinct(texts).select(digits).to_series())
    return majority(*counts) if sum(counts) >= fewest else None


def _either(words: Iterable[str]) -> str:
    return "(?:" + "|".join(pl.escape_regex(word) for word in sorted(words, key=len, reverse=True)) + ")"


def _meanings(spellings: Mapping[str, list[str]]) -> dict[str, str]:
    pairs = [(word, meaning) for meaning, others in spellings.items() for word in [meaning, *others]]
    meanings: dict[str, str] = {}
    for word, (_, meaning) in zip(tidy_words(word for word, _ in pairs), pairs, strict=True):
        if meanings.setdefault(word, meaning) != meaning:
            raise ValueError(f"{word!r} is listed under both {meanings[word]!r} and {meaning!r}; keep one")
    return meanings


class ValueRules(Section):
    longest_category: Annotated[int, Field(ge=1, le=200)]
    no_result: Words
    no_result_phrases: Words
    flags: Words
    bounds: Annotated[dict[Literal["<", ">"], Words], Field(min_length=2)]
    categories: Annotated[dict[Word, list[Word]], Field(min_length=1)]
    units: Units

    @classmethod
    def load(cls, folder: Path) -> "ValueRules":
        return read_toml(folder / "values.toml", cls)

    @model_validator(mode="after")
    def _one_meaning_each(self) -> "ValueRules":
        _meanings({**self.categories, "no_result": self.no_result, **self._bounds()})
        return self

    def _bounds(self) -> dict[str, list[str]]:
        return {str(bound): words for bound, words in self.bounds.items()}

    def read(self, texts: pl.Series, decimal: DecimalMark | None, where: str) -> pl.DataFrame:
        """A row per distinct text, in order. Exactly one of number, category and reason is set."""
        text = pl.col("text")
        rows = distinct(texts).with_row_index()
        # Nearly all distinct values are bare numbers, which need none of the rules.
        is_plain = text.str.contains(_PLAIN) & ~is_ambiguous(text.str.strip_prefix("-"), ".")
        rows = rows.with_columns(is_plain=is_plain.fill_null(False))
        plain = rows.filter("is_plain").with_columns(number=text.cast(pl.Float64))
        parts = self._split(rows.filter(~pl.col("is_plain")))
        written = self._interpret(parts, decimal or _settle_decimal(parts, rows["text"], where))
        return pl.concat([written, plain], how="diagonal").sort("index").select(_SCHEMA.names()).cast(_SCHEMA)

    def _split(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Find the bound, sign, digits and unit of each text that is a number."""
        bounds = _meanings(self._bounds())
        flags = tidy_words(self.flags)
        flag = rf"(?:{_either(flags)}|[(\[]{_either(flags)}[)\]])"
        # A flag in letters stands apart from a unit, or the L of mmol/L would be one.
        symbol = _either([word for word in flags if not (word.isascii() and word.isalpha())] or ["*"])
        pattern = (
            rf"^(?:{symbol} ?)*(?:(?P<bound>{_either(bounds)})|[=~≈])? ?(?P<sign>[-+])?(?P<digits>{DIGITS})"
            rf"(?: ?/ ?(?P<second>{DIGITS}))?"
            rf"(?:(?: ?{flag})*|(?: {flag} | ?)(?P<unit>.+?)(?: {flag}|{symbol}|\({flag}\))*)$"
        )
        unit = pl.col("unit")
        parts = (
            rows.with_columns(tidy=tidy(pl.col("text").fill_null("")))
            .with_columns(pl.col("tidy").str.extract_groups(pattern).struct.unnest())
            .with_columns(pl.col("bound").replace(bounds))
        )
        may_be_unit = (unit.str.len_chars() <= LONGEST_UNIT) & unit.str.contains(r"[\p{L}%]")
        written = parts.select(unit.filter(may_be_unit).unique()).with_columns(
            looks_like_unit=unit.str.contains(_LOOKS_LIKE_UNIT)
        )
        units = {
            text: self.units.spell(text)
            for text, looks_like_unit in written.iter_rows()
            if looks_like_unit or self.units.is_listed(text) or self.units.spell(text) is None
        }
        is_number = unit.is_null() | unit.is_in(list(units))
        return parts.with_columns(
            digits=pl.when(is_number).then("digits"),
            unit=unit.replace_strict(units, default=None, return_dtype=pl.String),
        )

    def _interpret(self, parts: pl.DataFrame, decimal: DecimalMark) -> pl.DataFrame:
        text, word, number = pl.col("tidy"), pl.col("word"), pl.col("number")
        phrases = [("\\b" if p[0].isascii() else "") + pl.escape_regex(p) for p in tidy_words(self.no_result_phrases)]
        listed = word.replace_strict(_meanings(self.categories), default=None, return_dtype=pl.String)
        is_absent = listed.is_null() & (
            word.is_in(tidy_words(self.no_result)) | text.str.contains("|".join([_FILLER, *phrases]))
        )
        is_category = (word.str.len_bytes() <= self.longest_category) & (
            word.str.contains(_RANGE_OR_TITRE)
            | (word.str.contains(r"\p{L}") & ~word.str.contains(r"^[-+]?inf(?:inity)?$") & pl.col("digits").is_null())
        )
        sign = pl.when(pl.col("sign") == "-").then(-1.0).otherwise(1.0)
        is_whole = pl.col("second").is_null() | pl.col("second_number").is_not_null()
        return (
            parts.with_columns(
                word=text.str.strip_chars_end(".。 "),
                number=sign * to_number(pl.col("digits"), decimal),
                second_number=to_number(pl.col("second"), decimal),
            )
            .with_columns(is_absent=is_absent)
            .with_columns(number=pl.when(~pl.col("is_absent") & is_whole & listed.is_null()).then(number))
            .with_columns(
                pl.when(number.is_not_null()).then(pl.col("second_number", "bound", "unit")).name.keep(),
                category=pl.when(~pl.col("is_absent")).then(pl.coalesce(listed, pl.when(is_category).then(word))),
            )
            .with_columns(
                reason=pl.when("is_absent")
                .then(pl.lit(NO_RESULT))
                .when(number.is_null() & pl.col("category").is_null())
                .then(pl.lit(UNREADABLE))
            )
            .select("index", *_SCHEMA)
        )


def _settle_decimal(parts: pl.DataFrame, texts: pl.Series, where: str) -> DecimalMark:
    digits = pl.concat([parts["digits"], parts["second"].alias("digits")]).to_frame()
    column = pl.col("digits")
    has_comma, has_point = digits.select(a=is_ambiguous(column, ",").any(), b=is_ambiguous(column, ".").any()).row(0)
    if not has_comma and not (has_point and count_marks(digits["digits"])[1]):
        return "."
    if mark := decimal_mark(texts):
        return mark
    raise EdriskError(
        f"{where} has numbers written like {'1,200' if has_comma else '1.200'}, and its other values do not show"
        ' whether that is 1.2 or 1200. Set decimal = "." or decimal = "," for this source in edrisk.toml.'
    )

"""The text of a result, as a number, a category or the reason why it is neither."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal, get_args

import polars as pl
from pydantic import Field, model_validator

from edrisk.core.errors import EdriskError
from edrisk.core.recent_results import RecentResults
from edrisk.settings.base import Section, read_toml
from edrisk.values.encodings import decode
from edrisk.values.numbers import DIGITS, DecimalMark, count_marks, is_ambiguous, majority, to_number
from edrisk.values.spelling import distinct, tidy, tidy_words
from edrisk.values.units import Units
from edrisk.values.word_lists import Finding, NoResultKind, Remarks, Word, Words

NO_RESULT = "no result"
UNREADABLE = "unreadable value"
UNIT_CONFLICT = "unit conflict"
SPOILED, WITHDRAWN = "spoiled", "withdrawn"
UNMEASURABLE, TOO_LOW, TOO_HIGH = "unmeasurable", "too low", "too high"
LONGEST_UNIT = 48

_SCHEMA = pl.Schema(
    {"text": pl.String, "number": pl.Float64, "second_number": pl.Float64}
    | dict.fromkeys(["bound", "category", "unit", "reason"], pl.String)
)
_PLAIN = r"^-?[0-9]{1,30}(?:\.[0-9]{1,30})?$"
# SAS and Stata write a missing value as a point and a letter.
_FILLER = r"^[-_*.?/\\#~= ]*$|^\.[a-z]$"
_LEADING_DIGITS = rf"^(?:[\s<>=≤≥+−^*↑↓~-]|&[lg]t;)*({DIGITS})"
_RANGE_OR_TITRE = r"^[<>]?[0-9]{1,4}(?:\.[0-9]{1,3})? ?[-~:] ?[0-9]{1,4}(?:\.[0-9]{1,3})?$"
_LOOKS_LIKE_UNIT = r"^[\p{L}#]*/[0-9.]*\p{L}[\p{L}0-9/.^]*$"


def decimal_mark(texts: pl.Series, fewest: int = 1) -> DecimalMark | None:
    """The decimal mark of a clear majority of the distinct values that show one, if at least `fewest` do."""
    text = pl.col("text")
    digits = text.str.normalize("NFKC").str.extract(_LEADING_DIGITS)
    counts = count_marks(distinct(texts).select(digits).to_series())
    return majority(*counts) if sum(counts) >= fewest else None


def _either(words: Iterable[str]) -> str:
    return "(?:" + "|".join(pl.escape_regex(word) for word in sorted(words, key=len, reverse=True)) + ")"


def _starts_of_words(phrases: Iterable[str]) -> str:
    ordered = sorted(tidy_words(phrases), key=len, reverse=True)
    return "(?:" + "|".join(r"(?-u:\b)" * phrase[0].isascii() + pl.escape_regex(phrase) for phrase in ordered) + ")"


def _meanings(spellings: Mapping[str, list[str]]) -> dict[str, str]:
    pairs = [(word, meaning) for meaning, others in spellings.items() for word in [meaning, *others]]
    meanings: dict[str, str] = {}
    for word, (_, meaning) in zip(tidy_words(word for word, _ in pairs), pairs, strict=True):
        if meanings.setdefault(word, meaning) != meaning:
            raise ValueError(f"{word!r} is listed under both {meanings[word]!r} and {meaning!r}; keep one")
    return meanings


class ValueRules(Section):
    """values.toml, and the reading of a result's text by it, without regard to the item."""

    longest_category: Annotated[int, Field(ge=1, le=200)]
    no_result: Words
    no_result_phrases: Words
    not_attempted: Words
    harmless_beside_number: Words
    stand_ins: list[float]
    stand_ins_unless_possible: list[float]
    spoiled: NoResultKind
    withdrawn: NoResultKind
    findings: dict[Word, Finding]
    remarks: Remarks
    scale_steps: dict[Word, list[list[Word]]]
    flags: Words
    bounds: Annotated[dict[Literal["<", ">"], Words], Field(min_length=2)]
    categories: Annotated[dict[Word, list[Word]], Field(min_length=1)]
    units: Units

    @classmethod
    def load(cls, folder: Path) -> "ValueRules":
        """Read the values.toml of a folder of rules. Raises EdriskError if it is missing or faulty."""
        return read_toml(folder / "values.toml", cls)

    @model_validator(mode="after")
    def _one_meaning_each(self) -> "ValueRules":
        _meanings({**self.categories, "no_result": self.no_result, **self._bounds()})
        return self

    def _bounds(self) -> dict[str, list[str]]:
        return {str(bound): words for bound, words in self.bounds.items()}

    @cached_property
    def bound_words(self) -> dict[str, str]:
        """For each tidied way to write a bound, "<" or ">"."""
        return _meanings(self._bounds())

    def read(self, texts: pl.Series, decimal: DecimalMark | None, where: str) -> pl.DataFrame:
        """A row per distinct text, in order. Exactly one of number, category and reason is set.

        Without `decimal`, a number such as 1,200 that the other texts do not settle is an error about `where`.
        """
        return self.read_in_detail(texts, decimal or settle_decimal(texts, where)).select(_SCHEMA.names())

    def read_in_detail(self, texts: pl.Series, decimal: DecimalMark | None) -> pl.DataFrame:
        """As `read`, but without `decimal` a number such as 1,200 is unreadable.

        Adds `tidy` (the decoded text, null for a bare number), `no_result_kind`, and `is_void`: the words rule out
        any number beside them.
        """
        text = pl.col("text")
        rows = distinct(texts).with_row_index()
        # Nearly all distinct values are bare numbers, which need none of the rules.
        is_plain = text.str.contains(_PLAIN) & ~is_ambiguous(text.str.strip_prefix("-"), ".")
        rows = rows.with_columns(is_plain=is_plain.fill_null(False))
        plain = rows.filter("is_plain").with_columns(number=text.cast(pl.Float64))
        written = rows.filter(~pl.col("is_plain"))
        written = self._readers[decimal](written.select("text")).with_columns(written["index"])
        values = pl.concat([written, plain], how="diagonal").sort("index")
        is_stand_in = (pl.col("number").is_in(self.stand_ins) & pl.col("bound").is_null()).fill_null(False)
        return values.with_columns(
            pl.when(~is_stand_in).then(pl.col("number", "second_number")).name.keep(),
            reason=pl.when(is_stand_in).then(pl.lit(NO_RESULT)).otherwise("reason"),
            is_void=is_stand_in | pl.col("is_void").fill_null(False),
        ).select(*_SCHEMA, "tidy", "no_result_kind", "is_void")

    @cached_property
    def _readers(self) -> dict[DecimalMark | None, RecentResults]:
        def read(decimal: DecimalMark | None, texts: pl.DataFrame) -> pl.DataFrame:
            return self._with_kinds(self._interpret(self._split(texts.with_row_index()), decimal)).drop("index")

        return {decimal: RecentResults(partial(read, decimal)) for decimal in (*get_args(DecimalMark), None)}

    def _split(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Find the bound, sign, digits and unit of each text that is a number."""
        bounds = self.bound_words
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
            rows.with_columns(decoded=decode(rows["text"].fill_null("")))
            .with_columns(tidy=tidy(pl.col("decoded")))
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

    def _interpret(self, parts: pl.DataFrame, decimal: DecimalMark | None) -> pl.DataFrame:
        text, word, number = pl.col("tidy"), pl.col("word"), pl.col("number")
        phrases = _starts_of_words(self._phrases())
        words = tidy_words([*self.no_result, *self.spoiled.words, *self.withdrawn.words])
        listed = word.replace_strict(_meanings(self.categories), default=None, return_dtype=pl.String)
        is_absent = listed.is_null() & (
            text.str.strip_chars_end(".。 ").is_in(words) | text.str.contains(f"{_FILLER}|{phrases}")
        )
        is_category = (word.str.len_bytes() <= self.longest_category) & (
            word.str.contains(_RANGE_OR_TITRE)
            | (word.str.contains(r"\p{L}") & ~word.str.contains(r"^[-+]?inf(?:inity)?$") & pl.col("digits").is_null())
        )
        sign = pl.when(pl.col("sign") == "-").then(-1.0).otherwise(1.0)
        is_whole = pl.col("second").is_null() | pl.col("second_number").is_not_null()
        # Stored models know a category by its letters as the source wrote them.
        is_spelled_out = (pl.col("decoded") != pl.col("text")) & text.str.contains(r"\p{L}")
        written = tidy(pl.when(is_spelled_out).then("text"))
        return (
            parts.with_columns(
                word=pl.coalesce(written, text).str.strip_chars_end(".。 "),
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
            .select("index", "tidy", *_SCHEMA)
        )

    def _phrases(self) -> list[str]:
        return [*self.no_result_phrases, *self.spoiled.phrases, *self.withdrawn.phrases]

    def _with_kinds(self, values: pl.DataFrame) -> pl.DataFrame:
        """Say of each non-result why there is none. A fault that is denied, as in "not haemolysed", is no fault."""
        fault = rf"{_starts_of_words([*self.spoiled.phrases, *self.withdrawn.phrases])}[a-z]*"
        denied = (
            rf"(?:\b(?:not|no|non|nil|without)[ -]?"
            r"(?:(?:visibl[ey]|significant(?:ly)?|gross(?:ly)?|signs? of|evidence of) )?"
            rf"|(?:无|未见|未|没有|非|不|排除)(?:明显)?){fault}(?:(?: n?or |/|、|及){fault})*"
            rf"|{fault}(?: index)?[ :=(]*(?:none|no|nil|neg|negative|absent|normal|not detected|0|-|阴性|无)"
            r" ?(?:$|[,;.)](?:$| ))"
        )
        text = pl.col("affirmed")
        word = text.str.strip_chars_end(".。 ")
        found = text.str.extract_all(_starts_of_words([*self._phrases(), *self.harmless_beside_number]))
        grave = found.list.eval(pl.element().filter(~pl.element().is_in(tidy_words(self.harmless_beside_number))))

        def says(kind: NoResultKind, phrases: pl.Expr) -> pl.Expr:
            is_listed = phrases.list.eval(pl.element().is_in(tidy_words(kind.phrases))).list.any()
            return word.is_in(tidy_words(kind.words)) | is_listed

        is_excused = text.str.contains(_starts_of_words(self.not_attempted))
        # Zeros and nines are what forms hold in place of a number.
        loses_number = (grave.list.len() > 0) & text.str.contains(r"^[0-9.,]*[1-8]")
        absent = (
            values.filter(reason=NO_RESULT)
            .with_columns(affirmed=pl.col("tidy").str.replace_all(denied, " "))
            .select(
                "index",
                no_result_kind=pl.when(says(self.withdrawn, grave))
                .then(pl.lit(WITHDRAWN))
                .when(says(self.spoiled, grave) | loses_number | (says(self.spoiled, found) & ~is_excused))
                .then(pl.lit(SPOILED)),
                is_void=(grave.list.len() > 0) | word.is_in(tidy_words(self.no_result)),
            )
        )
        return values.join(absent, on="index", how="left")


def is_unsettled(texts: pl.Series) -> pl.Series:
    """Whether each text holds a number such as 1,200 whose size depends on the decimal mark.

    Where no text shows a decimal comma, 1.200 is 1.2.
    """
    digits = texts.cast(pl.String).str.normalize("NFKC").str.extract(_LEADING_DIGITS).rename("digits")
    column = pl.col("digits")
    is_open = is_ambiguous(column, ",") | (is_ambiguous(column, ".") & (count_marks(digits)[1] > 0))
    return digits.to_frame().select(is_open.fill_null(False)).to_series()


def settle_decimal(texts: pl.Series, where: str) -> DecimalMark:
    """The mark that the texts show, or the point where it makes no difference. Otherwise asks for the setting."""
    unsettled = texts.filter(is_unsettled(texts))
    if unsettled.is_empty():
        return "."
    if mark := decimal_mark(texts):
        return mark
    example = "1,200" if unsettled.str.contains("[,，]").any() else "1.200"
    raise EdriskError(
        f"{where} has numbers written like {example}, and its other values do not show"
        ' whether that is 1.2 or 1200. Set decimal = "." or decimal = "," for this source in edrisk.toml.'
    )

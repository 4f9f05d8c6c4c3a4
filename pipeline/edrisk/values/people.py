"""Sex, age and triage level, as registration desks write them."""

from collections.abc import Mapping

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.values.spelling import distinct, tidy, tidy_words

OLDEST_AGE = 122

_UNKNOWN = ["", "-", "--", "?", "___", "na", "n/a", "nan", "null", "none", "u", "unk", "unknown", "not known"]
_UNKNOWN += ["not recorded", "not stated", "unspecified", "declined", "no matching concept", "未知", "不详", "未说明"]
_NEITHER_SEX = ["o", "x", "other", "indeterminate", "intersex", "non-binary", "nonbinary", "其他", "未知的性别"]
_SEXES = dict.fromkeys(["f", "female", "woman", "girl", "女", "女性"], "F")
_SEXES |= dict.fromkeys(["m", "male", "man", "boy", "男", "男性"], "M")

_AGE_UNITS = {
    "years": (r"years?(?: old)?|yrs?|y/o|y\.o\.?|yo|y|周岁|岁|歲", 1.0),
    "months": (r"months?|mths?|mos?|m|个月|月", 1 / 12),
    "weeks": (r"weeks?|wks?|w|周", 7 / 365.25),
    "days": (r"days?|d|天|日", 1 / 365.25),
    "hours": (r"hours?|hrs?|h|小时", 1 / 24 / 365.25),
}
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"

_LEVELS = {
    1: ["i", "一", "red", "红", "红色", "immediate", "resuscitation", "濒危"],
    2: ["ii", "二", "orange", "橙", "橙色", "very urgent", "emergent"],
    3: ["iii", "三", "yellow", "黄", "黄色", "urgent"],
    4: ["iv", "四", "green", "绿", "绿色", "standard", "less urgent", "semi-urgent"],
    5: ["v", "五", "blue", "蓝", "蓝色", "non-urgent", "nonurgent", "non urgent", "not urgent"],
}
_SCALES = r"(?:esi|ctas|ats|mts|ktas|triage|acuity|level|category|cat|class|priority|p|第)"

_WORD = pl.col("word")


def _words(texts: pl.Series) -> pl.DataFrame:
    return distinct(texts).with_columns(word=tidy(pl.col("text").fill_null("")))


def _reason(column: str, reason: str) -> pl.Expr:
    return pl.when(pl.col(column).is_null() & ~_WORD.is_in(_UNKNOWN)).then(pl.lit(reason))


def read_sex(texts: pl.Series, codes: Mapping[str, str]) -> pl.DataFrame:
    """A row per distinct `text`, with its `sex` (F, M or null) and a `reason` if it is unreadable.

    `codes` maps the site's own codes to F or M; a code mapped to anything else is plainly unknown. Raises EdriskError
    if the column holds numeric codes and `codes` is empty.
    """
    meanings = [_SEXES.get(word) for word in tidy_words(codes.values())]
    sexes = dict.fromkeys(_NEITHER_SEX) | _SEXES | dict(zip(tidy_words(codes), meanings, strict=True))
    # Spreadsheets turn the code 1 into 1.0.
    rows = _words(texts).with_columns(_WORD.str.replace(r"^([0-9]+)[.,]0+$", "$1"))
    rows = rows.with_columns(sex=_WORD.replace_strict(sexes, default=None, return_dtype=pl.String))
    # A stray code among ordinary words is the fault of its row, not of the feed.
    n_codes, n_sexes = rows["word"].unique().str.contains("^[0-9]+$").sum(), rows["sex"].drop_nulls().n_unique()
    if not codes and n_sexes < min(n_codes, 2):
        raise EdriskError(
            "emg_visit.sex holds numeric codes, whose meaning differs between hospitals. Say what they mean in the"
            ' source\'s sex_codes setting in edrisk.toml, such as sex_codes = { 1 = "M", 2 = "F" }.'
        )
    return rows.select("text", "sex", reason=pl.when(~_WORD.is_in(list(sexes))).then(_reason("sex", "unreadable sex")))


def read_age(texts: pl.Series) -> pl.DataFrame:
    """A row per distinct `text`, with its `age` in years, and a `reason` if it is unreadable or impossible.

    ">89" is 90, the youngest age that it can mean, and "<1" is half a year.
    """
    amounts = "".join(rf"(?:(?P<{name}>{_AMOUNT}) ?(?:{words}),? ?)?" for name, (words, _) in _AGE_UNITS.items())
    pattern = rf"^(?P<bound>[<>]=?|[≤≥])? ?(?:(?P<bare>-?{_AMOUNT})|{amounts})(?: ?(?:\+|old|or older|以上))?$"
    parts = [pl.col(name).cast(pl.Float64) * years for name, (_, years) in _AGE_UNITS.items()]
    parts.append(pl.col("bare").cast(pl.Float64))
    spelled_out = _WORD.str.replace(r"([0-9]),([0-9])", "$1.$2").str.replace(r"^(?:newborn|neonate|新生儿)$", "0 days")
    # British charts write six weeks as 6/52.
    for whole, unit in {7: "days", 12: "months", 52: "weeks"}.items():
        spelled_out = spelled_out.str.replace(rf"^([0-9]+)/{whole}$", f"$1 {unit}")
    # "45M" is as likely a man of 45 as a child of 45 months.
    may_be_sex = _WORD.str.contains("^[0-9]+ ?m$") & (pl.col("months").cast(pl.Float64) > 24)
    age, bound = pl.col("age"), pl.col("bound")
    is_possible = age.is_between(0, OLDEST_AGE)
    return (
        _words(texts)
        .with_columns(spelled_out.str.extract_groups(pattern).struct.unnest())
        .with_columns(age=pl.when(pl.coalesce(parts).is_not_null() & ~may_be_sex).then(pl.sum_horizontal(parts)))
        .with_columns(
            age=pl.when((bound == ">") & (age >= 1))
            .then(age + 1)
            .when(bound == "<")
            .then(pl.max_horizontal(age - 1, age / 2))
            .otherwise(age)
        )
        .select(
            "text",
            age=pl.when(is_possible).then(age),
            reason=pl.when(~is_possible).then(pl.lit("impossible age")).otherwise(_reason("age", "unreadable age")),
        )
    )


def read_triage(texts: pl.Series) -> pl.DataFrame:
    """A row per distinct `text`, with its `triage_level` from 1 (most urgent) to 5, and a `reason` if unreadable."""
    levels = {word: level for level, words in _LEVELS.items() for word in [str(level), *words]}
    bare = (
        _WORD.str.replace(rf"^(?:{_SCALES}[ :_-]*)+", "")
        .str.replace(r"^([0-9]+)[.,]0+$", "$1")
        # A level may be followed by its name, as in "2 - Emergent".
        .str.replace(r"^0?([1-5])[ :=.(-]+\p{L}[\p{L} ()-]*$", "$1")
        .str.replace(r" ?[级級类]$", "")
        .str.strip_prefix("0")
    )
    return (
        _words(texts)
        .with_columns(triage_level=bare.replace_strict(levels, default=None, return_dtype=pl.Int8))
        .select("text", "triage_level", reason=_reason("triage_level", "unreadable triage level"))
    )

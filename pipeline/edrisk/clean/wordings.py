"""Reads again, knowing the item, the texts that mean more under it than they do alone."""

import polars as pl

from edrisk.clean.rules import Rules
from edrisk.values.charted import ChartReader
from edrisk.values.consciousness import consciousness_level
from edrisk.values.numbers import DecimalMark, to_number
from edrisk.values.oxygen import ROOM_AIR, is_on_oxygen
from edrisk.values.results import NO_RESULT, UNREADABLE, WITHDRAWN

_KEY, _TEXT, _CATEGORY, _REASON = pl.col("key"), pl.col("tidy"), pl.col("category"), pl.col("reason")
_OXYGEN_IN_WORDS, _OXYGEN_IN_NUMBERS = ["supplemental oxygen", "oxygen device"], ["oxygen flow", "fio2"]


def read_under_items(named: pl.DataFrame, rules: Rules, decimal: DecimalMark | None) -> pl.DataFrame:
    """`named` has what `ValueRules.read_in_detail` and `Vocabulary.resolve` give. Adds `has_new_unit`.

    Afterwards every row of a numeric item has a number, a reason, or a category that is a result for that item.
    """
    inline_units = named["inline_unit"].drop_nulls().unique()
    is_odd_unit = pl.col("inline_unit").is_in([unit for unit in inline_units if not rules.values.units.is_listed(unit)])
    # The C of "7.9 C" under potassium is the flag for critical, not degrees.
    is_odd_unit |= _TEXT.str.contains(r"[0-9] ?[cfms]$")
    may_be_flow = _KEY.is_in(rules.values.remarks.saturations) & _TEXT.str.contains(r"[0-9] ?l(?:pm|/min)?$")
    is_stray_pair = pl.col("second_number").is_not_null() & pl.col("second_item").is_null()
    is_open = pl.col("is_numeric") & (pl.col("number").is_null() | is_stray_pair | is_odd_unit | may_be_flow)
    is_lost = _REASON.is_not_null() & _KEY.is_in(["consciousness", *_OXYGEN_IN_WORDS])
    is_withdrawn = pl.col("no_result_kind").eq_missing(WITHDRAWN)
    named = named.with_columns(
        has_new_unit=False,
        is_open=(is_open & ~pl.col("is_void") & ~is_withdrawn).fill_null(False),
        is_lost=(is_lost & ~is_withdrawn).fill_null(False),
    )
    parts = [
        named.filter(~pl.col("is_open") & ~pl.col("is_lost")),
        _read_numeric(named.filter("is_open"), rules, decimal),
        _shorten(named.filter("is_lost")),
    ]
    return pl.concat(part.select(named.columns) for part in parts)


def _read_numeric(rows: pl.DataFrame, rules: Rules, decimal: DecimalMark | None) -> pl.DataFrame:
    if rows.is_empty():
        return rows
    rows = rows.with_columns(is_pair=pl.col("second_item").is_not_null(), is_absent=_REASON.eq_missing(NO_RESULT))
    keys = ["key", "is_pair", "tidy", "is_absent"]
    texts = rows.select(keys).unique()
    readings = ChartReader(rules.values, rules.items).read(texts)
    rows = rows.join(texts.hstack(readings.select(pl.all().name.prefix("new_"))), on=keys)

    def number(name: str) -> pl.Expr:
        digits = pl.col(name)
        return to_number(digits.str.strip_prefix("-"), decimal) * pl.when(digits.str.starts_with("-")).then(
            -1
        ).otherwise(1)

    allowed = [f"{key}: {word}" for key, words in rules.values.remarks.categories.items() for word in words]
    is_air = _KEY.is_in(_OXYGEN_IN_NUMBERS) & ~is_on_oxygen(pl.when(_KEY.is_in(_OXYGEN_IN_NUMBERS)).then(_CATEGORY))
    # pandas writes "None" for a missing number.
    is_blank = _TEXT.is_in(["-", "none"])
    category = pl.coalesce(
        "new_category",
        pl.when(pl.format("{}: {}", _KEY, _CATEGORY).is_in(allowed)).then(_CATEGORY),
        pl.when(is_air & (_TEXT != "-")).then(pl.lit(ROOM_AIR)),
    )
    has_digits = pl.col("new_digits").is_not_null() | pl.col("new_second").is_not_null()
    return (
        rows.with_columns(number=number("new_digits"), second_number=number("new_second"))
        .with_columns(category=pl.when(pl.col("number").is_null()).then(category))
        .with_columns(
            bound="new_bound",
            inline_unit="new_inline_unit",
            has_new_unit=pl.col("inline_unit").ne_missing(pl.col("new_inline_unit")),
            reason=pl.when(pl.col("number").is_null() & _CATEGORY.is_null()).then(
                pl.coalesce(
                    pl.when(is_blank).then(pl.lit(NO_RESULT)),
                    "new_reason",
                    pl.when(~has_digits).then(_REASON),
                    pl.lit(UNREADABLE),
                )
            ),
            no_result_kind=pl.when(pl.col("new_reason").is_null())
            .then("no_result_kind")
            .otherwise("new_no_result_kind"),
        )
    )


def _shorten(rows: pl.DataFrame) -> pl.DataFrame:
    """A wording too long for a category, or with a word such as "unable" in it, is handed on as what it means."""
    if rows.is_empty():
        return rows
    oxygen = is_on_oxygen(_TEXT).replace_strict({True: "yes", False: ROOM_AIR}, default=None, return_dtype=pl.String)
    # "Refused oxygen" and "mask not available" name a device that is not in use.
    category = (
        pl.when(_KEY == "consciousness").then(consciousness_level(_TEXT)).when(_REASON == UNREADABLE).then(oxygen)
    )
    # Beside "error" or "not done", reassuring words are not believed.
    believed = pl.when(~pl.col("is_void") | (category != "alert")).then(category)
    return rows.with_columns(category=believed, reason=pl.when(believed.is_null()).then(_REASON))

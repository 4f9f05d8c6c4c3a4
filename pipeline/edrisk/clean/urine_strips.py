"""Tells a urine strip's pH from a blood gas's, where the source calls both "pH" and does not say which is urine.

A strip reads 5.0, 5.5, 6.0 or 6.5 for most patients, and blood next to never does. So a label is judged on many such
rows, and never on its median, which one dying patient can set on a quiet night. Even under such a label, a value
between a strip's steps, such as 6.84, stays blood's.
"""

import polars as pl

from edrisk.clean.conventions import Strip
from edrisk.values.item_file import UrineStrip
from edrisk.values.vocabulary import Vocabulary

BLOOD_OR_URINE = "blood or urine"
FEWEST_ROWS, SMALLEST_SHARE = 10, 0.02
# Readings that come in no steps are a meter's. They need this share, as nothing else tells them from faulty ones.
SMALLEST_SHARE_WITHOUT_STEPS = 0.4

_NUMBER = pl.col("written_number")
_DECIMALS = pl.col("text").str.extract(r"[.,]([0-9]+)").str.len_chars().fill_null(0)
_SOURCE = pl.concat_str("source_table", "label", "specimen", separator=" | ")
_LOWEST_OF_URINE = 4


def set_urine_apart(
    meanings: pl.DataFrame, items: Vocabulary, known: dict[str, Strip]
) -> tuple[pl.DataFrame, dict[str, Strip]]:
    """The meanings with strips' readings moved to the urine's item, and the labels found to hold such readings.

    `known` are those that training found, so that a night's few rows are read the same way. Where a label also holds
    blood's values, one that can be either is set aside as `BLOOD_OR_URINE`.
    """
    strips = dict(known)
    for key, entry in items.entries.items():
        if (rule := entry.urine_strip) is None:
            continue
        is_reading = (pl.col("item") == key) & (_NUMBER >= _LOWEST_OF_URINE) & pl.col("bound").is_null()
        is_reading &= pl.col("reason").is_null() | (pl.col("reason") == "impossible value")
        for (source,), rows in meanings.filter(is_reading).group_by(_SOURCE):
            if strip := _judge(rows, rule, strips.get(source)):
                strips[source] = strip
                meanings = _move(meanings, is_reading & (source == _SOURCE), rule, strip)
    return meanings, dict(sorted(strips.items()))


def _is_on_step(rule: UrineStrip) -> pl.Expr:
    return (_NUMBER / rule.step).round(6) % 1 == 0


def _is_surely_urine(rule: UrineStrip) -> pl.Expr:
    return rule.doubtful[0] - rule.step >= _NUMBER


def _judge(rows: pl.DataFrame, rule: UrineStrip, known: Strip | None) -> Strip | None:
    def count(*conditions: pl.Expr) -> int:
        return int(rows.filter(*conditions)["n_rows"].sum())

    is_sure, is_on_step, total = _is_surely_urine(rule), _is_on_step(rule), count(pl.lit(True))
    if known is None:
        has_steps = count(is_sure, is_on_step) >= 0.9 * count(is_sure)
        fewest = max(FEWEST_ROWS, total * (SMALLEST_SHARE if has_steps else SMALLEST_SHARE_WITHOUT_STEPS))
        # Some must also lie below what the blood of a few very sick patients could give.
        if count(is_sure) < fewest or count(rule.doubtful[0] - 2 * rule.step >= _NUMBER) < FEWEST_ROWS // 3:
            return None
        known = Strip(has_steps=has_steps, decimals=rows.select(_DECIMALS.filter(is_sure).max()).item())
    if known.has_steps:
        has_blood = count(~is_on_step, ~is_sure) > 0
    else:
        has_blood = count(_NUMBER.is_between(*rule.doubtful, closed="right")) > total / 3
    return known.model_copy(update={"has_blood": known.has_blood or has_blood})


def _move(meanings: pl.DataFrame, is_reading: pl.Expr, rule: UrineStrip, strip: Strip) -> pl.DataFrame:
    # An analyser prints 7.00 where a strip prints 7.0.
    fits = is_reading & (strip.decimals >= _DECIMALS)
    if strip.has_steps:
        fits &= _is_on_step(rule)
    elif strip.has_blood:
        fits &= _is_surely_urine(rule)
    is_doubtful = (fits & _NUMBER.is_between(*rule.doubtful) & strip.has_blood).fill_null(False)
    is_urine = (fits & ~is_doubtful).fill_null(False)
    return meanings.with_columns(
        pl.when(is_urine).then(pl.col("item", "name") + " (urine)").otherwise(pl.col("item", "name")),
        number=pl.when(is_urine).then(_NUMBER).when(~is_doubtful).then("number"),
        reason=pl.when(is_doubtful).then(pl.lit(BLOOD_OR_URINE)).when(~is_urine).then("reason"),
        is_numeric=pl.col("is_numeric") & ~is_urine,
    )

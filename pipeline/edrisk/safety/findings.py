"""Holds each patient's latest entries against the limits for their age, and says in words what it finds."""

from collections.abc import Mapping, Sequence

import polars as pl

from edrisk.safety.entries import FINDINGS, LEAVES_LIMIT_OPEN
from edrisk.safety.red_flags import ADULT, RedFlags
from edrisk.values.item_keys import NO_UNIT, key_part
from edrisk.values.results import TOO_HIGH, TOO_LOW, UNMEASURABLE

FLAG, WARNING = "red flag", "warning"

_NUMBER, _BOUND, _WORD, _VALUE = pl.col("number"), pl.col("bound"), pl.col("word"), pl.col("value")
_LOW, _HIGH = pl.col("low"), pl.col("high")
_HAS_NO_UNIT = key_part(pl.col("item"), "unit").eq_missing(NO_UNIT)
_IS_CONVERTED = ~pl.col("item").str.ends_with("]")
_IS_POSSIBLE = _VALUE.is_between(pl.col("lowest"), pl.col("highest")).fill_null(True)
_COMA_PARTS = ("gcs eye", "gcs verbal", "gcs motor")
_ENTRY = ("look", "label", "text", "written_unit", "taken_at")


def findings(
    entries: pl.DataFrame, looks: pl.DataFrame, red_flags: RedFlags, medians: Mapping[str, float]
) -> pl.DataFrame:
    """A row per flag or warning: its `kind`, `note` and `severity`, and the entry as it was charted.

    `medians` are the site's usual numbers by item, which tell the unit of an item that never states one.
    """
    ages = looks.select("look", "taken_by", band=red_flags.band(pl.col("age")))
    rows = (
        _with_coma_total(entries)
        .join(ages, on="look")
        .join(red_flags.limits, on=["watched", "band"])
        .with_row_index("row")
    )
    rows = rows.join(_verdicts(rows, red_flags, medians), on="row", how="left")
    is_finding = _WORD.is_in(FINDINGS)
    is_beyond = (_WORD.is_in([UNMEASURABLE, TOO_LOW]) & _LOW.is_finite()) | ((_WORD == TOO_HIGH) & _HIGH.is_finite())
    is_flagged = pl.col("problem").is_null() & pl.coalesce("is_past", is_beyond | _WORD.is_in(pl.col("words")))
    amount = pl.concat_str(_BOUND.fill_null(""), _NUMBER.round_sig_figs(3).cast(pl.String).str.strip_suffix(".0"))
    reading = pl.coalesce(
        pl.when(_NUMBER.is_not_null()).then(
            pl.concat_str("title", amount, pl.when(_IS_CONVERTED).then("standard"), separator=" ", ignore_nulls=True)
        ),
        pl.when(is_finding).then(pl.format("{} {}", "title", _WORD.str.replace("^(too .*)", "$1 to measure"))),
        pl.format("{}: {}", "title", _WORD.replace({"pain": "responds only to pain", "voice": "responds to voice"})),
    )
    is_late = (pl.col("known_at") > pl.col("taken_by")).fill_null(False)
    warning = pl.coalesce(
        pl.format("{}: the newest entry {}", "title", "problem"),
        pl.when("is_undated").then(pl.format("{}: an entry has no usable time", "title")),
        pl.when(is_beyond).then(pl.format("{} has no number, so the risk may miss it", "title")),
        pl.when("is_unit_in_doubt").then(pl.format("{}: the unit is missing or unknown", "title")),
        pl.when(_WORD.is_in(["confused", "voice"]) & ~is_flagged).then(pl.lit("The patient is not fully alert")),
        pl.when(pl.col("may_be_past") & ~is_flagged).then(pl.format("{} may be life-threatening", reading)),
    )
    flags = rows.filter(is_flagged).select(
        *_ENTRY,
        kind=pl.lit(FLAG),
        note=pl.when(is_late).then(reading + ", reported after departure").otherwise(reading),
        severity=pl.col("severity").fill_null(1),
    )
    warnings = rows.select(*_ENTRY, kind=pl.lit(WARNING), note=warning, severity=pl.lit(1.0)).drop_nulls("note")
    return pl.concat([flags, warnings])


def _with_coma_total(entries: pl.DataFrame) -> pl.DataFrame:
    """Where the GCS is charted in its three parts and no total is as recent, their sum is one more entry."""
    numbers = entries.filter(_NUMBER.is_not_null(), ~pl.col("is_undated"), weight=2).sort("number")
    parts = numbers.filter(pl.col("watched").is_in(_COMA_PARTS)).unique(["look", "watched"], keep="first")
    totals = numbers.filter(watched="gcs").group_by("look").agg(total_at=pl.max("taken_at"))
    sums = (
        parts.sort("watched")
        .group_by("look")
        .agg(pl.sum("number"), pl.max("taken_at", "known_at"), pl.col("label", "text").str.join(" + "), pl.len())
        .join(totals, on="look", how="left")
        .filter((pl.col("taken_at") > pl.col("total_at")).fill_null(True), len=len(_COMA_PARTS))
        .drop("len", "total_at")
        .with_columns(item=pl.lit("gcs"), watched=pl.lit("gcs"), is_undated=False)
    )
    return pl.concat([entries, sums], how="diagonal")


def _verdicts(rows: pl.DataFrame, red_flags: RedFlags, medians: Mapping[str, float]) -> pl.DataFrame:
    """For each number, whether it `is_past` a limit in every unit that it can have, and whether it `may_be_past`."""
    numbers = rows.filter(_NUMBER.is_not_null(), pl.col("problem").is_null())
    apart = numbers.filter(~_IS_CONVERTED)
    guessed = apart.join(_likely_units(apart, red_flags, medians), on="item")
    readings = pl.concat(
        [
            numbers.filter(_IS_CONVERTED).with_columns(value=_NUMBER, is_settled=True),
            guessed.with_columns(value=_converted(_NUMBER)),
        ],
        how="diagonal",
    )
    is_low, is_high = (_VALUE <= _LOW) & _BOUND.ne_missing(">"), (_VALUE >= _HIGH) & _BOUND.ne_missing("<")
    is_past = is_low | is_high
    # How far the value has gone from its limit to the end of what is possible.
    severity = pl.when(is_low).then(_share(_LOW, "lowest")).otherwise(_share(_HIGH, "highest"))
    fits = _IS_POSSIBLE.any()
    is_unit_known = pl.col("is_settled").all() | (
        _HAS_NO_UNIT.all() & (is_past.all() | ~is_past.filter(_IS_POSSIBLE).any())
    )
    return readings.group_by("row").agg(
        is_past=fits & is_past.filter(_IS_POSSIBLE).all(),
        may_be_past=LEAVES_LIMIT_OPEN.any() | ~fits,
        is_unit_in_doubt=~is_unit_known,
        severity=severity.min(),
    )


def _converted(number: pl.Expr) -> pl.Expr:
    return (number * pl.col("factor") + pl.col("offset")).round_sig_figs(9)


def _share(limit: pl.Expr, end: str) -> pl.Expr:
    return ((_VALUE - limit) / (pl.col(end) - limit)).fill_nan(0).fill_null(0.5)


def _likely_units(apart: pl.DataFrame, red_flags: RedFlags, medians: Mapping[str, float]) -> pl.DataFrame:
    """The usual units in which the site's median patient is not dying, or all of them where there is no such unit."""
    median = pl.col("item").replace_strict(medians, default=None, return_dtype=pl.Float64)
    fits = (_IS_POSSIBLE & _VALUE.is_between(_LOW, _HIGH, closed="none")).fill_null(False)
    return (
        apart.select("item", "watched")
        .unique()
        .join(red_flags.units, on="watched")
        .join(red_flags.limits.filter(band=ADULT), on="watched")
        .with_columns(value=_converted(median))
        .with_columns(is_settled=fits.sum().over("item") == 1)
        .filter(fits | ~fits.any().over("item"))
        .select("item", "factor", "offset", "is_settled")
    )


def complaint_flags(complaints: pl.DataFrame, entries: pl.DataFrame, red_flags: RedFlags) -> pl.DataFrame:
    """`complaints` has a `term` per `look`. One that threatens life stands until its items have been assessed."""
    assessed = entries.filter(pl.col("problem").is_null(), ~pl.col("is_undated"))
    found = [complaints.clear()]
    for name, rule in red_flags.complaints.items():
        matches = complaints.filter(_mentions(rule.words), ~_mentions(rule.unless))
        ended = assessed.filter(pl.col("watched").is_in(rule.ended_by))
        found.append(matches.join(ended, on="look", how="anti").with_columns(term=pl.lit(name)))
    note = pl.format("Complaint of {}, not assessed since", "term")
    return pl.concat(found).unique().select("look", kind=pl.lit(FLAG), note=note, severity=pl.lit(0.5))


def _mentions(words: Sequence[str]) -> pl.Expr:
    patterns = (rf"\b{pl.escape_regex(word)}\b" if word.isascii() else pl.escape_regex(word) for word in words)
    return pl.any_horizontal(False, *(pl.col("term").str.contains(f"(?i){pattern}") for pattern in patterns))

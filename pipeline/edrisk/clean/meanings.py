"""What each distinct spelling of an item, unit and value stands for."""

from typing import Literal

import polars as pl

from edrisk.clean.rules import Rules
from edrisk.settings.config import ItemMapping, Site
from edrisk.values.results import NO_RESULT, decimal_mark
from edrisk.values.spelling import tidy

LARGEST_NUMBER = 1e15
# On a quiet night, fewer values than this do not overrule the decimal mark that the site used in training.
FEWEST_TO_CHANGE_MARK = 10

DecimalMarks = dict[str, Literal[".", ","] | None]
_LABEL = ["mapped_label", "specimen", "mapped_unit"]
_IS_DASH = tidy(pl.col("text")) == "-"


def interpret(
    spellings: pl.DataFrame, rules: Rules, site: Site, usual_marks: DecimalMarks
) -> tuple[pl.DataFrame, DecimalMarks]:
    """The meanings of `spellings` (source_table, label, specimen, unit, text, n_rows), and each table's decimal mark.

    A meaning has an `item`, and a `number` in its standard unit, a `category`, or the `reason` for having neither.
    """
    marks: DecimalMarks = {}
    parts = []
    for table in ("lab_result", "emg_observation"):
        part = spellings.filter(source_table=table)
        texts = part["text"].unique()
        seen = decimal_mark(texts, FEWEST_TO_CHANGE_MARK if usual_marks.get(table) else 1)
        # A numeric column arrives with decimal points, whatever mark the site writes in its text columns.
        setting = site.decimal if texts.str.contains(",", literal=True).any() else None
        marks[table] = setting or seen or site.decimal or usual_marks.get(table)
        values = rules.values.read(texts, marks[table], f"{table}.value").rename({"unit": "inline_unit"})
        parts.append(part.join(values, on="text"))
    meanings = _standardise(_name_items(pl.concat(parts), rules, site.item_mappings))
    return _mark_remarks(_without_outcomes(meanings, rules), rules), marks


def _name_items(spellings: pl.DataFrame, rules: Rules, mappings: tuple[ItemMapping, ...]) -> pl.DataFrame:
    written_unit = pl.coalesce(pl.col("unit").replace("", None), "inline_unit")
    spellings = spellings.with_columns(
        written_unit=written_unit, mapped_label="label", mapped_unit=written_unit, mapped_factor=pl.lit(1.0)
    )
    for mapping in mappings:
        applies = pl.col("label").str.to_lowercase() == mapping.label.lower()
        if mapping.unit is not None:
            applies &= pl.col("written_unit").fill_null("").str.to_lowercase() == mapping.unit.lower()
        changes = {"mapped_label": mapping.as_label, "mapped_unit": mapping.as_unit, "mapped_factor": mapping.factor}
        spellings = spellings.with_columns(
            pl.when(applies).then(pl.lit(value)).otherwise(name).alias(name)
            for name, value in changes.items()
            if value is not None
        )
    labels = spellings.select(_LABEL).unique()
    items = rules.items.resolve(
        labels.select(
            label="mapped_label",
            specimen=pl.col("specimen").replace("", None),
            unit=pl.col("mapped_unit").replace("", None),
            row=pl.int_range(pl.len()),
        )
    )
    items = items.sort("row").drop("label", "specimen", "unit", "row").hstack(labels)
    named = spellings.join(items, on=_LABEL, nulls_equal=True)

    # "120/80" under one label is two measurements.
    is_pair = pl.col("second_item").is_not_null()
    seconds = named.filter(is_pair, pl.col("second_number").is_not_null())
    second_items = rules.items.resolve(
        seconds.select(label="second_item", specimen=pl.lit(None, pl.String), unit="mapped_unit").unique()
    )
    seconds = seconds.drop(items.drop(*_LABEL, "second_item").columns).join(
        second_items.drop("specimen", "second_item"),
        left_on=["second_item", "mapped_unit"],
        right_on=["label", "unit"],
        nulls_equal=True,
    )
    return pl.concat([named, seconds.with_columns(number="second_number").select(named.columns)])


def _standardise(named: pl.DataFrame) -> pl.DataFrame:
    def converted(factor: str, offset: str) -> pl.Expr:
        return (pl.col("number") * pl.col("mapped_factor") * pl.col(factor) + pl.col(offset)).round_sig_figs(9)

    def is_possible(number: pl.Expr) -> pl.Expr:
        return number.is_between(
            pl.col("lowest").fill_null(-LARGEST_NUMBER), pl.col("highest").fill_null(LARGEST_NUMBER)
        )

    readings = converted("factor", "offset"), converted("other_factor", "other_offset")
    number = pl.coalesce(pl.when(is_possible(reading)).then(reading) for reading in readings)
    is_stray_pair = pl.col("second_number").is_not_null() & pl.col("second_item").is_null()
    reason = pl.coalesce(
        pl.when(pl.col("label") == "").then(pl.lit("empty")),
        "reason",
        # A laboratory's dash is a negative test, but on a chart or in place of a number it is a blank.
        pl.when(_IS_DASH & (pl.col("is_numeric") | (pl.col("source_table") != "lab_result"))).then(pl.lit(NO_RESULT)),
        pl.when(is_stray_pair | (pl.col("is_numeric") & pl.col("number").is_null())).then(pl.lit("unreadable value")),
        pl.when(pl.col("number").is_not_null() & number.is_null()).then(pl.lit("impossible value")),
    )
    return named.select(
        *("source_table", "label", "specimen", "unit", "text", "n_rows", "written_unit"),
        *("item", "name", "standard_unit", "is_known", "bound", "category"),
        number=number,
        reason=reason,
        no_result_kind=pl.when((reason == NO_RESULT) & tidy(pl.col("text")).str.contains("ha?emoly")).then(
            pl.lit("spoiled")
        ),
    )


def _without_outcomes(meanings: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Set aside rows such as "disposition: died" or "CPR: yes", which state what is to be predicted."""
    texts = pl.concat([meanings["label"], meanings["category"].drop_nulls()]).unique()
    stated = rules.events.classify(texts).drop_nulls("kind")["text"].implode()
    states_outcome = pl.col("label").is_in(stated) | pl.col("category").is_in(stated)
    return meanings.with_columns(
        reason=pl.coalesce("reason", pl.when(states_outcome).then(pl.lit("states the outcome")))
    )


def _mark_remarks(meanings: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """A remark is text that is neither a listed category nor a range. `has_remarks` marks items with numbers too."""
    category = pl.col("category")
    is_result = category.is_in([*rules.values.categories]) | category.str.contains(r"^[^\p{L}]+$")
    return meanings.with_columns(
        is_remark=(~pl.col("is_known") & (_IS_DASH | ~is_result)).fill_null(False)
    ).with_columns(has_remarks=(pl.col("is_remark").any() & pl.col("number").is_not_null().any()).over("item"))

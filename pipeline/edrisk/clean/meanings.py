"""What each distinct spelling of an item, unit and value stands for."""

import polars as pl

from edrisk.clean.rules import Rules
from edrisk.clean.wordings import read_under_items
from edrisk.settings.config import ItemMapping, Site
from edrisk.values.item_keys import key_part
from edrisk.values.numbers import DecimalMark
from edrisk.values.results import (
    NO_RESULT,
    UNIT_CONFLICT,
    UNREADABLE,
    WITHDRAWN,
    decimal_mark,
    is_unsettled,
    settle_decimal,
)

LARGEST_NUMBER = 1e15
# On a quiet night, fewer values than this do not overrule the decimal mark that the site used in training.
FEWEST_TO_CHANGE_MARK = 10
# A feed asks for the decimal setting once this many of its rows, and this share, are numbers such as 1,200.
FEWEST_UNSETTLED, SMALLEST_UNSETTLED_SHARE = 10, 0.05

DecimalMarks = dict[str, DecimalMark | None]
_UNITS = ["mapped_label", "mapped_unit", "stated_unit", "inline_unit"]
_IS_DASH = pl.col("tidy") == "-"


def interpret(
    spellings: pl.DataFrame, rules: Rules, site: Site, usual_marks: DecimalMarks
) -> tuple[pl.DataFrame, DecimalMarks]:
    """The meanings of `spellings` (source_table, label, specimen, unit, text, n_rows), and each table's decimal mark.

    A meaning has an `item`, and a `number` in its standard unit, a `category`, or the `reason` for having neither.
    Where that is `no result`, `no_result_kind` is `spoiled`, `withdrawn` or null. Under an item that `is_numeric`,
    a category is a finding such as `unmeasurable`, or one of the few words that values.toml allows there.
    `written_number` is the number before it is converted, even if it is impossible.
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
        mark = marks[table] or _mark_by_default(part, table)
        values = rules.values.read_in_detail(texts, mark).rename({"unit": "inline_unit"})
        read = read_under_items(_name_items(part.join(values, on="text"), rules, site.item_mappings), rules, mark)
        parts.append(read.filter(~pl.col("has_new_unit")))
        # A unit found among the remarks may make it another item.
        if len(renamed := read.filter("has_new_unit")):
            parts.append(_name_items(renamed, rules, site.item_mappings).select(read.columns))
    meanings = _standardise(_split_pairs(pl.concat(parts), rules), rules)
    return _mark_remarks(_without_outcomes(meanings, rules), rules), marks


def _mark_by_default(spellings: pl.DataFrame, table: str) -> DecimalMark | None:
    """For a table that shows no decimal mark. None leaves its few numbers such as 1,200 unreadable."""
    rows = spellings["n_rows"]
    unsettled = rows.filter(is_unsettled(spellings["text"])).sum()
    if unsettled >= max(FEWEST_UNSETTLED, SMALLEST_UNSETTLED_SHARE * float(rows.sum())):
        return settle_decimal(spellings["text"], f"{table}.value")
    return None if unsettled else "."


def _name_items(spellings: pl.DataFrame, rules: Rules, mappings: tuple[ItemMapping, ...]) -> pl.DataFrame:
    """Add each spelling's item, which depends on its label, specimen and unit, and `has_unit_conflict`."""
    labels = spellings.select("label", "specimen", "unit", "inline_unit").unique()
    # A unit column that says "none" leaves the word to the value.
    stated = pl.Series([unit if rules.values.units.spell(unit) else None for unit in labels["unit"]], dtype=pl.String)
    written_unit = pl.coalesce(stated, "inline_unit", pl.col("unit").replace("", None))
    labels = labels.with_columns(
        stated_unit=stated,
        written_unit=written_unit,
        mapped_label="label",
        mapped_unit=written_unit,
        mapped_factor=pl.lit(1.0),
    )
    for mapping in mappings:
        applies = pl.col("label").str.to_lowercase() == mapping.label.lower()
        if mapping.unit is not None:
            applies &= pl.col("written_unit").fill_null("").str.to_lowercase() == mapping.unit.lower()
        changes = {"mapped_label": mapping.as_label, "mapped_unit": mapping.as_unit, "mapped_factor": mapping.factor}
        labels = labels.with_columns(
            pl.when(applies).then(pl.lit(value)).otherwise(name).alias(name)
            for name, value in changes.items()
            if value is not None
        )
    units = pl.DataFrame(
        [_reconcile_units(rules, **row) for row in labels.select(_UNITS).iter_rows(named=True)],
        schema={"mapped_unit": pl.String, "has_unit_conflict": pl.Boolean},
        orient="row",
    )
    labels = labels.with_columns(units)
    items = rules.items.resolve(
        labels.select(label="mapped_label", specimen=pl.col("specimen").replace("", None), unit="mapped_unit")
    )
    labels = labels.hstack(items.drop("label", "specimen", "unit")).drop("stated_unit")
    keys = ["label", "specimen", "unit", "inline_unit"]
    return spellings.select(*keys, pl.exclude(labels.columns)).join(labels, on=keys, nulls_equal=True)


def _reconcile_units(
    rules: Rules, mapped_label: str, mapped_unit: str | None, stated_unit: str | None, inline_unit: str | None
) -> tuple[str | None, bool]:
    """The unit by which to find the item, and whether the value's own unit contradicts the column or the label."""
    if inline_unit is None:
        return mapped_unit or None, False
    in_label = rules.items.unit_in_label(mapped_label)
    if stated_unit is None and mapped_unit == inline_unit and in_label:
        return None, not rules.items.is_same_size(mapped_label, inline_unit, in_label)
    agrees = stated_unit is None or any(
        rules.items.is_same_size(mapped_label, inline_unit, unit) for unit in (stated_unit, mapped_unit) if unit
    )
    return mapped_unit or None, not agrees


def _split_pairs(named: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Under one label, "120/80" is two measurements. A finding or a withdrawal is of both too."""
    has_second = pl.col("second_number").is_not_null()
    is_of_both = pl.col("category").is_not_null() | (pl.col("no_result_kind") == WITHDRAWN)
    seconds = named.filter(pl.col("second_item").is_not_null(), has_second | is_of_both)
    second_items = rules.items.resolve(
        seconds.select(label="second_item", specimen=pl.lit(None, pl.String), unit="mapped_unit").unique()
    ).drop("specimen", "second_item")
    seconds = seconds.drop(second_items.drop("label", "unit").columns).join(
        second_items, left_on=["second_item", "mapped_unit"], right_on=["label", "unit"], nulls_equal=True
    )
    seconds = seconds.with_columns(number="second_number", reason=pl.when(~has_second).then("reason"))
    return pl.concat([named, seconds.select(named.columns)])


def _standardise(named: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    def converted(factor: str, offset: str) -> pl.Expr:
        return (pl.col("number") * pl.col("mapped_factor") * pl.col(factor) + pl.col(offset)).round_sig_figs(9)

    def is_possible(number: pl.Expr) -> pl.Expr:
        return number.is_between(
            pl.col("lowest").fill_null(-LARGEST_NUMBER), pl.col("highest").fill_null(LARGEST_NUMBER)
        )

    readings = converted("factor", "offset"), converted("other_factor", "other_offset")
    number = pl.coalesce(pl.when(is_possible(reading)).then(reading) for reading in readings)
    is_stray_pair = pl.col("second_number").is_not_null() & pl.col("second_item").is_null()
    is_stand_in = pl.col("number").is_in(rules.values.stand_ins_unless_possible) & pl.col("bound").is_null()
    reason = pl.coalesce(
        pl.when(pl.col("label") == "").then(pl.lit("empty")),
        # A laboratory's dash is a negative test, but on a chart or in place of a number it is a blank.
        pl.when(_IS_DASH & (pl.col("source_table") != "lab_result")).then(pl.lit(NO_RESULT)),
        "reason",
        pl.when(is_stand_in & (number.is_null() | pl.col("highest").is_null())).then(pl.lit(NO_RESULT)),
        pl.when(is_stray_pair).then(pl.lit(UNREADABLE)),
        pl.when("has_unit_conflict").then(pl.lit(UNIT_CONFLICT)),
        pl.when(pl.col("number").is_not_null() & number.is_null()).then(pl.lit("impossible value")),
    )
    return named.select(
        *("source_table", "label", "specimen", "unit", "text", "n_rows", "written_unit", "mapped_label", "mapped_unit"),
        *("item", "name", "standard_unit", "is_known", "is_numeric", "bound", "category"),
        written_number=pl.col("number") * pl.col("mapped_factor"),
        number=pl.when(reason.is_null()).then(number),
        reason=reason,
        no_result_kind=pl.when(reason == NO_RESULT).then("no_result_kind"),
        is_dash=_IS_DASH,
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
    with_words = [key for key, entry in rules.items.entries.items() if entry.has_words]
    takes_any_text = ~pl.col("is_known") | key_part(pl.col("item"), "stem").is_in(with_words)
    return (
        meanings.with_columns(is_remark=(takes_any_text & (pl.col("is_dash") | ~is_result)).fill_null(False))
        .with_columns(has_remarks=(pl.col("is_remark").any() & pl.col("number").is_not_null().any()).over("item"))
        .drop("is_dash")
    )

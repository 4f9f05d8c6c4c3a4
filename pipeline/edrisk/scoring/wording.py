"""The words for one value, term or fact of a visit."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from edrisk.schemas.profile import ItemName
from edrisk.scoring.item_names import ItemNames
from edrisk.values.coma_scale import PARTS
from edrisk.values.results import TOO_HIGH, TOO_LOW, UNMEASURABLE

OXYGEN = "supplemental oxygen"
OXYGEN_ITEMS = (OXYGEN, "oxygen device", "oxygen flow", "fio2")
VITAL_SIGNS = (
    *("heart rate", "systolic pressure", "diastolic pressure", "respiratory rate", "oxygen saturation"),
    *("temperature", "gcs", "consciousness"),
)
# The hours from which a value's age is given: for what is watched at the bedside, and for the rest.
STALE_VITAL_SIGN, STALE_RESULT = 2, 6
_AT_THE_BEDSIDE = {*VITAL_SIGNS, *OXYGEN_ITEMS, *PARTS, "mean arterial pressure", "mechanical ventilation"}
# A change is named when it is this share of the value; temperature and pH move on a narrower scale.
NOTABLE_CHANGE = 0.1
_NOTABLE_STEPS = {"temperature": 0.5, "ph": 0.05, "ph (venous)": 0.05, "sodium": 4, "oxygen saturation": 3, "gcs": 1}
_OFF_THE_CHART = {UNMEASURABLE: "unmeasurable", TOO_LOW: "too low to measure", TOO_HIGH: "too high to measure"}
_LEVEL_WORDS = {"voice": "responds only to voice", "pain": "responds only to pain"}
_TERM_WORDS = {
    "complaint": ("Complaint: {}", "No complaint of {}"),
    "diagnosis": ("Diagnosis: {}", "No diagnosis of {}"),
    "history": ("History: {}", "No recorded history of {}"),
    "denied": ("Denies {}", "No recorded denial of {}"),
    "medication": ("Medication: {}", "No order for {}"),
}


@lru_cache(maxsize=20_000, typed=True)
def rounded(value: float) -> str:
    """A number with the digits that a chart would give."""
    digits = max(4, len(f"{abs(value):.0f}")) if abs(value) >= 100 else 3
    # The sum turns -0 into 0.
    return np.format_float_positional(value + 0, precision=digits, fractional=False, trim="-")


def result(value: dict[str, Any], unit: str | None = None) -> str:
    """The last result in a row of snapshot values: "6.1 mmol/L", "positive" or "unmeasurable"."""
    word = value["category"]
    if word in _OFF_THE_CHART or value["number"] is None:
        return _OFF_THE_CHART.get(word, word)
    # A snapshot keeps the last number and the last word, and not which came later.
    return _amount(value["number"], value["bound"], unit) + (f"; also reported: {word}" if word else "")


def worded(rows: pl.DataFrame, words: Callable[..., str]) -> pl.Series:
    """The words for each row, worked out once for each distinct one. `words` takes a row's cells."""
    distinct = rows.unique()
    texts = distinct.with_columns(words=pl.Series([words(*row) for row in distinct.rows()], dtype=pl.String))
    return rows.join(texts, on=rows.columns, how="left", nulls_equal=True, maintain_order="left")["words"]


def measured(values: pl.DataFrame, names: ItemNames) -> pl.Series:
    """Each row of `Norms.judge` in words, such as "Lactate 6.1 mmol/L (high), rising, 9 h old"."""
    word, number = pl.col("category"), pl.col("number")
    values = values.with_columns(
        is_yes=word.eq_missing("yes") & (number == 1).fill_null(True),
        is_at_bedside=pl.col("item").is_in(list(_AT_THE_BEDSIDE)),
    )
    last = worded(
        values["item", "is_yes", "number", "bound", "category", "level"],
        lambda item, *cells: _last(names[item], *cells),
    )
    is_amount = number.is_not_null() & ~pl.col("is_yes") & ~word.is_in(list(_OFF_THE_CHART)).fill_null(False)
    return values.select(
        pl.concat_str(
            last,
            pl.when(is_amount).then(_course(values)),
            pl.when(is_amount, word != "").then("; also reported: " + word),
            # History does not go stale.
            pl.when(~pl.col("is_yes") | pl.col("is_at_bedside")).then(
                worded(values["hours_since", "is_at_bedside"], _age)
            ),
            ignore_nulls=True,
        )
    ).to_series()


def _last(
    label: ItemName, is_yes: bool, number: float | None, bound: str | None, word: str | None, level: str | None
) -> str:
    if is_yes:
        return label.name
    amount = None if number is None else _amount(number, bound, label.unit)
    if word in _OFF_THE_CHART:
        return f"{label.name} {_OFF_THE_CHART[word]}" + (f" (earlier {amount})" if amount else "")
    if amount:
        return f"{label.name} {amount}"
    # A letter or bare word of the ACVPU scale is spelled out.
    return f"{label.name}: {_LEVEL_WORDS.get(level, level) if level and word in (level, level[0]) else word}"


def on_oxygen(values: list[dict[str, Any]], names: ItemNames) -> str:
    """The rows of `OXYGEN_ITEMS` of a patient on oxygen, as "On oxygen: nasal cannula, 4 L/min"."""
    newest = min(values, key=lambda value: value["hours_since"])
    # An older entry may be of a device or flow that has since been changed.
    latest = {value["item"]: value for value in values if value["hours_since"] == newest["hours_since"]}
    details = [
        f"{names[item].name} {result(value)}" if item == "fio2" else result(value, names[item].unit)
        for item in OXYGEN_ITEMS[1:]
        if (value := latest.get(item)) and value["number"] != 0
    ]
    return "On oxygen" + (f": {', '.join(details)}" if details else "") + staleness(newest)


def staleness(value: dict[str, Any]) -> str:
    """The age of a stale value at the moment of the score, as ", 9 h old". Empty for a fresh one."""
    return _age(value["hours_since"], value["item"] in _AT_THE_BEDSIDE)


def _age(hours: float, is_at_bedside: bool) -> str:
    if hours < (STALE_VITAL_SIGN if is_at_bedside else STALE_RESULT):
        return ""
    return f", {hours:.0f} h old" if hours < 48 else f", {hours / 24:.0f} days old"


def _amount(number: float, bound: str | None, unit: str | None) -> str:
    text = (bound or "") + rounded(number)
    return f"{text} {unit}" if unit and unit != "fraction" else text


def _course(values: pl.DataFrame) -> pl.Expr:
    number, first, lowest, highest = (
        pl.col(name).cast(pl.Float64) for name in ("number", "first", "lowest", "highest")
    )
    change, step = number - first, pl.col("item").replace_strict(_NOTABLE_STEPS, default=None, return_dtype=pl.Float64)
    step = step.fill_null(NOTABLE_CHANGE * first.abs())
    direction = pl.when(change > 0).then(pl.lit(", rising")).when(change < 0).then(pl.lit(", falling"))
    # The model may be answering to an extreme that has passed.
    has_swung = (highest - pl.max_horizontal(number, first) > step) | (pl.min_horizontal(number, first) - lowest > step)
    low, high, earlier = (
        worded(ends.to_frame(), lambda end: "" if end is None else rounded(end))
        for ends in values.select(pl.when(has_swung).then(pl.col("lowest", "highest")), "earlier")
    )
    course = pl.concat_str(
        " (" + pl.col("side") + ")",
        pl.when(change.abs() >= step).then(direction),
        pl.when(has_swung).then(", range " + low + " to " + high),
        ignore_nulls=True,
    )
    return pl.when(pl.col("earlier").is_null()).then(course).otherwise(", but " + earlier + " earlier in the visit")


def about_term(kind: str, term: str, *, is_there: bool = True) -> str:
    """A complaint, diagnosis, history, denial or drug, or its absence."""
    return _TERM_WORDS[kind][not is_there].format(term)


def checked(values: pl.DataFrame, names: ItemNames) -> pl.Series:
    """For each row of snapshot values, how often and how lately its item was measured."""

    def how_often(item: str, count: float) -> str:
        return f"{names[item].name} checked " + ("once," if count == 1 else f"{count:.0f} times, last")

    return worded(values["item", "count"], how_often) + worded(values.select("hours_since"), " {:.1f} h earlier".format)


def about_visit(subject: str, value: Any) -> str:
    """A column of the snapshot's row. Raises KeyError for one that is no input."""
    match subject, value:
        case "age", None:
            return "Age not recorded"
        case "age", _ if value < 1:
            return "Age under 1 year"
        case "age", _:
            return f"Age {int(value)}"
        case "sex", _:
            return {"F": "Female", "M": "Male"}.get(value, "Sex not recorded")
        case "triage_level", _:
            return "Triage level not recorded" if value is None else f"Triage level {value:.0f}"
        case "hours_since_arrival", _:
            return f"{value:.1f} h since arrival"
        case "has_departed", _:
            return "Has left the department" if value else "Still in the department"
        case "visits_past_year", _:
            return f"{value:.0f} earlier visit{'' if value == 1 else 's'} in the past year"
        case "days_since_visit", _:
            return "No visit in the past year" if value is None else f"Previous visit {value:.1f} days earlier"
        case "site", _:
            return f"Seen at {value}"
        case "has_past_event", _:
            return "Rescued on an earlier visit" if value else "No rescue on an earlier visit"
    raise KeyError(subject)

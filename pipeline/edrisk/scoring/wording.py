"""The words for one value, term or fact of a visit."""

from functools import lru_cache
from typing import Any

import numpy as np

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
    return _amount(value, unit) + (f"; also reported: {word}" if word else "")


def measured(label: ItemName, value: dict[str, Any]) -> str:
    """A row of `Norms.judge` in words, such as "Lactate 6.1 mmol/L (high), rising, 9 h old"."""
    word, number = value["category"], value["number"]
    if word == "yes" and number in (None, 1):
        # History does not go stale.
        return label.name + staleness(value) * (value["item"] in _AT_THE_BEDSIDE)
    if word in _OFF_THE_CHART:
        text = f"{label.name} {result(value)}" + ("" if number is None else f" (earlier {_amount(value, label.unit)})")
    elif number is None:
        # A letter or bare word of the ACVPU scale is spelled out.
        level = value["level"]
        text = f"{label.name}: {_LEVEL_WORDS.get(level, level) if level and word in (level, level[0]) else word}"
    else:
        text = f"{label.name} {_amount(value, label.unit)}{_course(value)}"
        text += f"; also reported: {word}" if word else ""
    return text + staleness(value)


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
    hours = value["hours_since"]
    if hours < (STALE_VITAL_SIGN if value["item"] in _AT_THE_BEDSIDE else STALE_RESULT):
        return ""
    return f", {hours:.0f} h old" if hours < 48 else f", {hours / 24:.0f} days old"


def _amount(value: dict[str, Any], unit: str | None) -> str:
    number = (value["bound"] or "") + rounded(value["number"])
    return f"{number} {unit}" if unit and unit != "fraction" else number


def _course(value: dict[str, Any]) -> str:
    if value["earlier"] is not None:
        return f", but {rounded(value['earlier'])} earlier in the visit"
    text = f" ({value['side']})" if value["side"] else ""
    change = value["number"] - value["first"]
    step = _NOTABLE_STEPS.get(value["item"], NOTABLE_CHANGE * abs(value["first"]))
    if change and abs(change) >= step:
        text += ", rising" if change > 0 else ", falling"
    # The model may be answering to an extreme that has passed.
    ends = (value["number"], value["first"])
    if value["highest"] - max(ends) > step or min(ends) - value["lowest"] > step:
        text += f", range {rounded(value['lowest'])} to {rounded(value['highest'])}"
    return text


def about_term(kind: str, term: str, *, is_there: bool = True) -> str:
    """A complaint, diagnosis, history, denial or drug, or its absence."""
    return _TERM_WORDS[kind][not is_there].format(term)


def checked(label: ItemName, value: dict[str, Any]) -> str:
    """How often, and how lately, an item was measured."""
    times = "once," if value["count"] == 1 else f"{value['count']:.0f} times, last"
    return f"{label.name} checked {times} {value['hours_since']:.1f} h earlier"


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

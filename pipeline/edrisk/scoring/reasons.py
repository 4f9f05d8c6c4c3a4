"""Says in words what each input was, and picks the ones that raised a risk most."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from edrisk.features.derived_values import DERIVED_NAMES, derived_values
from edrisk.features.diagnoses import conditions
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.scorer import BASELINE
from edrisk.schemas.profile import ItemName
from edrisk.snapshots.frames import Snapshots

N_REASONS = 3
# Below about 1% of the odds a contribution is noise, not a reason.
SMALLEST_REASON = 0.01
# A change is named when it is this share of the value; temperature and pH move on a narrower scale.
NOTABLE_CHANGE = 0.1
_NOTABLE_STEPS = {"temperature": 0.5, "ph": 0.05, "sodium": 4, "oxygen saturation": 3, "gcs": 1}
# A lab may report an anion gap of its own, which is another input.
_DERIVED_WORDS = DERIVED_NAMES | {"anion_gap": "Calculated anion gap"}
_OF_A_VALUE = ("number", "bound", "category", "first", "lowest", "highest")
_TERM_WORDS = {
    "complaint": ("Complaint: {}", "No complaint of {}"),
    "diagnosis": ("Diagnosis: {}", "No diagnosis of {}"),
    "history": ("History: {}", "No recorded history of {}"),
    "denied": ("Denies {}", "No recorded denial of {}"),
    "medication": ("Medication: {}", "No order for {}"),
}


def _number(value: float) -> str:
    digits = max(4, len(f"{abs(value):.0f}")) if abs(value) >= 100 else 3
    return np.format_float_positional(value, precision=digits, fractional=False, trim="-")


def _measured(item: str, label: ItemName, value: dict[str, Any]) -> str:
    if value["number"] is None:
        return f"{label.name}: {value['category']}"
    text = " ".join(filter(None, [label.name, (value["bound"] or "") + _number(value["number"]), label.unit]))
    change = value["number"] - value["first"]
    step = _NOTABLE_STEPS.get(item, NOTABLE_CHANGE * abs(value["first"]))
    if change and abs(change) >= step:
        text += ", rising" if change > 0 else ", falling"
    # The model may be answering to an extreme that has passed.
    ends = (value["number"], value["first"])
    if value["highest"] - max(ends) > step or min(ends) - value["lowest"] > step:
        text += f" (range {_number(value['lowest'])} to {_number(value['highest'])})"
    # A snapshot keeps the last number and the last word, and not which came later.
    return f"{text}; also reported: {value['category']}" if value["category"] else text


def _checked(label: ItemName, value: dict[str, Any]) -> str:
    times = "once," if value["count"] == 1 else f"{value['count']:.0f} times, last"
    return f"{label.name} checked {times} {value['hours_since']:.1f} h earlier"


def _about_visit(subject: str, value: Any) -> str:
    match subject, value:
        case "age", None:
            return "Age not recorded"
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
        case "has_past_event", _:
            return "Rescued on an earlier visit" if value else "No rescue on an earlier visit"
    raise KeyError(subject)


def describe(contributions: pl.DataFrame, inputs: Inputs, items: dict[str, ItemName]) -> pl.DataFrame:
    """Add `description`. It is written from the snapshot, so an imputed value can never appear as measured."""
    snapshots = inputs.snapshots
    rows = snapshots.rows.to_dicts()
    derived = derived_values(snapshots)
    kept = conditions(snapshots).join(inputs.recipe.reducer.terms_, on="term", how="semi")
    diagnoses = dict(kept.group_by("snapshot").agg(pl.col("term").sort().str.join(", ")).iter_rows())

    def words(value: dict[str, Any]) -> str:
        snapshot, subject = value["snapshot"], value["subject"]
        family, _, key = subject.partition(":")
        if family in ("item", "checks"):
            label = items.get(key) or ItemName(name=key, unit=None)
            if not value["is_there"]:
                return f"{label.name} not measured"
            return _measured(key, label, value) if family == "item" else _checked(label, value)
        if family == "term":
            kind, _, term = key.partition(":")
            return _TERM_WORDS[kind][not value["is_there"]].format(term)
        if family == "derived":
            number = derived[key][snapshot]
            return f"{_DERIVED_WORDS[key]} {'not available' if np.isnan(number) else _number(number)}"
        if family == DIAGNOSES:
            found = diagnoses.get(snapshot)
            return f"Diagnoses and complaints: {found}" if found else "None of the common diagnoses"
        if family == "fuzzy":
            return f"Cardiac risk profile ({inputs.fuzzy.is_known[snapshot].sum()} of 15 indicators known)"
        return "Baseline" if family == BASELINE else _about_visit(subject, rows[snapshot][subject])

    # Most contributions are of an absent item or term, whose words are the same for every patient.
    subjects = contributions["subject"].unique()
    may_be_absent = subjects.filter(subjects.str.contains("^(item|checks|term):"))
    absent = {name: words({"snapshot": None, "subject": name, "is_there": False}) for name in may_be_absent}
    described = contributions["subject"].replace_strict(absent, default=None, return_dtype=pl.String)
    numbered = contributions.select("snapshot", "subject").with_row_index("row")
    for own in (numbered.filter(described.is_null()), *_present(numbered, snapshots)):
        described.scatter(own["row"], pl.Series(list(map(words, own.iter_rows(named=True))), dtype=pl.String))
    return contributions.with_columns(description=described)


def _present(contributions: pl.DataFrame, snapshots: Snapshots) -> Iterator[pl.DataFrame]:
    """The contributions of the items and terms that their snapshot has, with what is said of them."""
    for known in (
        snapshots.values.select("snapshot", *_OF_A_VALUE, subject="item:" + pl.col("item")),
        snapshots.values.select("snapshot", "count", "hours_since", subject="checks:" + pl.col("item")),
        snapshots.terms.select("snapshot", subject=pl.format("term:{}:{}", "kind", "term")),
    ):
        yield contributions.join(known, on=["snapshot", "subject"]).with_columns(is_there=True)


def top_reasons(described: pl.DataFrame) -> pl.DataFrame:
    """`snapshot`, and in `reason_1` to `reason_3` what raised its risk most. One with no reason has no row."""
    raising = described.filter(pl.col("subject") != BASELINE, pl.col("contribution") >= SMALLEST_REASON)
    ordered = raising.sort("contribution", "subject", descending=[True, False]).group_by("snapshot").agg("description")
    return ordered.select(
        "snapshot",
        *(pl.col("description").list.get(n, null_on_oob=True).alias(f"reason_{n + 1}") for n in range(N_REASONS)),
    )

"""Says in words what each input was, and picks the ones that raised a risk most."""

from typing import Any

import numpy as np
import polars as pl

from edrisk.features.bedside import DERIVED_NAMES, derived_values
from edrisk.features.diagnoses import conditions
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.card import ItemName
from edrisk.models.scorer import BASELINE
from edrisk.snapshots.frames import Snapshots

N_REASONS = 3
# Below about 1% of the odds a contribution is noise, not a reason.
SMALLEST_REASON = 0.01
# A change is named when it is this share of the value; temperature and pH move on a narrower scale.
NOTABLE_CHANGE = 0.1
_NOTABLE_STEPS = {"temperature": 0.5, "ph": 0.05, "sodium": 4, "oxygen saturation": 3, "gcs": 1}
# A lab may report an anion gap of its own, which is another input.
_DERIVED_WORDS = DERIVED_NAMES | {"anion_gap": "Calculated anion gap"}
_ABOUT_ITEMS = ("item", "checks")
_SPOKEN_OF = ("number", "bound", "category", "first", "lowest", "highest", "count", "hours_since")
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
        snapshot, subject, family, key = value["snapshot"], value["subject"], value["family"], value["key"]
        if family in _ABOUT_ITEMS:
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

    facts = _facts(contributions, snapshots)
    distinct = facts.filter(pl.col("same_as") == pl.col("row"))
    described = pl.Series(list(map(words, distinct.iter_rows(named=True))), dtype=pl.String)
    return contributions.with_columns(description=described.gather(distinct["row"].search_sorted(facts["same_as"])))


def _facts(contributions: pl.DataFrame, snapshots: Snapshots) -> pl.DataFrame:
    """What each contribution's snapshot holds of its subject. `same_as` is the first row that reads the same."""
    family = pl.col("family")
    is_item, is_term = family.is_in(_ABOUT_ITEMS), family == "term"
    values = snapshots.values.select("snapshot", "item", *_SPOKEN_OF, is_measured=True)
    terms = snapshots.terms.select("snapshot", subject=pl.format("term:{}:{}", "kind", "term"), has_term=True)
    # Most contributions are of an absent item or of a term, whose words are the same for every patient.
    own = pl.when(~is_term & (pl.col("is_there") | ~is_item)).then("snapshot")
    return (
        contributions.lazy()
        .select(
            "snapshot", "subject", parts=pl.col("subject").str.splitn(":", 2).struct.rename_fields(["family", "key"])
        )
        .unnest("parts")
        .join(
            values.lazy(), left_on=["snapshot", "key"], right_on=["snapshot", "item"], how="left", maintain_order="left"
        )
        .join(terms.lazy().unique(), on=["snapshot", "subject"], how="left", maintain_order="left")
        .with_row_index("row")
        .with_columns(is_there=pl.when(is_term).then("has_term").otherwise("is_measured").is_not_null())
        .with_columns(same_as=pl.col("row").min().over("subject", "is_there", own))
        .collect()
    )


def top_reasons(described: pl.DataFrame) -> pl.DataFrame:
    """snapshot, and reason_1 to reason_3."""
    raising = described.filter(pl.col("subject") != BASELINE, pl.col("contribution") >= SMALLEST_REASON)
    ordered = raising.sort("contribution", "subject", descending=[True, False]).group_by("snapshot").agg("description")
    return ordered.select(
        "snapshot",
        *(pl.col("description").list.get(n, null_on_oob=True).alias(f"reason_{n + 1}") for n in range(N_REASONS)),
    )

"""Says in words what each input of a model was."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from edrisk.features.derived_values import DERIVED_NAMES, derived_values, news2_points
from edrisk.features.diagnoses import conditions
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.scorer import BASELINE
from edrisk.scoring.item_names import ItemNames
from edrisk.scoring.wording import OXYGEN, OXYGEN_ITEMS, about_term, about_visit, checked, measured, on_oxygen, rounded
from edrisk.snapshots.frames import Snapshots

# A lab may report an anion gap of its own, which is another input.
_DERIVED_WORDS = DERIVED_NAMES | {"anion_gap": "Calculated anion gap"}


def describe(contributions: pl.DataFrame, inputs: Inputs, values: pl.DataFrame, names: ItemNames) -> pl.DataFrame:
    """Add `description`. `values` are those of `Norms.judge`, so an imputed value can never appear as measured."""
    snapshots = inputs.snapshots
    rows = snapshots.rows.to_dicts()
    derived = derived_values(snapshots)
    diagnoses = common_diagnoses(inputs)

    def words(value: dict[str, Any]) -> str:
        snapshot, subject = value["snapshot"], value["subject"]
        family, _, key = subject.partition(":")
        if family in ("item", "checks"):
            if not value["is_there"]:
                return f"{names[key].name} not measured"
            return measured(names[key], value) if family == "item" else checked(names[key], value)
        if family == "term":
            return about_term(*key.split(":", 1), is_there=value["is_there"])
        if family == "system":
            return f"{key[:1].upper()}{key[1:]}: nothing abnormal"
        if family == "derived":
            number = derived[key][snapshot]
            return f"{_DERIVED_WORDS[key]} {'not available' if np.isnan(number) else rounded(number)}"
        if family == DIAGNOSES:
            found = diagnoses.get(snapshot)
            return f"Diagnoses and complaints: {', '.join(found)}" if found else "None of the common diagnoses"
        if family == "fuzzy":
            return f"Cardiac risk profile ({inputs.fuzzy.is_known[snapshot].sum()} of 15 indicators known)"
        return "Baseline" if subject == BASELINE else about_visit(subject, rows[snapshot][subject])

    # Most contributions are of an absent item or term, whose words are the same for every patient.
    subjects = contributions["subject"].unique()
    may_be_absent = subjects.filter(subjects.str.contains("^(item|checks|term|system):"))
    absent = {name: words({"snapshot": None, "subject": name, "is_there": False}) for name in may_be_absent}
    described = contributions["subject"].replace_strict(absent, default=None, return_dtype=pl.String)
    numbered = contributions.select("snapshot", "subject").with_row_index("row")
    for own in (numbered.filter(described.is_null()), *_present(numbered, values, snapshots.terms)):
        described.scatter(own["row"], pl.Series(list(map(words, own.iter_rows(named=True))), dtype=pl.String))
    oxygen = numbered.filter(subject=f"item:{OXYGEN}").join(oxygen_given(snapshots, names), on="snapshot")
    return contributions.with_columns(description=described.scatter(oxygen["row"], oxygen["description"]))


def common_diagnoses(inputs: Inputs) -> dict[int, list[str]]:
    """By snapshot, its terms among those that the recipe reduces to components."""
    kept = conditions(inputs.snapshots).join(inputs.recipe.reducer.terms_, on="term", how="semi")
    return dict(kept.group_by("snapshot").agg(pl.col("term").sort()).iter_rows())


def oxygen_given(snapshots: Snapshots, names: ItemNames) -> pl.DataFrame:
    """`snapshot`, `is_given` and `description`, wherever any item says whether the patient is on oxygen."""
    points = news2_points(snapshots)[OXYGEN]
    charted = snapshots.values.filter(pl.col("item").is_in(OXYGEN_ITEMS)).rows_by_key("snapshot", named=True)
    rows = [
        (snapshot, is_given, on_oxygen(values, names) if is_given else "On room air")
        for snapshot, values in charted.items()
        if not np.isnan(points[snapshot])
        for is_given in [bool(points[snapshot])]
    ]
    return pl.DataFrame(rows, {"snapshot": pl.Int64, "is_given": pl.Boolean, "description": pl.String}, orient="row")


def _present(contributions: pl.DataFrame, values: pl.DataFrame, terms: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The contributions of the items and terms that their snapshot has, with what is said of them."""
    for known in (
        values.with_columns(subject="item:" + pl.col("item")),
        values.select("snapshot", "count", "hours_since", subject="checks:" + pl.col("item")),
        terms.select("snapshot", subject=pl.format("term:{}:{}", "kind", "term")),
    ):
        yield contributions.join(known, on=["snapshot", "subject"]).with_columns(is_there=True)

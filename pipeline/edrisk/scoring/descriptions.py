"""Says in words what each input of a model was."""

import numpy as np
import polars as pl

from edrisk.features.derived_values import DERIVED_NAMES, derived_values, news2_points
from edrisk.features.diagnoses import conditions
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.scorer import BASELINE
from edrisk.scoring.item_names import ItemNames
from edrisk.scoring.wording import (
    OXYGEN,
    OXYGEN_ITEMS,
    about_term,
    about_visit,
    checked,
    measured,
    on_oxygen,
    rounded,
    worded,
)
from edrisk.snapshots.frames import Snapshots

# A lab may report an anion gap of its own, which is another input.
_DERIVED_WORDS = DERIVED_NAMES | {"anion_gap": "Calculated anion gap"}
MOST_LISTED = 50


def describe_chart(snapshots: Snapshots, values: pl.DataFrame, names: ItemNames) -> pl.DataFrame:
    """`snapshot`, `subject` and `description` of each item, its checks, and each term that a snapshot has.

    `values` are those of `Norms.judge`, so an imputed value can never appear as measured.
    """
    items, checks = (
        values["snapshot", "item"].with_columns(description=words(values, names)) for words in (measured, checked)
    )
    terms = snapshots.terms.with_columns(description=worded(snapshots.terms["kind", "term"], about_term))
    oxygen = oxygen_given(snapshots, names).with_columns(item=pl.lit(OXYGEN))
    as_item = "item:" + pl.col("item")
    parts = [
        (items.join(oxygen, on=["snapshot", "item"], how="anti"), as_item),
        (oxygen, as_item),
        (checks, "checks:" + pl.col("item")),
        (terms, pl.format("term:{}:{}", "kind", "term")),
    ]
    return pl.concat(rows.select("snapshot", subject.alias("subject"), "description") for rows, subject in parts)


def describe(contributions: pl.DataFrame, inputs: Inputs, chart: pl.DataFrame, names: ItemNames) -> pl.DataFrame:
    """Add `description`. `chart` is that of `describe_chart`."""
    # Their times are no inputs, and take longest to convert.
    rows = inputs.snapshots.rows.drop(pl.selectors.datetime()).to_dicts()
    derived, diagnoses = derived_values(inputs.snapshots), common_diagnoses(inputs)

    def of_the_visit(snapshot: int, subject: str) -> str:
        family, _, key = subject.partition(":")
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
    absent = pl.Series([_absent(subject, names) for subject in subjects], dtype=pl.String)
    chart = chart.filter(pl.col("subject").is_in(subjects.implode()))

    def cells(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return frame["snapshot"].to_numpy(), frame["subject"].cast(pl.Enum(subjects)).to_physical().to_numpy()

    # By snapshot and subject, the place of its words. A join would take several times as long.
    places = np.tile(np.arange(len(subjects)), (len(rows), 1))
    places[cells(chart)] = len(subjects) + np.arange(len(chart))
    texts = pl.concat([absent, chart["description"]], rechunk=True).gather(places[cells(contributions)])
    rest = texts.is_null().arg_true()
    others = [of_the_visit(*row) for row in contributions[rest, ["snapshot", "subject"]].rows()]
    return contributions.with_columns(description=texts.scatter(rest, pl.Series(others, dtype=pl.String)))


def describe_largest(
    contributions: pl.DataFrame, inputs: Inputs, chart: pl.DataFrame, names: ItemNames
) -> pl.DataFrame:
    """As `describe`. A long stay has over a thousand contributions: the small ones become one row, with their sum."""
    snapshots, amounts = contributions["snapshot"].to_numpy(), contributions["contribution"].to_numpy()
    size = pl.col("contribution").abs()
    smallest = contributions.group_by("snapshot").agg(size.top_k(MOST_LISTED).min()).sort("snapshot")["contribution"]
    is_listed = (np.abs(amounts) >= smallest.to_numpy()[snapshots]) | (contributions["subject"] == BASELINE).to_numpy()
    rest = (
        contributions["snapshot", "contribution"]
        .filter(~is_listed)
        .group_by("snapshot", maintain_order=True)
        .agg(pl.sum("contribution"), description=pl.format("{} smaller inputs together", pl.len()))
        .with_columns(subject=pl.lit("rest"))
    )
    return pl.concat([describe(contributions.filter(is_listed), inputs, chart, names), rest], how="diagonal")


def _absent(subject: str, names: ItemNames) -> str | None:
    """The words for a subject that is not on the chart. None for one that every snapshot has."""
    family, _, key = subject.partition(":")
    if family in ("item", "checks"):
        return f"{names[key].name} not measured"
    if family == "term":
        return about_term(*key.split(":", 1), is_there=False)
    return f"{key[:1].upper()}{key[1:]}: nothing abnormal" if family == "system" else None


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

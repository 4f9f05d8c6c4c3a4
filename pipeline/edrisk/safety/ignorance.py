"""Where a model knows too little, of a patient or of their kind, to call them safe."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from edrisk.safety.findings import WARNING
from edrisk.settings.config import BandCuts
from edrisk.snapshots.frames import Snapshots
from edrisk.values.item_keys import without_unit

# Each group's name, and the age at which it ends.
AGE_GROUPS = {"infants": 1, "children under 5": 5, "children under 12": 12, "adolescents": 18, "adults": float("inf")}
ADULTS = "adults"
# A model knows a group from this many visits. Children fall ill in their own way, so it must also have seen them do so.
FEWEST_VISITS, FEWEST_CHILDREN_WITH_AN_EVENT = 100, 10
FEWEST_VITAL_ITEMS, OLDEST_HOURS = 3, 24
_VITAL_SIGNS = ("heart rate", "respiratory rate", "systolic pressure", "oxygen saturation")

_GROUP = pl.coalesce(pl.when(pl.col("age") < end).then(pl.lit(name)) for name, end in AGE_GROUPS.items())


def familiar_ages(rows: pl.DataFrame) -> list[str]:
    """The age groups that a model which learned from these snapshot rows has seen enough of."""
    visits = rows.group_by("site", "visit_id").agg(group=_GROUP.first(), has_event=pl.any("has_event"))
    n_cases = len(visits.filter("has_event", pl.col("group") != ADULTS))
    return _familiar(dict(visits.group_by("group").len().rows()), n_cases)


def familiar_ages_of_format_1(baseline: Sequence[Mapping[str, Any]]) -> list[str]:
    """`familiar_ages` for a model of format 1, from the baseline table of its evidence.

    That table counts everyone under 18 together, so they are taken to be spread evenly by age.
    """
    ages = [(column["has_event"], column["groups"]["age"]) for column in baseline]
    children = sum(counts["under 18"] for _, counts in ages)
    adults = sum(sum(counts.values()) - counts["not recorded"] for _, counts in ages) - children
    visits = {"infants": 1, "children under 5": 4, "children under 12": 7, "adolescents": 6}
    n_cases = sum(counts["under 18"] for has_event, counts in ages if has_event)
    return _familiar({group: children * years // 18 for group, years in visits.items()} | {ADULTS: adults}, n_cases)


def _familiar(visits: Mapping[str, int], n_children_with_an_event: int) -> list[str]:
    groups = AGE_GROUPS if n_children_with_an_event >= FEWEST_CHILDREN_WITH_AN_EVENT else [ADULTS]
    return [group for group in groups if visits.get(group, 0) >= FEWEST_VISITS]


def ignorance(
    snapshots: Snapshots, learned: Collection[str], vital_items: Collection[str], ages: Collection[str]
) -> pl.DataFrame:
    """Warnings, by `visit_id`, where almost nothing was measured or the age is unknown or unfamiliar to the model.

    `learned` are the items that the model knows, and `ages` its familiar groups.
    """
    stem = without_unit(pl.col("item"))
    known = pl.DataFrame({"item": list(learned)}, {"item": pl.String})
    # A site that supplies no vital item is judged on whatever it does supply.
    vital = known.filter(stem.is_in(list(vital_items)))
    wanted, fewest = (vital, min(FEWEST_VITAL_ITEMS, len(vital))) if len(vital) else (known, 1)
    recent = snapshots.values.join(wanted, on="item").filter(pl.col("hours_since") <= OLDEST_HOURS)
    counts = recent.group_by("snapshot").agg(pl.len(), has_vital_sign=pl.col("item").is_in(_VITAL_SIGNS).any())
    lacks_vital_signs = ~pl.col("has_vital_sign") & any(item in learned for item in _VITAL_SIGNS)
    notes = pl.concat_list(
        pl.when(pl.col("len").fill_null(0) < fewest)
        .then(pl.lit(f"Almost nothing has been measured in the last {OLDEST_HOURS} hours"))
        .when(lacks_vital_signs)
        .then(pl.lit(f"No vital sign has been taken in the last {OLDEST_HOURS} hours")),
        pl.when(pl.col("age").is_null()).then(pl.lit("Age is not known")),
        pl.when(~_GROUP.is_in(list(ages))).then(pl.format("The model has seen too few {}", _GROUP)),
    )
    rows = snapshots.rows.join(counts, on="snapshot", how="left").select("visit_id", note=notes.list.drop_nulls())
    return rows.explode("note").drop_nulls("note").with_columns(kind=pl.lit(WARNING), severity=pl.lit(0.0))


def understated(scores: pl.DataFrame, notes: pl.DataFrame, cuts: BandCuts) -> pl.DataFrame:
    """Warnings, by `visit_id`, where a `risk` would be `low` beside `grave_findings`, and no other note prevents that.

    A site's events can teach a model that such a chart is safe only because few patients had it, or they were treated.
    """
    doubted = scores.filter(pl.col("risk") < cuts.moderate, pl.col("grave_findings").is_not_null())
    note = pl.format("The chart is graver than this risk suggests: {}", "grave_findings")
    unnoted = doubted.join(notes, on="visit_id", how="anti")
    return unnoted.select("visit_id", note=note, kind=pl.lit(WARNING), severity=pl.lit(1.0))

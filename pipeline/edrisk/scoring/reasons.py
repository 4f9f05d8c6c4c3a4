"""Picks, among a patient's abnormal findings, diagnoses and history, those that raised the risk most."""

from dataclasses import dataclass

import polars as pl

from edrisk.features.inputs import Inputs
from edrisk.features.recipe import DIAGNOSES
from edrisk.models.additive import LIGHTEST_SYSTEM
from edrisk.schemas.profile import Profile
from edrisk.scoring.descriptions import common_diagnoses, describe, describe_chart, oxygen_given
from edrisk.scoring.item_names import ItemNames
from edrisk.scoring.model import PortableModel
from edrisk.scoring.norms import Norms
from edrisk.scoring.wording import OXYGEN, OXYGEN_ITEMS, about_visit
from edrisk.snapshots.frames import Snapshots
from edrisk.values.item_keys import without_unit

N_REASONS = 3
# Below about 1% of the odds a contribution is noise, not a reason.
SMALLEST_REASON = 0.01
# Any diagnosis or complaint gets some weight by chance, so one that the prior does not know must add a fifth.
SMALLEST_LEARNED_TERM = 0.2
MARKED_LOG_ODDS = 0.5
# About seven times a well patient's odds, which the deadliest diagnoses reach alone.
GRAVE_LOG_ODDS = 2.0
# One value with these log-odds calls for a review by itself, as a systolic pressure of 90 does in NEWS2.
GRAVE_VALUE = 1.0

_SUBJECT, _WEIGHT = pl.col("subject"), pl.col("contribution")
_KEY = ["snapshot", "subject"]
_CONDITIONS = ["diagnosis", "complaint", "history"]
_NO_FINDINGS = ["weight", "height", "ambulance"]
# Nobody can treat these, so they take only the places that findings leave.
_BACKGROUND = {
    "age": (pl.col("age") >= 75) | (pl.col("age") < 1),
    "triage_level": pl.col("triage_level") <= 2,
    "visits_past_year": pl.col("visits_past_year") >= 3,
    "days_since_visit": pl.col("days_since_visit") <= 7,
}
_NEWS2 = ("respiratory rate", "oxygen saturation", "systolic pressure", "heart rate", "temperature")
# What an index added is credited to those of its parts that are abnormal.
_PARTS = {
    **dict.fromkeys(("news2", "news2_points"), (*_NEWS2, "gcs", "consciousness", OXYGEN)),
    **dict.fromkeys(("shock_index", "age_shock_index"), ("heart rate", "systolic pressure")),
    "pulse_pressure": ("systolic pressure", "diastolic pressure"),
    "rox": ("oxygen saturation", "respiratory rate"),
    "pf_ratio": ("pao2", OXYGEN),
    "urea_creatinine": ("urea", "creatinine"),
    "urea_albumin": ("urea", "albumin"),
    "crp_albumin": ("crp", "albumin"),
    "neutrophil_lymphocyte": ("neutrophils", "lymphocytes"),
    "anion_gap": ("sodium", "chloride", "bicarbonate"),
}
# Items and terms that say the same thing. The first of them that is abnormal speaks for all.
_SAME_FINDING = [
    ("gcs", "consciousness", "gcs motor", "gcs eye", "gcs verbal", "coma", "disturbance of consciousness"),
    ("systolic pressure", "mean arterial pressure", "diastolic pressure", "hypotension"),
    ("oxygen saturation", "sao2", "pao2", "hypoxia"),
    ("heart rate", "tachycardia", "bradycardia"),
    ("temperature", "fever", "hypothermia"),
    ("ph", "ph (venous)", "hydrogen ion", "hydrogen ion (venous)", "acidosis"),
    ("bicarbonate", "standard bicarbonate", "total carbon dioxide", "base excess", "standard base excess"),
    ("potassium", "hyperkalaemia", "hypokalaemia"),
    ("sodium", "hypernatraemia", "hyponatraemia"),
    ("glucose", "hyperglycaemia", "hypoglycaemia"),
    ("creatinine", "egfr"),
    ("ionised calcium", "calcium"),
    ("haemoglobin", "haematocrit", "red cells", "anaemia"),
    ("white cells", "neutrophils", "neutrophil percentage"),
    ("lymphocytes", "lymphocyte percentage"),
    ("platelets", "plateletcrit"),
    ("inr", "prothrombin time"),
    ("bilirubin", "direct bilirubin"),
    ("troponin t", "troponin i"),
    ("nt-probnp", "bnp"),
    ("coronary heart disease", "coronary artery disease"),
    ("type 2 diabetes", "diabetes"),
    ("past cardiac arrest", "has_past_event"),
    ("days_since_visit", "visits_past_year"),
]
_OF_OTHERS = pl.Series([*(f"derived:{index}" for index in _PARTS), *(f"item:{item}" for item in OXYGEN_ITEMS)])
_CANDIDATES = {"snapshot": pl.Int64, "subject": pl.String, "description": pl.String, "is_past": pl.Boolean}


@dataclass(frozen=True)
class Charts:
    """What can be said of the snapshots before their contributions are known."""

    inputs: Inputs
    names: ItemNames
    # The frames of `describe_chart` and `candidates`.
    described: pl.DataFrame
    candidates: pl.DataFrame
    # `snapshot`, `subject`, and a `contribution` that a marked finding is credited with beside its own.
    least: pl.DataFrame
    # The subjects of the prior's terms.
    known_terms: list[str]
    # The frame of `grave_findings`.
    grave: pl.DataFrame


def read_charts(inputs: Inputs, model: PortableModel, profile: Profile) -> Charts:
    """Judge the snapshots' values and put them into words."""
    snapshots, norms = inputs.snapshots, Norms.load(model.rules, profile)
    names, values = ItemNames(model.items, model.rules), norms.judge(snapshots)
    described = describe_chart(snapshots, values, names)
    # Such a finding always raises a champion that follows the prior, though trees may credit others of its kind.
    findings = norms.prior.findings(snapshots)
    marked = findings.filter(pl.col("log_odds") >= MARKED_LOG_ODDS, model.follows_prior)
    least = marked.select(*_KEY, contribution=pl.col("log_odds") * LIGHTEST_SYSTEM)
    found = candidates(snapshots, values, described, names)
    return Charts(inputs, names, described, found, least, list(norms.prior.terms), grave_findings(findings, described))


def grave_findings(findings: pl.DataFrame, chart: pl.DataFrame) -> pl.DataFrame:
    """`snapshot` and `grave_findings`, in words, where this visit's findings are too bad for `low`."""
    acute = findings.filter(_SUBJECT.str.contains("^(item|term:(complaint|diagnosis)):"))
    is_grave_alone = _SUBJECT.str.starts_with("item:") & (pl.col("log_odds") >= GRAVE_VALUE)
    return (
        acute.filter(pl.col("log_odds") >= MARKED_LOG_ODDS)
        .filter(((pl.col("counted").sum() >= GRAVE_LOG_ODDS) | is_grave_alone.any()).over("snapshot"))
        .join(chart, on=_KEY, maintain_order="left")
        .group_by("snapshot")
        .agg(grave_findings=pl.col("description").head(N_REASONS).str.join(", and "))
    )


def give_reasons(contributions: pl.DataFrame, charts: Charts) -> pl.DataFrame:
    """The frame of `top_reasons`."""
    raising, found = contributions.filter(_WEIGHT > 0), charts.candidates
    # The papers' models know diagnoses only as one block.
    if len(blocks := raising.filter(subject=DIAGNOSES)):
        blocks = blocks.filter(pl.col("snapshot").is_in(list(common_diagnoses(charts.inputs))))
        blocks = describe(blocks, charts.inputs, charts.described, charts.names).drop("contribution")
        found = pl.concat([found, blocks.with_columns(is_past=False)], how="diagonal")
    is_chance = (
        _SUBJECT.str.starts_with("term:") & ~_SUBJECT.is_in(charts.known_terms) & (_WEIGHT < SMALLEST_LEARNED_TERM)
    )
    # Few of a thousand subjects can be credited to a candidate.
    credited = pl.concat([found["subject"].unique(), _OF_OTHERS]).implode()
    telling = raising.filter(_SUBJECT.is_in(credited)).remove(is_chance)
    return top_reasons(pl.concat([telling, charts.least], how="vertical_relaxed"), found)


def candidates(snapshots: Snapshots, values: pl.DataFrame, chart: pl.DataFrame, names: ItemNames) -> pl.DataFrame:
    """`snapshot`, `subject` and `description` of all that may be a reason. `is_past` marks a value that is normal now.

    `values` are those of `Norms.judge`, and `chart` is that of `describe_chart`.
    """
    is_finding = pl.col("is_abnormal") | pl.col("earlier").is_not_null()
    items = values.filter(is_finding, ~pl.col("item").is_in([*_NO_FINDINGS, *OXYGEN_ITEMS]))
    terms = snapshots.terms.filter(pl.col("kind").is_in(_CONDITIONS))
    charted = pl.concat(
        [
            items.select("snapshot", subject="item:" + pl.col("item"), is_past=~pl.col("is_abnormal")),
            terms.select("snapshot", subject=pl.format("term:{}:{}", "kind", "term"), is_past=False),
        ]
    )
    rows = []
    had_oxygen = set(values.filter(pl.col("item").is_in(OXYGEN_ITEMS), is_finding)["snapshot"])
    for snapshot, is_given, words in oxygen_given(snapshots, names).iter_rows():
        if is_given or snapshot in had_oxygen:
            words += "" if is_given else ", but on oxygen earlier in the visit"
            rows.append((snapshot, f"item:{OXYGEN}", words, not is_given))
    for name, is_notable in (_BACKGROUND | {"has_past_event": pl.col("has_past_event")}).items():
        notable = snapshots.rows.filter(is_notable).select("snapshot", name)
        rows += [(snapshot, name, about_visit(name, value), False) for snapshot, value in notable.rows()]
    return pl.concat([pl.DataFrame(rows, _CANDIDATES, orient="row"), charted.join(chart, on=_KEY)], how="diagonal")


def top_reasons(contributions: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """`snapshot`, and in `reason_1` to `reason_3` those of its `candidates` that raised its risk most.

    A snapshot with no reason has no row.
    """
    name = without_unit(_SUBJECT.str.replace(r"^(item|term:\w+):", ""))
    leaders = {member: same[0] for same in _SAME_FINDING for member in same}
    places = {member: place for same in _SAME_FINDING for place, member in enumerate(same)}
    ordered = (
        found.join(_credited(contributions, found), on=_KEY, how="left")
        .with_columns(_WEIGHT.fill_null(0), finding=name.replace(leaders), place=name.replace_strict(places, default=0))
        .sort("is_past", "place", -_WEIGHT, "subject")
        .group_by("snapshot", "finding")
        .agg(pl.first("description"), _WEIGHT.sum(), is_background=_SUBJECT.first().is_in(list(_BACKGROUND)))
        .filter(_WEIGHT >= SMALLEST_REASON)
        .sort("is_background", -_WEIGHT, "finding")
        .group_by("snapshot")
        .agg("description")
    )
    return ordered.select(
        "snapshot",
        *(pl.col("description").list.get(n, null_on_oob=True).alias(f"reason_{n + 1}") for n in range(N_REASONS)),
    )


def _credited(contributions: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """What each candidate raised the log-odds by, with its share of the indices that it is part of."""
    raising = contributions.filter(_WEIGHT > 0).select(*_KEY, _WEIGHT)
    pairs = [(f"derived:{index}", f"item:{part}") for index, parts in _PARTS.items() for part in parts]
    shares = (
        raising.rename({"subject": "index"})
        .join(pl.DataFrame(pairs, ["index", "subject"], orient="row"), on="index")
        .join(found.filter(~pl.col("is_past")), on=_KEY, how="semi")
        .select(*_KEY, _WEIGHT / pl.len().over("snapshot", "index"))
    )
    as_oxygen = _SUBJECT.replace([f"item:{item}" for item in OXYGEN_ITEMS], [f"item:{OXYGEN}"])
    own = raising.with_columns(as_oxygen).join(found, on=_KEY, how="semi")
    # Summed in a fixed order, so that a rerun gives the same reasons.
    return pl.concat([own, shares]).group_by(_KEY).agg(_WEIGHT.sort().sum())

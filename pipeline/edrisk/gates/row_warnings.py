"""Turns the failed checks of a night that went on into a sentence on each row whose risk may be too low."""

from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core.storage import read_json
from edrisk.gates import waivers
from edrisk.gates.checks import Meta
from edrisk.gates.key_inputs import is_key
from edrisk.gates.scope import HOUR
from edrisk.gates.suites import checks_of
from edrisk.schemas.profile import Profile
from edrisk.snapshots.frames import Snapshots
from edrisk.values.item_keys import split_key
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run

# With more subjects than this, one sentence stands for them all.
MOST_NAMED = 4
_NAMES = {
    "labs": "Laboratory data",
    "observations": "Vital sign data",
    "measurements": "Laboratory and vital sign data",
    "triage": "Triage level",
    "age": "Age",
    "sex": "Sex",
    "patient_id": "The patient's identity",
    **dict.fromkeys(("complaints", "complaint"), "The complaint"),
    **dict.fromkeys(("diagnoses", "diagnosis"), "The diagnosis"),
    **dict.fromkeys(("medications", "medication"), "Medication data"),
}
_COLUMNS = {"triage": "triage_level", "age": "age", "sex": "sex", "patient_id": "patient_id"}
_TABLES = {"labs": "lab_result", "observations": "emg_observation"}
_TERM_KINDS = {"complaints": "complaint", "diagnoses": "diagnosis", "medications": "medication"}
_FOUND = pl.Schema(dict.fromkeys(("visit_id", "sentence", "name", "rows"), pl.String()))


def row_warnings(run: Run, site: str, snapshots: Snapshots) -> pl.DataFrame:
    """The warnings of the night's failed checks, as visit_id and warning, with any number of rows for a visit.

    Call it after every gate but the scoring gate.
    """
    profile = Profile.model_validate(run.card.sites[site].profile)
    found = [pl.DataFrame(schema=_FOUND)]
    for meta, sentence, failure in _failures(run, site):
        is_for_all = meta.warned_rows == "all"
        if not (name := _name(run, failure["subject"]) if "{subject}" in sentence or not is_for_all else sentence):
            continue
        rows = snapshots.rows if is_for_all else _affected(run, profile, snapshots, meta, failure)
        labels = {"sentence": sentence, "name": name, "rows": meta.warned_rows}
        found.append(rows.select("visit_id").with_columns(**{key: pl.lit(text) for key, text in labels.items()}))
    # Of several checks that miss the same input, the suite's first speaks.
    warnings = pl.concat(found).unique(["visit_id", "name", "rows"], keep="first", maintain_order=True)
    is_one_of_many = pl.len().over("visit_id", "sentence") > MOST_NAMED
    named = warnings.select(
        "visit_id", "sentence", pl.when(is_one_of_many).then(pl.lit("Much of the usual data")).otherwise("name")
    )
    sentences = [(visit, sentence.replace("{subject}", name)) for visit, sentence, name in named.iter_rows()]
    return pl.DataFrame(list(dict.fromkeys(sentences)), {"visit_id": pl.String, "warning": pl.String}, orient="row")


def _failures(run: Run, site: str) -> list[tuple[Meta, str, dict[str, Any]]]:
    """Each failed check that has a sentence, once for every subject and period that failed."""
    failures = []
    for gate, checks in checks_of(run).items():
        if gate == "scoring":
            # This gate judges the finished rows, so its waiver is all that can be known of it here.
            failed = {name: [{"subject": ""}] for name in waivers.in_force(run)}
        else:
            passed = map(read_json, filter(Path.exists, [artifacts.GATE_RESULTS.path(run, site, gate)]))
            failed = {result["check"]: result["failures"] for file in passed for result in file["results"]}
        for meta in (check.meta for check in checks):
            if meta.row_warning:
                failures += [(meta, meta.row_warning, failure) for failure in failed.get(meta.check, [])]
    return failures


def _name(run: Run, subject: str) -> str | None:
    """None for what does not matter to the risk."""
    if is_key(subject):
        return (
            run.card.items[subject].name if subject in run.card.items else split_key(subject).without_unit.capitalize()
        )
    return _NAMES.get(subject)


def _affected(run: Run, profile: Profile, snapshots: Snapshots, meta: Meta, failure: dict[str, Any]) -> pl.DataFrame:
    assert run.plan.window_start
    inputs = _inputs(profile, snapshots, failure["subject"])
    newest = inputs.group_by("snapshot").agg(pl.min("hours_since"))
    rows = snapshots.rows.join(newest, on="snapshot", how="left", maintain_order="left")
    age = pl.col("hours_since")
    if meta.warned_rows == "with":
        return rows.filter(age.is_not_null())
    if meta.warned_rows == "unrepeated":
        # A first set from the last hour is still current.
        repeated = inputs.filter(pl.col("count") > 1)["snapshot"].implode()
        return rows.filter(age >= 1, ~pl.col("snapshot").is_in(repeated))
    # A value from before the fault is no use to a patient who was still there during it.
    hours = failure.get("hours") or (run.plan.as_of - run.plan.window_start) / HOUR
    ended = (pl.lit(run.plan.as_of).dt.convert_time_zone("UTC") - pl.col("moment")) / HOUR
    return rows.filter(age.is_null() | ((ended < hours) & (ended + age >= hours)))


def _inputs(profile: Profile, snapshots: Snapshots, subject: str) -> pl.DataFrame:
    """What each snapshot has of the subject: `snapshot`, `count` and `hours_since`. Only results grow old."""
    timeless = {"count": pl.lit(1), "hours_since": pl.lit(0)}
    if subject in _COLUMNS:
        return snapshots.rows.drop_nulls(_COLUMNS[subject]).select("snapshot").with_columns(**timeless)
    if (kind := _TERM_KINDS.get(subject, subject)) in _TERM_KINDS.values():
        return snapshots.terms.filter(kind=kind).with_columns(**timeless)
    if subject == "measurements":
        return snapshots.values.with_columns(**timeless)
    of_table = [item for item, baseline in profile.items.items() if baseline.source_table == _TABLES.get(subject)]
    return snapshots.values.filter(pl.col("item").is_in([subject, *of_table]))

"""A visit's score on one screen."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from edrisk.commands.explain.changes import changes, risk_in_words
from edrisk.commands.explain.publications import Chart, Publication, read_chart, read_notes, why_not_kept
from edrisk.core.output import printable
from edrisk.runtime import clock
from edrisk.scoring.item_names import ItemNames
from edrisk.scoring.wording import VITAL_SIGNS, about_visit, result, staleness
from edrisk.settings.base import format_duration
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card

# Further flags or warnings share a line, without their entries.
MOST_NOTES = 3
LONGEST_ENTRY = 60
_STATUSES = {
    "in_department": "in the department",
    "departed": "has left",
    "event_recorded": "event recorded",
    "unscored": "unscored, and may well be in the department",
}
_ABBREVIATIONS = dict(zip(VITAL_SIGNS, ("HR", "SBP", "DBP", "RR", "SpO2", "Temp", "GCS", "ACVPU"), strict=True))


def print_summary(workspace: Workspace, row: dict[str, Any], night: list[Publication], card: Card, zone: str) -> None:
    """Print the risk, flags, warnings, reasons and vital signs, and what has changed since the visit's last score."""
    chart, notes = read_chart(workspace, row), read_notes(workspace, row)
    names = ItemNames(card.items, workspace.stored_rules(card.version))
    reasons = [row[name] for name in ("reason_1", "reason_2", "reason_3") if row[name]]
    if not reasons and row["risk"] is not None:
        reasons = ["No abnormal finding, diagnosis or history raised the risk."]
    visit = f"{row['visit_id']} at {row['site']}, {_STATUSES[row['status']]}"
    sections = {
        "Visit": [visit + " (synthetic patient)" * card.is_synthetic, *_patient(chart)],
        "Risk": list(_risk(row, card, zone)),
        "Red flag": _notes(row.get("red_flag"), notes, "red flag", zone),
        "Warning": _notes(row.get("data_warning"), notes, "warning", zone),
        "Reasons": reasons,
        "Vitals": _vital_signs(row, chart),
        "Changes": changes(workspace, row, chart, names, zone),
        "Run": [f"{row['run_id']}, model {row['model']}{_publications(row, night)}"],
    }
    for heading, lines in sections.items():
        for position, line in enumerate(lines):
            print(f"{'' if position else heading:<10}{printable(line)}")
    print("Add --all for every column, contribution and value.")


def _patient(chart: Chart | None) -> list[str]:
    about = ("age", "sex", "triage_level", "hours_since_arrival")
    return [", ".join(about_visit(name, chart.visit[name]) for name in about)] if chart else []


def _risk(row: dict[str, Any], card: Card, zone: str) -> Iterator[str]:
    if row["risk"] is None:
        cause = "its rows allowed none" if row["status"] == "unscored" else "the event had already happened"
        band = f"; band {row['risk_band']}" if row["risk_band"] else ""
        yield f"None as of {clock.show(row['as_of'], zone)}: {cause}{band}"
        return
    horizon = format_duration(card.outcome.horizon)
    yield f"{risk_in_words(row)} of rescue or death within {horizon} of {clock.show(row['scored_at'], zone)}"
    if card.provisional:
        yield "Provisional model: trust the order of its risks more than their level."
    elif row["is_extrapolated"]:
        yield "Extrapolated: the model has seen too little like this."


def _notes(published: str | None, notes: pl.DataFrame | None, kind: str, zone: str) -> list[str]:
    """A line for each note, with the entries behind it as they were charted."""
    if notes is None:
        return [published] if published else []
    entries = notes.filter(kind=kind).rows_by_key("note", named=True)
    lines = []
    for note in list(entries)[:MOST_NOTES]:
        charted = [_entry(each, zone) for each in entries[note] if each["label"] is not None]
        more = f", and {len(charted) - 1} more" if len(charted) > 1 else ""
        lines.append(f"{note} [{charted[0]}{more}]" if charted else note)
    return lines + (["; ".join(rest)] if (rest := list(entries)[MOST_NOTES:]) else [])


def _entry(note: dict[str, Any], zone: str) -> str:
    text = " ".join(filter(None, [note["text"][:LONGEST_ENTRY], note["written_unit"]]))
    return f'{note["label"]} "{text}", {clock.show(note["taken_at"], zone) if note["taken_at"] else "time unknown"}'


def _vital_signs(row: dict[str, Any], chart: Chart | None) -> list[str]:
    if not chart:
        return [] if row["risk"] is None else [why_not_kept(row)]
    by_age: dict[str, list[str]] = {}
    for item, short in _ABBREVIATIONS.items():
        if value := chart.values.get(item):
            by_age.setdefault(staleness(value), []).append(f"{short} {result(value)}")
    groups = [", ".join(values) + (f" ({age.removeprefix(', ')})" if age else "") for age, values in by_age.items()]
    return ["; ".join(groups) or "None that the model could read."]


def _publications(row: dict[str, Any], night: list[Publication]) -> str:
    if row["run_id"] != night[-1].run_id:
        return f"; since replaced by {night[-1].run_id}"
    return f"; the last of {len(night)} publications" if len(night) > 1 else ""

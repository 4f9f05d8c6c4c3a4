"""What has changed between a visit's score and its last one."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from edrisk.commands.explain.publications import Chart, earlier_score, read_chart
from edrisk.core.errors import DamagedFile
from edrisk.runtime import clock
from edrisk.scoring.item_names import ItemNames
from edrisk.scoring.wording import about_term, about_visit, result
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace, is_tick

MOST_CHANGES = 3
_UNREADABLE = (DamagedFile, OSError, pl.exceptions.PolarsError)


def risk_in_words(row: dict[str, Any]) -> str:
    """A published row's risk and band."""
    risk = f"{row['risk']:.2%}" if row["risk"] >= 0.0001 else "under 0.01%"
    return f"{risk} ({row['risk_band'] or 'no band'})"


def changes(workspace: Workspace, row: dict[str, Any], chart: Chart | None, names: ItemNames, zone: str) -> list[str]:
    """Lines for the last score, and for the new results and terms that moved the risk most since."""
    try:
        before = earlier_score(workspace, row)
    except _UNREADABLE:
        return ["Unknown: an earlier night's file is damaged."]
    if not before:
        return ["No earlier score of this visit was published."]
    then = f"{risk_in_words(before)} at {clock.show(before['as_of'], zone)}"
    if row["risk"] is None:
        return [f"The last score was {then}"]
    verb = "Up from" if row["risk"] > before["risk"] else "Down from" if row["risk"] < before["risk"] else "Still"
    lines = [f"{verb} {then}" + ", by another model" * (row["model_version"] != before["model_version"])]
    if row["status"] != before["status"]:
        lines[0] += "; has left since" if row["status"] == "departed" else "; was listed as departed"
    # Nights of format 1 looked for no flags, and their records have no notes.
    has_notes = is_tick(before["run_id"]) or artifacts.NOTES.kept_in(workspace.runs / before["run_id"]).exists()
    had_flags = before.get("red_flag") or has_notes
    if had_flags and row.get("red_flag") != before.get("red_flag"):
        lines.append(f"Red flag then: {before.get('red_flag') or 'none'}")
    try:
        old = read_chart(workspace, before)
    except _UNREADABLE:
        old = None
    if not (chart and old):
        return [*lines, "The values cannot be compared: a run's record is deleted or damaged."]
    now, was = (dict(each.contributions.select("subject", "contribution").rows()) for each in (chart, old))
    found = dict(_differences(old, chart, names))
    ranked = sorted(found, key=lambda subject: -abs(now.get(subject, 0) - was.get(subject, 0)))
    unchanged = "No value or diagnosis has changed."
    if row["risk"] < before["risk"]:
        unchanged += " The lower risk is no sign of recovery."
    lines += [found[subject] for subject in ranked[:MOST_CHANGES]] or [unchanged]
    if len(ranked) > MOST_CHANGES:
        lines[-1] += f"; and {len(ranked) - MOST_CHANGES} more that moved the risk less"
    return lines


def _differences(old: Chart, new: Chart, names: ItemNames) -> Iterator[tuple[str, str]]:
    """The subject and words of each result or term that is new, other or gone."""
    for item in sorted(old.values.keys() | new.values.keys()):
        label, before, after = names[item], old.values.get(item), new.values.get(item)
        if not after:
            yield f"item:{item}", f"{label.name} is no longer on the chart"
        elif not before:
            yield f"item:{item}", f"{label.name} {result(after, label.unit)} (new)"
        elif result(before) != result(after):
            yield f"item:{item}", f"{label.name} from {result(before)} to {result(after, label.unit)}"
    for kind, term in sorted(set(old.terms) ^ set(new.terms)):
        yield f"term:{kind}:{term}", f"{about_term(kind, term)} ({'new' if (kind, term) in new.terms else 'removed'})"
    if old.visit["triage_level"] != new.visit["triage_level"]:
        yield "triage_level", f"{about_visit('triage_level', new.visit['triage_level'])} (new)"

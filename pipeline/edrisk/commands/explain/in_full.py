"""Everything that a run recorded of a visit, as tables."""

import math
from datetime import datetime
from typing import Any

import polars as pl

from edrisk.commands.explain.publications import Chart, Publication, published_at, read_chart, read_notes, why_not_kept
from edrisk.core.output import print_table
from edrisk.runtime import clock
from edrisk.scoring.item_names import ItemNames
from edrisk.settings.base import format_duration
from edrisk.workspace import records
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card

# Contributions that round to 0.000 log-odds share one row.
SMALLEST_LISTED = 0.0005
LONGEST_ENTRY = 200


def print_in_full(workspace: Workspace, row: dict[str, Any], night: list[Publication], card: Card, zone: str) -> None:
    """Print the published row, its notes, contributions and values, and the night's other publications."""
    _print_published(row, card, zone, row["run_id"] == night[-1].run_id)
    if (notes := read_notes(workspace, row)) is not None:
        _print_entries(notes, zone)
    if row["status"] == "unscored":
        print("\nThe visit's rows allowed no risk. It may well be in the department.")
    elif row["risk"] is None:
        print("\nThe event had already happened, so the visit was not scored.")
    elif not (chart := read_chart(workspace, row)):
        print(f"\nIts values cannot be shown. {why_not_kept(row)}")
    else:
        names = ItemNames(card.items, workspace.stored_rules(card.version))
        _print_inputs(chart, card, names)
        record = records.read_record(workspace, row["run_id"]) if workspace.record_of(row["run_id"]).exists() else None
        if record and (mappings := record.settings.sources[row["site"]].item_mappings):
            print_table(pl.DataFrame([each.model_dump() for each in mappings]), "Item mappings in force")
    if len(night) > 1:
        history = [_summary(workspace, each, zone) for each in night]
        print_table(pl.DataFrame(history), "This night was published more than once; --run RUN shows any of them")


def _summary(workspace: Workspace, publication: Publication, zone: str) -> dict[str, Any]:
    row = publication.row or {"status": "not listed"}
    mark = workspace.record_of(publication.run_id) / records.PUBLISHED
    return {
        "run": publication.run_id,
        "published": clock.show(published_at(mark), zone) if mark.exists() else None,
        "now": "stands" if publication.is_standing else "replaced",
    } | {name: row.get(name) for name in ("status", "risk", "risk_band", "model_version")}


def _print_published(row: dict[str, Any], card: Card, zone: str, is_standing: bool) -> None:
    def text(name: str, value: object) -> str:
        if isinstance(value, datetime):
            return clock.show(value, zone)
        if name == "risk":
            return f"{value:.6f} ({value:.2%} of rescue or death within {format_duration(card.outcome.horizon)})"
        return f"{value:.6f}" if isinstance(value, float) else str(value)

    fields = [(name, text(name, value)) for name, value in row.items() if value is not None]
    title = "Published" if is_standing else "Published, and since replaced by a rerun"
    title += " (synthetic patient)" if card.is_synthetic else ""
    print_table(pl.DataFrame(fields, ["column", "value"], orient="row"), title)


def _print_entries(notes: pl.DataFrame, zone: str) -> None:
    rows = [
        (note["kind"], note["note"], note["label"], note["text"][:LONGEST_ENTRY], note["written_unit"], taken)
        for note in notes.drop_nulls("label").iter_rows(named=True)
        for taken in [clock.show(note["taken_at"], zone) if note["taken_at"] else "unknown"]
    ]
    if rows:
        columns = dict.fromkeys(("kind", "note", "item", "entry", "unit", "taken"), pl.String)
        print_table(pl.DataFrame(rows, columns, orient="row"), "Behind the flags and warnings, as charted")


def _print_inputs(chart: Chart, card: Card, names: ItemNames) -> None:
    visit, results = chart.visit, chart.values
    _print_contributions(chart.contributions, card.champion)

    def note(item: str) -> str | None:
        is_in_prior = f"item:{item}" in chart.contributions["subject"]
        return None if item in card.items else "unknown to the model" + ", but not to its prior" * is_in_prior

    about = ("age", "sex", "triage_level", "hours_since_arrival", "visits_past_year", "has_past_event")
    known = [(name, _show(visit[name], 4) or "not recorded") for name in about]
    known.append(("days_since_visit", _show(visit["days_since_visit"], 4) or "no visit in the past year"))
    known += chart.terms
    print_table(pl.DataFrame(known, ["input", "value"], orient="row"), "Known of the visit")

    measured = [
        {
            "item": names[item].name,
            "last": "; ".join(filter(None, [(result["bound"] or "") + _show(result["number"]), result["category"]])),
            "unit": names[item].unit,
            "hours before": f"{result['hours_since']:.1f}",
            **{name: _show(result[name]) for name in ("count", "first", "lowest", "highest")},
            "note": note(item),
        }
        for item, result in results.items()
    ]
    if measured:
        print_table(pl.DataFrame(measured, infer_schema_length=None), "Measured")
    else:
        print("\nNothing had been measured.")

    imputed = []
    for variable, value in chart.completed.items():
        item = variable.removeprefix("item:")
        if item == variable:
            seen = visit[variable]
        else:
            seen = results.get(item, {}).get("category" if isinstance(value, str) else "number")
        # A category that training never saw is imputed too.
        if seen is None or (isinstance(value, str) and seen != value):
            imputed.append((item if item == variable else names[item].name, _show(value, 3), names[item].unit))
    if imputed:
        frame = pl.DataFrame(imputed, dict.fromkeys(("variable", "imputed", "unit"), pl.String), orient="row")
        print_table(frame, "Not measured: imputed, for the models that need complete rows")


def _print_contributions(contributions: pl.DataFrame, champion: str) -> None:
    amount, is_baseline = pl.col("contribution"), pl.col("subject") == "baseline"
    ordered = contributions.sort(is_baseline, amount, "subject", descending=[True, True, False])
    is_listed = is_baseline | (amount.abs() >= SMALLEST_LISTED)
    rows = ordered.filter(is_listed).select("description", "contribution").rows()
    if len(rest := ordered.filter(~is_listed)):
        rows.append((f"{len(rest)} inputs of under {SMALLEST_LISTED} each", float(rest["contribution"].sum())))
    total = float(contributions["contribution"].sum())
    rows.append((f"Sum, which is a risk of {1 / (1 + math.exp(-total)):.2%}", total))
    frame = pl.DataFrame([(f"{value:+.3f}", text) for text, value in rows], ["log-odds", "input"], orient="row")
    print_table(frame, f"Why: what each input added in {champion}. Above 0 raises the risk; it is no proof of cause")


def _show(value: object, digits: int = 6) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.{digits}g}'):.10g}"
    return "" if value is None else str(value)

"""edrisk explain. Nothing is scored again and the source is never read: the run's record answers."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.output import print_table
from edrisk.core.storage import read_json
from edrisk.runtime import clock
from edrisk.schemas.profile import ItemName
from edrisk.settings.base import format_duration
from edrisk.settings.config import Settings
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts, records
from edrisk.workspace.folder import Workspace, stamp
from edrisk.workspace.versions.card import Card, read_card

# Contributions that round to 0.000 log-odds share one row.
SMALLEST_LISTED = 0.0005
LONGEST_ENTRY = 200


@dataclass(frozen=True)
class Publication:
    """One run's published table, and the visit's row in it."""

    run_id: str
    is_standing: bool
    row: dict[str, Any] | None


def explain(folder: Path, visit_id: str, as_of: str | None, site: str | None, run_id: str | None) -> None:
    """Print a visit's published row, inputs and contributions, from the latest night that matches and lists it.

    Raises EdriskError if no night does, or if several sites have the id and none is named.
    """
    workspace = Workspace(folder)
    settings = workspace.settings()
    night = _find_night(workspace, settings, visit_id, as_of, site, run_id)
    shown = next(each for each in reversed(night) if each.row and run_id in (None, each.run_id))
    assert shown.row
    row, folder = shown.row, workspace.runs / shown.run_id
    zone = settings.timezone_of(row["site"]) if row["site"] in settings.sources else settings.timezone
    card = read_card(workspace, row["model_version"])

    _print_published(row, card, zone, shown.is_standing)
    if (artifacts.NOTES.kept_in(folder)).exists():
        _print_entries(_read(artifacts.NOTES.kept_in(folder), visit_id=visit_id), zone)
    if row["status"] == "unscored":
        print("\nThe visit's rows allowed no risk. It may well be in the department.")
    elif row["risk"] is None:
        print("\nThe event had already happened, so the visit was not scored.")
    elif not folder.exists():
        print("\nThe run's record has been deleted, so its values cannot be shown. See [retention] in edrisk.toml.")
    else:
        _print_inputs(folder, visit_id, card)
        mappings = records.read_record(workspace, shown.run_id).settings.sources[row["site"]].item_mappings
        if mappings:
            print_table(pl.DataFrame([each.model_dump() for each in mappings]), "Item mappings in force")
    if len(night) > 1:
        history = [_summary(workspace, each, zone) for each in night]
        print_table(pl.DataFrame(history), "This night was published more than once; --run RUN shows any of them")


def _find_night(
    workspace: Workspace, settings: Settings, visit_id: str, as_of: str | None, site: str | None, run_id: str | None
) -> list[Publication]:
    """Every publication, oldest first, of the latest night that was asked for and that listed the visit."""
    marked: dict[str, list[Path]] = {}
    for mark in workspace.runs.glob(f"[!.]*/{records.PUBLISHED}"):
        marked.setdefault(mark.parent.name.rpartition("-")[0], []).append(mark)
    sites = workspace.published_sites()
    found = {}
    for name in (each for each in sites if site in (None, each)):
        for moment, path in _nights(workspace.published(name), as_of, settings):
            night = _publications(path, marked.get(f"{stamp(moment)}-{name}", []), visit_id)
            if any(each.row and run_id in (None, each.run_id) for each in night):
                found[name] = night
                break
    if len(found) > 1:
        raise EdriskError(f"The sites {', '.join(found)} each have a visit with this id. Choose one with --site.")
    if not found:
        given = [option for option, value in (("--as-of", as_of), ("--site", site), ("--run", run_id)) if value]
        remedy = f", or leave out {' and '.join(given)} to search every night" if given else ""
        raise EdriskError(
            f"No published night{' that matches' if given else ''} lists this visit. Check the id, with any leading "
            f"zeros{remedy}."
        )
    return found.popitem()[1]


def _nights(published: dict[datetime, Path], as_of: str | None, settings: Settings) -> list[tuple[datetime, Path]]:
    """Newest first: all of them, those of a date, or the last one by a time."""
    nights = sorted(published.items(), reverse=True)
    if not as_of:
        return nights
    with suppress(ValueError):
        day = date.fromisoformat(as_of.strip())
        return [(moment, path) for moment, path in nights if path.parent.name == f"score_date={day}"]
    latest = clock.parse_time(as_of, settings)
    return [(moment, path) for moment, path in nights if moment <= latest][:1]


def _publications(standing: Path, marks: list[Path], visit_id: str) -> list[Publication]:
    def row(path: Path) -> dict[str, Any] | None:
        return next(_read(path, visit_id=visit_id).iter_rows(named=True), None)

    current = pl.read_parquet_metadata(standing)["run_id"]
    replaced = sorted((mark for mark in marks if mark.parent.name != current), key=_published_at)
    previous = [Publication(mark.parent.name, False, row(artifacts.RISKS.kept_in(mark.parent))) for mark in replaced]
    return [*previous, Publication(current, True, row(standing))]


def _published_at(mark: Path) -> datetime:
    return datetime.fromisoformat(read_json(mark)["published_at"])


def _read(path: Path, **equals: Any) -> pl.DataFrame:
    return pl.scan_parquet(path, glob=False).filter(**equals).collect()


def _summary(workspace: Workspace, publication: Publication, zone: str) -> dict[str, Any]:
    row, mark = publication.row or {"status": "not listed"}, workspace.runs / publication.run_id / records.PUBLISHED
    return {
        "run": publication.run_id,
        "published": clock.show(_published_at(mark), zone) if mark.exists() else None,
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


def _print_inputs(folder: Path, visit_id: str, card: Card) -> None:
    visit = _read(Snapshots.files(artifacts.SNAPSHOTS.kept_in(folder)).rows, visit_id=visit_id).row(0, named=True)
    files = Snapshots.files(artifacts.SNAPSHOTS.kept_in(folder))
    values, terms, contributions = (
        _read(path, snapshot=visit["snapshot"])
        for path in (files.values, files.terms, artifacts.CONTRIBUTIONS.kept_in(folder))
    )
    _print_contributions(contributions, card.champion)

    def label(item: str) -> ItemName:
        return card.items.get(item) or ItemName(name=item, unit=None)

    about = ("age", "sex", "triage_level", "hours_since_arrival", "visits_past_year", "has_past_event")
    known = [(name, _show(visit[name], 4) or "not recorded") for name in about]
    known.append(("days_since_visit", _show(visit["days_since_visit"], 4) or "no visit in the past year"))
    known += terms.sort("kind", "term").select("kind", "term").rows()
    print_table(pl.DataFrame(known, ["input", "value"], orient="row"), "Known of the visit")

    results = values.sort("item").rows_by_key("item", named=True, unique=True)
    measured = [
        {
            "item": label(item).name,
            "last": "; ".join(filter(None, [(result["bound"] or "") + _show(result["number"]), result["category"]])),
            "unit": label(item).unit,
            "hours before": f"{result['hours_since']:.1f}",
            **{name: _show(result[name]) for name in ("count", "first", "lowest", "highest")},
            "note": None if item in card.items else "unknown to the model",
        }
        for item, result in results.items()
    ]
    if measured:
        print_table(pl.DataFrame(measured, infer_schema_length=None), "Measured")
    else:
        print("\nNothing had been measured.")

    completed = pl.read_parquet(artifacts.COMPLETED.kept_in(folder), glob=False).row(visit["snapshot"], named=True)
    imputed = []
    for variable, value in completed.items():
        item = variable.removeprefix("item:")
        if item == variable:
            seen = visit[variable]
        else:
            seen = results.get(item, {}).get("category" if isinstance(value, str) else "number")
        # A category that training never saw is imputed too.
        if seen is None or (isinstance(value, str) and seen != value):
            imputed.append((label(item).name, _show(value, 3), label(item).unit))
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

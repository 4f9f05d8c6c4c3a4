"""Prints what `edrisk check` found: counts, the rules' own words, and source text only where many visits share it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from edrisk.commands.check.survey import Cleaned, Extracted
from edrisk.core.output import print_table
from edrisk.features.screen import FEWEST_VISITS
from edrisk.settings.base import format_duration
from edrisk.settings.config import DEPARTURE
from edrisk.settings.source import Source

_MOST_ROWS = 15
_LONGEST_CELL = 40
_IS_COMMON = pl.col("n_visits") >= FEWEST_VISITS
_HEADINGS = {
    "source_table": "table",
    "column_name": "column",
    "n_later": "after as-of",
    "joined_share": "rows that join",
    "parent_share": "parents with rows",
    "early_share": "before parent",
    "known_share": "share",
}


def heading(text: str) -> None:
    """Print an underlined heading."""
    print(f"\n{text}\n{'=' * len(text)}")


def _table(title: str, frame: pl.DataFrame, file: str | None = None, shown: pl.DataFrame | None = None) -> None:
    """With a `file` that has them all, only the first rows of `shown`, or of `frame`, are printed."""
    shown = frame if shown is None else shown
    shown = shown.head(_MOST_ROWS) if file else shown
    text = cs.string()
    cells = shown.with_columns(
        pl.when(text.str.len_chars() > _LONGEST_CELL).then(text.str.head(_LONGEST_CELL - 1) + "…").otherwise(text),
        (cs.ends_with("_share") * 100).round(1).cast(pl.String) + "%",
    )
    if cells.is_empty():
        print(f"\n{title}: " + (f"{len(frame):,}, in {file}" if len(frame) else "none"))
        return
    print_table(cells.rename(lambda name: _HEADINGS.get(name, name.removeprefix("n_").replace("_", " "))), title)
    if more := len(frame) - len(shown):
        print(f"and {more:,} more in {file}")


def source(found: Extracted, tables: pl.DataFrame) -> None:
    """Print the row counts in `tables`, the absent columns and the joins."""
    columns = ("source_table", "first", "last", "n_rows", "n_used", "n_set_aside", "n_later")
    _table("Tables", tables.select(name for name in columns if name in tables))
    if found.absent_columns:
        print(f"Optional, and not supplied: {', '.join(found.absent_columns)}")
    _table("Joins", found.joins.drop("simultaneous_share"))


def layouts(site: Source) -> None:
    """Print, for each section with a layout, the columns from whose times its values count as known."""
    rows = []
    for name, table in site.tables.items():
        if table.layout:
            holds = table.event or f"{table.layout}: {len(table.labs or table.observations)}"
            declared = table.declared(name)
            times = [time for time in declared.times if time in (*declared.required, *table.columns)]
            stated = [table.columns.get(time, time) for time in times if time != "collected_at"]
            known = ", ".join(filter(None, [*stated, table.known_at]))
            later = [table.columns.get("hours_after"), format_duration(table.delay) if table.delay else None]
            rows.append((name, holds, " + ".join(filter(None, [known, *later]))))
    if rows:
        _table("Sections read by column", pl.DataFrame(rows, ["section", "holds", "known_from"], orient="row"))


def cleaning(site: Cleaned, landmarks: Sequence[str]) -> None:
    """Print the rejects and, if any visit is left, the visits, items, events, terms and snapshots."""
    _rejects(site.rejects)
    if site.visits["n_visits"]:
        _visits(site)
        _items(site.items)
        _events(site)
        _terms(site)
        _snapshots(site, landmarks)


def _rejects(rejects: pl.DataFrame) -> None:
    for title, is_row_kept in (("Rows set aside", False), ("Faulty fields of rows that stay", True)):
        counts = rejects.filter(is_row_kept=is_row_kept).group_by("source_table", "column_name", "reason").len("n_rows")
        _table(title, counts.sort(-pl.col("n_rows").cast(pl.Int64), "source_table", "column_name", "reason"))


def _visits(site: Cleaned) -> None:
    counts = site.visits
    fields = ("sex", "age", "triage_level", "complaint", "diagnosis")
    left_out = ", ".join(f"{visits:,} as {name}" for name, visits in site.left_out.items())
    print(f"\nVisits: {counts['n_visits']:,} of {counts['n_patients']:,} patients; {counts['n_present']:,} present")
    print("Filled in: " + ", ".join(f"{field} {counts[field] / counts['n_visits']:.0%}" for field in fields))
    print(f"Never closed, and not present after {format_duration(site.longest_stay)}: {counts['n_unclosed']:,}")
    print(f"Left out: {left_out or 'nobody, as no leave_out is set'}")


def _items(items: pl.DataFrame) -> None:
    titles = {
        "listed": "Listed items",
        "unit not converted": "Listed items kept apart for their unit",
        "unlisted": "Unlisted items, used as they are written",
    }
    for status, title in titles.items():
        group = items.filter(status=status)
        shown = group.filter(_IS_COMMON | pl.col("is_plain")).select(
            *("item", "unit", "n_visits", "n_rows"),
            pl.when(_IS_COMMON).then(pl.col("median").round_sig_figs(4).cast(pl.String)),
            *("labels", "written_units"),
        )
        _table(title, group, "items.csv", shown)


def _events(site: Cleaned) -> None:
    months = site.months
    title = f"Events, by month of arrival ({months['n_with_event'].sum():,} visits in all)"
    _table(title, months, "months.csv", months.tail(_MOST_ROWS))
    _table("Phrases counted as events", site.phrases.filter("is_event").drop("is_event", "veto"), "phrases.csv")
    _table("Phrases vetoed", site.phrases.filter(is_event=False).drop("is_event"), "phrases.csv")


def _terms(site: Cleaned) -> None:
    titles = {"listed": "Listed diagnoses and complaints", "unlisted": "Unlisted ones", "drug": "Drugs"}
    for status, title in titles.items():
        group = site.terms.filter(status=status).drop("status")
        _table(title, group, "terms.csv", (group if status == "listed" else group.filter(_IS_COMMON)).head(10))
    _table("Likely synonyms", site.synonyms, "synonyms.csv", site.synonyms.filter(_IS_COMMON))


def _snapshots(site: Cleaned, landmarks: Sequence[str]) -> None:
    _table("Snapshots at the landmarks (a training adds moments between them)", site.landmarks)
    if DEPARTURE in site.landmarks["landmark"]:
        print("The departure landmark counts: the source records events after departure.")
    elif DEPARTURE in landmarks:
        print(
            "The departure landmark does not count: the source records too few events after departure. "
            "Add deaths on the ward to the source, or set records_events_after_departure."
        )
    _table("Fuzzy indicators known at a visit's last snapshot", site.indicators)
    print(f"{site.fuzzy_level_share:.1%} of those visits have enough of them for a fuzzy_level.")


def files(folder: Path, rules: Path) -> None:
    """Print where the whole lists are, and where accepted synonyms go."""
    print(f"\nThe whole lists are in {folder}. They hold ids and source text.")
    print(f"Every row set aside: {folder / 'rejects.csv'}")
    print(f"Likely synonyms: {folder / 'synonyms.csv'}; copy the rows that you accept into {rules / 'synonyms.csv'}")


def advice(notes: Sequence[str]) -> None:
    """Print the notes as a list, or say that there are none."""
    print("\nTo look into" + ("" if notes else ": nothing"))
    for note in notes:
        print(f"- {note}")

"""What in a site's facts is likely a mistake in its settings or its SELECTs, and what to do about it."""

from collections.abc import Iterator

import polars as pl

from edrisk.commands.check.survey import Cleaned, Extracted
from edrisk.schemas.source import UNLISTED_OUTCOME

# Beyond the untidiness of an ordinary warehouse.
_NOTABLE_SHARE = 0.1
# Chance gives no event in place of so many less than once in a hundred.
_MISSED_EVENTS = 5


def on_joins(source: Extracted) -> Iterator[str]:
    """Advice on each table whose rows often lack a parent, or have implausible times beside it."""
    for join in source.joins.iter_rows(named=True):
        table, parent = join["source_table"], join["parent"]
        if (orphans := 1 - join["joined_share"]) > _NOTABLE_SHARE:
            yield (
                f"{orphans:.0%} of {table}'s rows belong to no row of {parent}. Check that both write the id alike "
                "(leading zeros, prefixes), or limit the table to emergency visits with a select."
            )
        if join["early_share"] > _NOTABLE_SHARE:
            yield (
                f"{join['early_share']:.0%} of {table}'s rows are stamped before their row of {parent}. If the two "
                "tables are in different time zones, give the table a timezone of its own."
            )
        if table == "lab_result" and join["simultaneous_share"] > 0.5:
            yield (
                "Most lab results have one time for both collection and report. If it is the time of the report, all "
                "is well. If it is that of the draw, training sees them sooner than a night can: supply the time of "
                "reporting, or set delay."
            )


def on_cleaning(site: Cleaned) -> Iterator[str]:
    """Advice on each sign that rows, fields, events, items or drugs were not read as they were meant."""
    for table in site.tables.iter_rows(named=True):
        name = table["source_table"]
        if table["n_set_aside"] > _NOTABLE_SHARE * (known := table["n_rows"] - table["n_later"]):
            yield f"{table['n_set_aside'] / known:.0%} of {name}'s rows are set aside. See rejects.csv for each."
        if table["n_unexplained"]:
            yield f"The rows of {name} do not add up, by {table['n_unexplained']:,}. This is a fault in edrisk."
    if site.emptiness:
        yield site.emptiness
    if not (visits := site.visits["n_visits"]):
        return
    for field in ("sex", "age"):
        if site.visits[field] < visits / 2:
            yield f"Most visits have no {field}. Check that column of emg_visit, and its entries in rejects.csv."
    if site.visits["n_unclosed"] > _NOTABLE_SHARE * visits:
        yield "Many visits were never closed. Check emg_visit.departed_at, or set longest_stay if stays are that long."
    if shared := site.visits["n_of_shared_ids"]:
        yield (
            f"{shared:,} visits share a patient_id with someone of another age or sex, and are not linked to them. "
            "If that id is a stand-in, make it null in emg_visit's select."
        )
    yield from _on_unread_fields(site, visits)
    yield from _on_doubtful_outcomes(site)
    yield from _on_events_that_end(site.months)
    if not site.phrases["is_event"].any():
        yield (
            "No rescue or death was found. Add the records of them to emg_order, supply its is_event column, add "
            "your wording to rules/events.toml, or name the column that holds them in a section with event."
        )
    if apart := len(site.items.filter(status="unit not converted")):
        yield (
            f"{apart:,} listed item(s) come with no unit, or with one that does not convert, and are kept apart. "
            "Supply the unit column, or name the unit in item_mappings."
        )
    if site.items.filter(~pl.col("is_plain"))["n_rows"].sum() > site.items["n_rows"].sum() / 2:
        yield (
            "Most results are unlisted, or kept apart for their specimen or unit, so possible ranges and fuzzy "
            "indicators miss them. Add your labels and your words for blood to rules/items.toml, or use item_mappings."
        )
    if "drug" not in site.terms["status"]:
        yield "No drug was found. If emg_order has drug orders, give them the order_type 'medication' in a select."


def _on_events_that_end(months: pl.DataFrame) -> Iterator[str]:
    since = months.filter(pl.col("n_with_event").cum_sum(reverse=True) == 0)
    before = months.head(len(months) - len(since))
    if len(before) and len(since):
        expected = before.select(pl.sum("n_with_event") / pl.sum("n_visits")).item() * since["n_visits"].sum()
        if expected >= _MISSED_EVENTS:
            yield (
                f"No visit since {since['month'][0]} has an event, where about {expected:.0f} would be usual. They "
                "would be learned as survivors: check that deaths and rescues are still recorded and exported."
            )


def _on_doubtful_outcomes(site: Cleaned) -> Iterator[str]:
    faults = site.rejects.filter(source_table="emg_order")
    if unlisted := len(faults.filter(reason=UNLISTED_OUTCOME)):
        yield (
            f"{unlisted:,} outcome(s) are empty or not listed, so their visits are not trained on. Add each value in "
            "rejects.csv to event_values or to other_values."
        )
    if untimed := len(faults.filter(pl.col("reason") != UNLISTED_OUTCOME, column_name="ordered_at", is_row_kept=False)):
        yield f"{untimed:,} order(s) or event(s) have no time. A visit whose only event has none is not trained on."


def _on_unread_fields(site: Cleaned, visits: int) -> Iterator[str]:
    faults = site.rejects.filter(pl.col("reason").str.starts_with("unreadable"), source_table="emg_visit")
    # However few they are, they may be everyone who is in the department now.
    if departures := len(faults.filter(column_name="departed_at")):
        yield (
            f"{departures:,} visit(s) count as present, with a warning, because departed_at cannot be read. If "
            "that is how the source marks a patient who is still there, make it null in emg_visit's select."
        )
    remedies = {
        "sex": "List all of its codes in sex_codes, since M is not male in every language.",
        "age": "Give it in years in emg_visit's select.",
        "triage_level": "Turn it into the levels 1 to 5 in emg_visit's select.",
    }
    for field, remedy in remedies.items():
        if (share := len(faults.filter(column_name=field)) / visits) > _NOTABLE_SHARE:
            yield f"emg_visit.{field} cannot be read in {share:.0%} of visits. {remedy}"

"""Finds a night's rows by asking each table for recent times and known ids, never for its history.

Questions are put as early as they can be, and answers taken as late, since a store may work on several at once.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

import polars as pl

from edrisk.extract.feed import Feed, utc
from edrisk.extract.repeated_rows import RepeatedRows
from edrisk.extract.scope import LONGEST_SILENCE, Window
from edrisk.schemas.source import STAND_IN_ID, TABLES

# Rows that have been asked for, and the condition that picks the wanted ones among them.
_Search = tuple[Iterable[pl.DataFrame], pl.Expr]
# Waits for rows that have been asked for. It is called once.
_Answer = Callable[[], pl.DataFrame]


def _gather(feed: Feed, batches: Iterable[pl.DataFrame], *conditions: pl.Expr) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=feed.schema), *(rows.filter(True, *conditions) for rows in batches)])


def _is_among(key: str, ids: pl.Series) -> pl.Expr:
    return pl.col(key).is_in(ids.implode()).fill_null(False)


def _widen(feed: Feed, rows: pl.DataFrame, key: str) -> _Answer:
    """The rows, and every other row that shares their `key`."""
    batches = feed.having(key, rows[key])

    def answer() -> pl.DataFrame:
        found = _gather(feed, batches)
        return pl.concat([found, rows.filter(~_is_among(key, found[key]))])

    return answer


def _has_not_left(window: Window) -> pl.Expr:
    arrived, departed = pl.col("arrived_at"), pl.col("departed_at")
    # Cleaning ignores a departure that comes before the arrival.
    return departed.is_null() | (departed < arrived) | (departed >= utc(window.start))


def _search_by_times(visits: Feed, window: Window, as_of: datetime) -> list[_Search]:
    """Every visit that may have been present in the window. Cleaning decides on those whose times are faulty."""
    arrived, departed = pl.col("arrived_at"), pl.col("departed_at")
    start, end, has_not_left = utc(window.start), utc(as_of), _has_not_left(window)
    return [
        (
            visits.between("departed_at", window.start, as_of, end_of="arrived_at"),
            (departed >= start) & (arrived <= end),
        ),
        (visits.between("departed_at", window.start, as_of), departed.is_between(start, end)),
        (
            visits.between("arrived_at", window.open_since, as_of),
            has_not_left & arrived.is_between(utc(window.open_since), end).fill_null(True),
        ),
        (visits.undated("arrived_at"), has_not_left & arrived.is_null()),
    ]


def _visits_found(visits: Feed, searches: list[_Search]) -> pl.DataFrame:
    found = pl.concat(_gather(visits, *search) for search in searches)
    if isinstance(visits, RepeatedRows):
        # A row that lacks a time may be one of an old visit's, whose other rows have it.
        return _widen(visits, found, "visit_id")().filter(pl.any_horizontal(condition for _, condition in searches))
    return found


def _last_arrival(visits: Feed, as_of: datetime) -> pl.DataFrame:
    since = as_of - LONGEST_SILENCE
    is_recent = pl.col("arrived_at").is_between(utc(since), utc(as_of))
    return _gather(visits, visits.between("arrived_at", since, as_of), is_recent).top_k(
        1, by=["arrived_at", "visit_id"]
    )


def read_window(feeds: Mapping[str, Feed], window: Window, as_of: datetime) -> dict[str, pl.DataFrame]:
    """By section, the rows of the visits that may have been present in the window, in their feed's schema.

    The same patients' other visits come along with their orders, as do rows that repeat an id, and recent rows whose
    parent is nowhere in the source. Rows from after the as-of may be among them, and are left for cleaning to drop.
    """
    for feed in feeds.values():
        feed.prepare_for_searches()
    visits, tests = feeds["emg_visit"], feeds.get("lab_master")
    searches = _search_by_times(visits, window, as_of)
    asked = {name: feed.recent(window.start, as_of) for name, feed in feeds.items() if feed is not visits}
    # The visits come first, as in a full extraction, since their many dates may settle how a rare one is read.
    by_times = _visits_found(visits, searches)
    recent = {
        name: _gather(feeds[name], batches, pl.col(feeds[name].stamp).is_between(utc(window.start), utc(as_of)))
        for name, batches in asked.items()
    }

    named = pl.concat(
        [by_times["visit_id"].clear(), *(rows["visit_id"] for rows in recent.values() if "visit_id" in rows)]
    )
    parents = {"visit_id": _gather(visits, visits.having("visit_id", named))}

    def children(name: str, key: str, ids: pl.Series) -> _Answer:
        """The rows of these parents, and the recent rows whose parent is nowhere in the source."""
        batches = feeds[name].having(key, ids)
        strays = recent[name].filter(~_is_among(key, ids), ~_is_among(key, parents[key][key]))
        return lambda: pl.concat([_gather(feeds[name], batches), strays])

    tonight = pl.concat([by_times, parents["visit_id"].filter(_has_not_left(window))]).unique(maintain_order=True)
    if not tonight["arrived_at"].is_between(utc(window.start), utc(as_of), closed="right").any():
        # One empty day says little at a small site, so the gates are told how long the silence has lasted.
        last = _last_arrival(visits, as_of)
        tonight = pl.concat([tonight, last.join(tonight, on="visit_id", how="anti", nulls_equal=True)])
    # Rows that repeat an id come along, so that cleaning meets the same conflicts as in a full extraction.
    is_stand_in = tonight["patient_id"].str.contains(STAND_IN_ID).fill_null(False)
    of_patients = _widen(visits, tonight.filter(~is_stand_in), "patient_id")
    of_tests = tests and _widen(tests, children("lab_master", "visit_id", tonight["visit_id"])(), "test_id")
    rows = {"emg_visit": _widen(visits, pl.concat([of_patients(), tonight.filter(is_stand_in)]), "visit_id")()}
    answers = {}
    if tests and of_tests:
        rows["lab_master"] = of_tests()
        owners = rows["lab_master"].filter(~_is_among("visit_id", rows["emg_visit"]["visit_id"]))["visit_id"]
        rows["emg_visit"] = pl.concat([rows["emg_visit"], _gather(visits, visits.having("visit_id", owners))])
        others = recent["lab_result"].filter(~_is_among("test_id", rows["lab_master"]["test_id"]))["test_id"]
        parents["test_id"] = _gather(tests, tests.having("test_id", others))
        answers["lab_result"] = children("lab_result", "test_id", rows["lab_master"]["test_id"])
    for name, feed in feeds.items():
        if feed.known_at:
            feed.take_times_from(rows["emg_visit"])
        if name not in rows and name not in answers:
            whose = rows["emg_visit"] if TABLES["emg_order"] in feed.targets else tonight
            answers[name] = children(name, "visit_id", whose["visit_id"])
    return rows | {name: answer() for name, answer in answers.items()}

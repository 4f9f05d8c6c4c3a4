"""Enters episodes and notices in their files. Entering the same ones again changes nothing."""

import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from edrisk.safety.episodes import GONE, summarise
from edrisk.schemas.alerts import Alerts, Notices
from edrisk.schemas.frames import polars_schema
from edrisk.workspace.alerts import rows
from edrisk.workspace.alerts.files import Months, month_of

# How far from a run an episode of its visit is looked for.
LONGEST_EPISODE = timedelta(days=14)
_NEVER = datetime.max.replace(tzinfo=UTC)
_ALERTS, _NOTICES = polars_schema(Alerts), polars_schema(Notices)


@dataclass
class Ledger:
    """A site's episodes and outbox. `counter` is the highest revision or sequence number that was given out."""

    folder: Path
    site: str
    timezone: str
    counter: int = 0

    @cached_property
    def alerts(self) -> Months:
        """The episodes."""
        return Months(self.folder / "episodes", _ALERTS, "opened_at", "revision")

    @cached_property
    def outbox(self) -> Months:
        """The notices."""
        return Months(self.folder / "notices", _NOTICES, "as_of", "sequence")

    def around(self, first: datetime, last: datetime) -> pl.DataFrame:
        """Every episode of the months in which one that overlaps this span may have opened."""
        return self.alerts.read(self.alerts.paths(first - LONGEST_EPISODE, last + LONGEST_EPISODE))

    def enter(
        self, marked: pl.DataFrame, is_told: pl.Expr, patients: pl.DataFrame, *, spares_notified: bool = False
    ) -> pl.DataFrame:
        """Store the episodes of these marked rows, and put the notices of the rows that `is_told` in the outbox.

        An episode that is stored already keeps its id. With `spares_notified`, one that overlaps a notified episode is
        left out. Returns the episodes that were not.
        """
        episodes = summarise(marked)
        if episodes.is_empty():
            return episodes
        stored = self.around(*marked.select(first=pl.min("as_of"), last=pl.max("as_of")).row(0))
        episodes = _identified(episodes, stored, spares_notified)
        latest_ids = marked.group_by("episode").agg(pl.col("patient_id").drop_nulls().last())
        self._store(episodes.drop("patient_id").join(latest_ids, on="episode"), stored, patients)
        told = marked.filter(is_told).drop_nulls("notice").join(episodes["episode", "alert_id"], on="episode")
        self._append(told, patients)
        return episodes

    def end_all_but(self, visits: pl.Series, moment: datetime | None) -> None:
        """End the open episodes of other visits, whose tables are no longer published."""
        for path in self.alerts.paths():
            stored = self.alerts.read([path])
            lost = stored.filter(pl.col("is_open"), ~pl.col("visit_id").is_in(visits.implode()))
            ended_at = pl.max_horizontal("last_seen_at", pl.lit(moment, _ALERTS["ended_at"]))
            self._replace(stored, lost.with_columns(ended_at=ended_at, ended_by=pl.lit(GONE), is_open=False))

    def _store(self, episodes: pl.DataFrame, stored: pl.DataFrame, patients: pl.DataFrame) -> None:
        episodes = episodes.with_columns(
            site=pl.lit(self.site),
            flags=pl.col("flags").list.join("; ").replace("", None),
            opened_on=pl.col("opened_at").dt.convert_time_zone(self.timezone).dt.date(),
            n_notices=pl.col("n_notices").cast(pl.Int64),
            is_open=pl.col("ended_at").is_null(),
        )
        course = [name for name in _ALERTS if name in episodes.columns]
        changed = episodes.select(course).join(stored, on=course, how="anti", nulls_equal=True)
        # A patient whom the run no longer lists keeps the columns last seen.
        is_listed = pl.col("visit_id").is_in(patients["visit_id"].implode())
        parts = (
            changed.filter(is_listed).join(patients, on="visit_id"),
            changed.filter(~is_listed).join(stored.drop(set(course) - {"alert_id"}), on="alert_id", how="left"),
        )
        self._replace(stored, pl.concat(parts, how="diagonal"))

    def _replace(self, stored: pl.DataFrame, changed: pl.DataFrame) -> None:
        if changed.is_empty():
            return
        changed = changed.sort("opened_at", "alert_id").with_columns(revision=self._numbers(len(changed)))
        is_replaced = pl.col("alert_id").is_in(changed["alert_id"].implode())
        months = {month_of(moment) for moment in (*changed["opened_at"], *stored.filter(is_replaced)["opened_at"])}
        self.alerts.write(pl.concat([stored.filter(~is_replaced), changed], how="diagonal"), months)

    def _append(self, told: pl.DataFrame, patients: pl.DataFrame) -> None:
        if told.is_empty():
            return
        told = told.sort("as_of", "risk", "visit_id", descending=[False, True, False], maintain_order=True)
        stored = self.outbox.read(self.outbox.paths(told["as_of"][0], told["as_of"][-1]))
        self.counter = max(self.counter, stored["sequence"].to_numpy().max(initial=0))
        new = told.with_columns(
            site=pl.lit(self.site),
            kind="notice",
            notice_id=pl.Series(rows.ids(told, "notice")),
            new_flags=pl.col("new_flags").list.join("; ").replace("", None),
        )
        # An update that was killed may have got this far.
        new = new.join(
            stored, on=["as_of", "visit_id", "kind", "new_flags"], how="anti", nulls_equal=True, maintain_order="left"
        )
        new = new.select(name for name in _NOTICES if name in new.columns)
        new = new.with_columns(sequence=self._numbers(len(new)))
        new = new.join(patients, on="visit_id", how="left", maintain_order="left")
        self.outbox.write(pl.concat([stored, new], how="diagonal"), set(map(month_of, new["as_of"])))

    def _numbers(self, count: int) -> pl.Series:
        """They start at the clock's microsecond, so that a reader's cursor holds even if the whole store is lost."""
        first = max(self.counter + 1, time.time_ns() // 1000)
        self.counter = first + count - 1
        return pl.int_range(first, first + count, eager=True)


def _identified(episodes: pl.DataFrame, stored: pl.DataFrame, spares_notified: bool) -> pl.DataFrame:
    """Each episode takes the id of a stored one of its visit that opened with it, or else of one that overlaps it."""
    span = ["visit_id", "opened_at", "ended_at"]
    stored = stored.join(episodes, on="visit_id", how="semi").sort("opened_at", "is_after_event")
    known: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for other in stored.select(*span, "alert_id", "notified_at").to_dicts():
        known[other["visit_id"]].append(other)
    found = episodes[span].to_dicts()
    for matches in (_opened_together, _overlap):
        for episode in found:
            others = [other for other in known[episode["visit_id"]] if matches(episode, other)]
            if spares_notified and any(other["notified_at"] for other in others):
                episode["is_spared"] = True
            elif "alert_id" not in episode and (free := [other for other in others if "is_taken" not in other]):
                episode["alert_id"], free[0]["is_taken"] = free[0]["alert_id"], True
    ids = [episode.get("alert_id", new) for episode, new in zip(found, rows.ids(episodes, "alert"), strict=True)]
    return episodes.with_columns(alert_id=pl.Series(ids)).filter(["is_spared" not in episode for episode in found])


def _opened_together(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(one["opened_at"] == other["opened_at"])


def _overlap(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return bool(one["opened_at"] < (other["ended_at"] or _NEVER) and other["opened_at"] <= (one["ended_at"] or _NEVER))

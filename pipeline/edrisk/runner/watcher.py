"""Keeps the sites' ticks going: when each starts, what is said of it, and the chores between them."""

import gc
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from filelock import Timeout

from edrisk.analysts.catalog import has_episodes
from edrisk.core import redaction
from edrisk.core.errors import Busy, EdriskError, SourceUnavailable
from edrisk.delivery import outbox
from edrisk.runner import execute
from edrisk.runner.couriers import Couriers
from edrisk.runner.last_settings import WithLastSettings
from edrisk.runner.tick import Tick
from edrisk.runtime import clock, limits
from edrisk.schemas.stage_order import Stage
from edrisk.settings.base import format_duration
from edrisk.workspace import alerts, locks
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.run import require_sites
from edrisk.workspace.ticks import health

# Its lines pass by the filter that quietens the stages.
log = logging.getLogger("edrisk.watch")
DEFAULT_EVERY = timedelta(minutes=5)
# In seconds. Docker kills a container 10 seconds after asking it to end.
_TICKS_END_BY, _DELIVERIES_END_BY, _PAGES_END_BY = 6, 7.5, 9
_LOOK_AGAIN, _BETWEEN_WARNINGS, _LAST_DELIVERY = 0.5, 3600, 60
_BETWEEN_CHORES = health.BETWEEN_PAGES.total_seconds()
_NEWS = {"status", "failed_checks", "has_raised_alerts"}
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass
class _Site:
    tick: Tick | None = None
    thread: threading.Thread | None = None
    began: float = 0
    is_busy: bool = False
    last_word: health.Health | None = None
    tally: dict[str, int] = field(default_factory=dict)


class Watcher:
    """Scores `sites`, or all, every so often until `end` is called. Raises EdriskError if edrisk.toml is faulty.

    With `replay`, the first and last as-of, it waits for no clock, and its ticks are of the kind `backfill`.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        workspace: Workspace,
        sites: Sequence[str] = (),
        every: timedelta | None = None,
        replay: tuple[datetime, datetime] | None = None,
    ) -> None:
        self._workspace, self._chosen = WithLastSettings(workspace.root), sites
        self._every, self._replay = every, replay
        self._stages, self._settings = stages, self._workspace.settings()
        self._fault: EdriskError | None = None
        self.sites: dict[str, _Site] = {}
        # Of a replay, the first error of each kind.
        self.errors: dict[type, EdriskError] = {}
        self._is_ending, self._has_news = False, threading.Event()
        self._held, self._chores_at, self._chores = ExitStack(), -float("inf"), threading.Lock()
        self._couriers, self._has_episodes = Couriers(self._workspace), False

    @property
    def every(self) -> timedelta:
        """The interval in force."""
        return self._every or self._settings.watch.every or DEFAULT_EVERY

    def end(self) -> None:
        """Ask `watch` to return. A signal handler may call this."""
        self._is_ending = True

    def watch(self) -> bool:
        """Go on until asked to end, or until a replay is done. Raises Busy if another watcher has one of the sites.

        Returns whether every thread has ended. One that waits for a source would keep the process from exiting.
        """
        keep_files_private()
        with self._held, _stages_quietened():
            for name in self._names():
                self._claim(name)
            # Before the first tick, which would hide that an earlier watcher was killed.
            outbox.note_stalls(self._workspace, self._settings)
            self._couriers.wake(self._settings.deliver)
            _warm_up(self._stages)
            while not self._is_ending and self._start_due_ticks():
                self._couriers.tend(self._settings.deliver)
                self._has_news.wait(min(_LOOK_AGAIN, (self._due() + self.every - clock.now()).total_seconds()))
                self._has_news.clear()
            return self._wind_down()

    def _names(self) -> list[str]:
        return list(dict.fromkeys(self._chosen or self._settings.sources))

    def _claim(self, name: str) -> _Site:
        if name not in self.sites:
            work = "replay" if self._replay else "watch"
            try:
                self._held.enter_context(locks.lock(self._workspace, f"{work}.{name}").acquire(blocking=False))
            except Timeout:
                raise Busy(
                    f"Another `edrisk watch` is {work}ing the site {name} in {self._workspace.root}. End that one "
                    "first, or give each its own sites with --site."
                ) from None
            self.sites[name] = _Site()
        return self.sites[name]

    def _due(self) -> datetime:
        now = clock.now()
        return now - (now - _EPOCH) % self.every

    def _next_as_of(self, site: _Site | None) -> datetime | None:
        """Whatever fell due while the site was busy is passed over, so that ticks never pile up."""
        last = site.tick.as_of if site and site.tick else None
        if self._replay:
            as_of = last + self.every if last else self._replay[0]
            return as_of if as_of <= self._replay[1] else None
        as_of = clock.resolve_as_of(None, self._settings, self._due())
        return as_of if as_of != last else None

    def _start_due_ticks(self) -> bool:
        """Whether there is more to do."""
        self._read_settings()
        for name in self._names():
            try:
                site = self._claim(name)
            except Busy as error:
                logging.getLogger("edrisk").warning("%s", error)
                continue
            limit = self._settings.schedule.night_time_limit
            is_overdue = site.is_busy and time.monotonic() - site.began > limit.total_seconds()
            if is_overdue:
                site.began = time.monotonic()
                threading.Thread(target=self._give_up, args=(site, limit), daemon=True).start()
            elif not site.is_busy and (as_of := self._next_as_of(site)):
                kind: Any = "backfill" if self._replay else "live"
                site.tick = Tick(self._stages, self._workspace, self._settings, name, as_of, kind, self._fault)
                site.thread = threading.Thread(target=self._run, args=(site, site.tick), daemon=True)
                site.began, site.is_busy = time.monotonic(), True
                site.thread.start()
        return not self._replay or any(
            site.is_busy or self._next_as_of(site) for name, site in self.sites.items() if name in self._names()
        )

    def _read_settings(self) -> None:
        """While the file is faulty, the last sound settings say when each tick is to fail."""
        try:
            settings = Workspace(self._workspace.root).settings()
            require_sites(settings, self._chosen)
            self._settings, self._fault = settings, None
        except EdriskError as error:
            self._fault = EdriskError(str(error))

    def _run(self, site: _Site, tick: Tick) -> None:
        try:
            if line := tick.score():
                self._tell(site, tick, line)
        finally:
            # A tick that was given up may come back long after its successors.
            if not tick.is_given_up:
                site.is_busy = False
            self._has_news.set()

    def _give_up(self, site: _Site, limit: timedelta) -> None:
        tick = site.tick
        assert tick
        reason = SourceUnavailable(
            f"The source of {tick.site} gave no answer within {format_duration(limit)} (schedule.night_time_limit)."
        )
        if tick.give_up(reason):
            tick.error = reason
            self._tell(site, tick, {"status": "failed", "message": str(reason)})
            site.is_busy = False

    def _tell(self, site: _Site, tick: Tick, line: dict[str, Any]) -> None:
        """Log the tick, and leave word of it for the health check and the front page."""
        word = health.Health(
            status=line["status"],
            message=line.get("message"),
            failed_checks=line.get("failed_checks"),
            as_of=tick.as_of,
            finished_at=clock.now(),
            every_seconds=int(self.every.total_seconds()),
            has_raised_alerts=line["status"] != "published"
            or alerts.have_reached(self._workspace, tick.site, tick.as_of),
        )
        last, site.last_word = site.last_word, word
        is_news = not last or last.model_dump(include=_NEWS) != word.model_dump(include=_NEWS)
        log.info("%s", _in_a_line(tick, line, time.monotonic() - site.began))
        if is_news and word.status == "stopped":
            log.warning("%s", word.message)
        site.tally[word.status] = site.tally.get(word.status, 0) + 1
        if tick.error:
            self.errors.setdefault(type(tick.error), type(tick.error)(str(tick.error)))
        if not self._replay:
            with execute.only_warning("The health file could not be written."):
                health.write(self._workspace, tick.site, word)
        # After the health file, whose last word a courier could take for a stall.
        self._couriers.wake(self._settings.deliver, "" if self._replay else tick.site)
        had_episodes, self._has_episodes = self._has_episodes, has_episodes(self._workspace)
        self._do_chores((is_news or had_episodes != self._has_episodes) and not self._replay)

    def _do_chores(self, is_news: bool) -> None:
        """The pages and the catalog are written when there is news, and otherwise now and then."""
        with self._chores:
            if is_time := time.monotonic() - self._chores_at > _BETWEEN_CHORES:
                self._chores_at = time.monotonic()
        if is_time and not (self._replay or self._fault):
            execute.remove_old_files(self._workspace, self._settings)
        if is_time or is_news:
            execute.refresh_reports(self._workspace)
        gc.collect()
        limits.release_memory()

    def _wind_down(self) -> bool:
        """Ticks in progress may finish. One that still waits for its source then is dropped."""
        began = time.monotonic()

        def left_of(seconds: float) -> float:
            return max(began + seconds - time.monotonic(), 0)

        for site in self.sites.values():
            if site.thread and site.tick:
                site.thread.join(left_of(_TICKS_END_BY))
                if site.thread.is_alive():
                    # In a thread, since closing its database waits for a query that hangs.
                    dropping = threading.Thread(target=site.tick.give_up, daemon=True)
                    dropping.start()
                    dropping.join(_LOOK_AGAIN)
        for name, site in self.sites.items():
            if site.last_word and not self._replay:
                with execute.only_warning("The health file could not be written."):
                    health.write(self._workspace, name, site.last_word.model_copy(update={"has_ended": True}))
                with execute.only_warning("The webhooks could not be told that watching has ended."):
                    outbox.note_end_of_watching(self._workspace, name, site.last_word.as_of)
        self._couriers.close(left_of(_DELIVERIES_END_BY) if self._is_ending else _LAST_DELIVERY)
        # In a thread, since another process may be writing the pages.
        last = threading.Thread(target=execute.refresh_reports, args=(self._workspace,), daemon=True)
        last.start()
        last.join(left_of(_PAGES_END_BY) if self._is_ending else None)
        return not any(thread.is_alive() for thread in (last, *(site.thread for site in self.sites.values())) if thread)


def _warm_up(stages: Sequence[Stage]) -> None:
    """Import the stages before any thread does, and spare the collector the libraries' objects from then on."""
    for stage in stages:
        stage.load()
    gc.freeze()


def _in_a_line(tick: Tick, line: dict[str, Any], seconds: float) -> str:
    local = tick.as_of.astimezone(ZoneInfo(tick.settings.timezone_of(tick.site)))
    if line["status"] == "failed":
        outcome = f"failed: {' '.join(str(line.get('message')).split())}"
    elif line["status"] == "stopped":
        outcome = "stopped by a gate"
    else:
        outcome = f"published {line['n_rows']:,} visits" if "n_rows" in line else "published before"
    checks = f"; failed checks: {line['failed_checks']}" if line.get("failed_checks") else ""
    return f"{tick.site} {local:%Y-%m-%d %H:%M:%S %Z} ({seconds:.1f} s): {outcome}{checks}"


@contextmanager
def _stages_quietened() -> Iterator[None]:
    """Drop the stages' progress, and say each kind of warning once an hour."""
    said: dict[str, float] = {}

    def is_news(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return False
        kind, now = redaction.gist(record.getMessage().partition(": ")[0]), time.monotonic()
        if now - said.get(kind, -float("inf")) < _BETWEEN_WARNINGS:
            return False
        said[kind] = now
        return True

    stages = logging.getLogger("edrisk")
    stages.addFilter(is_news)
    try:
        yield
    finally:
        stages.removeFilter(is_news)

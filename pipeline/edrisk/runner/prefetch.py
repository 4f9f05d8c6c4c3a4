"""Keeps a second core at work on what is needed next: a night's rules and model, or a backfill's next night."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import takewhile

from edrisk.core.errors import EdriskError
from edrisk.runner.begin import begin_night, model_for, refusal_recorded, window_start
from edrisk.runner.cleanup import withdraw
from edrisk.runner.execute import perform
from edrisk.runtime.threads import meanwhile
from edrisk.schemas.stage_order import INDEPENDENT, Stage
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run


@contextmanager
def loading_ahead(stages: Sequence[Stage], run: Run) -> Iterator[None]:
    """Compile the night's rules and read its model while the block reads the source. The stages find them cached."""
    with refusal_recorded(run):
        # Two threads that import at once can meet half a module.
        for stage in stages:
            stage.load()
        from edrisk.clean.rules import Rules
        from edrisk.workspace.versions.store import load_model

    def load() -> None:
        Rules.load(run.rules)
        load_model(run.workspace, run.card.version)

    # The result is not asked for: the stage that needs a faulty file says what is wrong with it.
    with meanwhile(load):
        yield


class Prefetcher:
    """Begins a site's backfill nights in order, each prepared in a thread during the one before. Close it after use."""

    def __init__(self, stages: Sequence[Stage], workspace: Workspace, site: str, replaces: bool) -> None:
        self._stages = list(takewhile(INDEPENDENT.__contains__, stages))
        self._workspace, self._site, self._replaces = workspace, site, replaces
        self._thread = ThreadPoolExecutor(1)
        self._next: Future[Run] | None = None

    def begin(self, as_of: datetime, following: datetime | None) -> Run:
        """The run of this night, perhaps with its first stages passed. Work on the following night starts."""
        run = self._take()
        # If the night before was stopped, this one's window reaches further back than was expected.
        if run and (run.plan.as_of, run.plan.window_start) != (as_of, self._window_start(run)):
            withdraw(run)
            run = None
        run = run or self._begin(as_of)
        if following and run.settings.resources.threads != 1:
            self._next = self._thread.submit(self._prepare, following, as_of)
        return run

    def close(self) -> None:
        """Withdraw a night that was prepared and not taken, and end the thread."""
        if run := self._take():
            withdraw(run)
        self._thread.shutdown()

    def _window_start(self, run: Run) -> datetime:
        return window_start(self._workspace, run.settings, self._site, run.plan.as_of)

    def _begin(self, as_of: datetime, after: datetime | None = None) -> Run:
        # Asked first, so that a mistyped range leaves no record of a failed night.
        model_for(self._workspace, self._workspace.settings(), self._site, as_of)
        return begin_night(self._workspace, self._site, as_of, "backfill", replaces=self._replaces, after=after)

    def _prepare(self, as_of: datetime, after: datetime) -> Run:
        run = self._begin(as_of, after)
        # A stage that fails here is run again in its turn, where its fault is reported and recorded.
        with suppress(EdriskError):
            for stage in self._stages:
                perform(stage, run, self._site)
        return run

    def _take(self) -> Run | None:
        """Likewise, a night that could not begin early is begun again."""
        run = self._next.result() if self._next and not self._next.exception() else None
        # Only now, so that `close` still finds the night if this wait is interrupted.
        self._next = None
        return run

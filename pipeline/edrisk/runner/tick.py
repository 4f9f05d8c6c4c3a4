"""One run of `edrisk watch`: a night's stages for one site and as-of, in a thread of its own."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from edrisk.core import redaction
from edrisk.core.errors import EdriskError, GateStop
from edrisk.runner import cleanup, execute
from edrisk.runner.begin import begin_night
from edrisk.schemas.stage_order import PUBLISH, Stage
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import log as tick_log
from edrisk.workspace.ticks import segments

# Sites wait for their sources and destinations side by side. They take turns at the stages between, whose libraries
# keep state, and which wait for nothing outside.
_TURN = threading.Lock()


class Tick:
    """The first of `stages` reads the source. `fault`, such as a broken edrisk.toml, fails the tick before that."""

    def __init__(
        self,
        stages: Sequence[Stage],
        workspace: Workspace,
        settings: Settings,
        site: str,
        as_of: datetime,
        kind: Literal["live", "backfill"],
        fault: EdriskError | None = None,
    ) -> None:
        self.workspace, self.settings, self.site, self.as_of = workspace, settings, site, as_of
        self._stages, self._kind, self._fault = stages, kind, fault
        self._run: Run | None = None
        self.error: EdriskError | None = None
        self.is_given_up = False
        # Whoever takes this ends the run: the tick once its source has answered, or else the watcher.
        self._ending = threading.Lock()

    def score(self) -> dict[str, Any] | None:
        """Score and publish, and return the tick's line in the log. None if it was given up meanwhile.

        An as-of that is published already is left as it is. A fault is kept in `error`, and never raised.
        """
        failures: list[EdriskError] = []
        line: dict[str, Any] | None = {"status": "published"}
        with redaction.collected(failures):
            place = (self.workspace, self.site, self.as_of)
            if self._fault or not (self.workspace.published_at(*place[1:]) or segments.run_id_at(*place)):
                line = self._go_through(failures)
        if self.is_given_up or line is None:
            return None
        self.error = next(iter(failures), None)
        if self.error and "run_id" not in line:
            return {"status": "stopped" if isinstance(self.error, GateStop) else "failed", "message": str(self.error)}
        return line

    def _go_through(self, failures: list[EdriskError]) -> dict[str, Any] | None:
        run = self._run = begin_night(self.workspace, self.site, self.as_of, self._kind, tick_by=self.settings)
        if self._fault:
            execute.refuse(run, self._fault)
            raise self._fault
        with redaction.collected(failures):
            execute.recover(run)
            execute.execute_all(self._stages[:1], run)
        if not self._ending.acquire(blocking=False):
            cleanup.withdraw(run)
            return None
        try:
            if not failures:
                with redaction.collected(failures):
                    with _TURN:
                        execute.execute_all(self._stages[: self._stages.index(PUBLISH)], run)
                    execute.execute_all(self._stages, run)
        finally:
            execute.finish(run)
        return tick_log.line_of(run).row(0, named=True)

    def give_up(self, reason: EdriskError | None = None) -> bool:
        """From another thread, end a tick that still waits for its source. Without a reason it leaves no record.

        Returns whether it did. The waiting thread cannot be ended, and publishes nothing should it ever go on.
        """
        if not (self._run and not self._fault and self._ending.acquire(blocking=False)):
            return False
        self.is_given_up = True
        with suppress(OSError):
            if reason:
                execute.refuse(self._run, reason, stage=self._stages[0].name, site=self.site)
            else:
                cleanup.withdraw(self._run)
        return True

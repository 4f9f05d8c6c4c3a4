"""Delivers beside `edrisk watch`, which must never wait for a destination."""

import logging
import subprocess
import sys
from threading import Condition, Thread

from edrisk.core import damage
from edrisk.runtime import clock
from edrisk.workspace.deliveries import Status, read_status, write_status
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
_PROGRAM = "import os; os.nice(5); from edrisk.cli import main; main()"


class Courier:
    """Runs `edrisk deliver` for each destination, one process at a time.

    In a thread, a long catch-up would hold the interpreter's lock against the ticks, and keep its memory.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._changed = Condition()
        self._due: set[str] = set()
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def wake(self, names: list[str]) -> None:
        """Start a delivery to each, or have one follow that which is under way. It returns at once."""
        with self._changed:
            self._due |= set(names)
            self._start_due()

    def close(self, seconds: float) -> None:
        """Give what is under way this long, and then end it. The next delivery repeats what was not confirmed."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running, seconds)
            unfinished = self._due | set(self._running)
            self._due.clear()
            for process in self._running.values():
                process.kill()
            self._changed.wait_for(lambda: not self._running)
        for name in unfinished:
            with damage.tolerated():
                if not ((status := read_status(self._workspace, name)) and status.behind_since):
                    reason = "Watching was ended during a delivery. The next run, or `edrisk deliver`, finishes it."
                    write_status(self._workspace, name, Status(behind_since=clock.now(), reason=reason))

    def _start_due(self) -> None:
        for name in self._due - set(self._running):
            command = [sys.executable, "-P", "-c", _PROGRAM, "deliver", "-w", str(self._workspace.root), "--to", name]
            try:
                self._running[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            except OSError as error:
                log.warning("The delivery to %s could not be started: %s.", name, error.strerror)
            else:
                self._due.remove(name)
                Thread(target=self._follow, args=[name], daemon=True).start()

    def _follow(self, name: str) -> None:
        self._running[name].wait()
        with self._changed:
            del self._running[name]
            self._start_due()
            self._changed.notify_all()

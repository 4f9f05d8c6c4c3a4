"""Delivers beside `edrisk watch`, which must never wait for a destination."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock

from edrisk.delivery.dispatch import note_behind
from edrisk.runner.courier import GOODBYE
from edrisk.settings.destinations import Destination
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
# In seconds. Between ticks, a courier that dies as it starts is not started more often than this.
_BETWEEN_STARTS = 15
# A courier has frozen if it is silent for this many seconds, and this many of its destination's timeouts.
_LONGEST_SILENCE, _N_TIMEOUTS = 300, 10


class _Courier:
    """A process of courier.py. Nothing here waits for it to read or write."""

    def __init__(self, workspace: Workspace, name: str, kind: str) -> None:
        command = [sys.executable, "-P", "-m", "edrisk.runner.courier", str(workspace.root), name, kind]
        # In a process group of its own, Ctrl-C does not end it before it has said that watching has ended.
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        assert self.process.stdin
        assert self.process.stdout
        self._to, self._from = self.process.stdin.fileno(), self.process.stdout.fileno()
        for pipe in (self._to, self._from):
            os.set_blocking(pipe, False)
        self._heard_at = time.monotonic()

    def say(self, line: str) -> None:
        # One that is frozen has enough to read, and one that has died will be replaced.
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._to, f"{line}\n".encode())

    def is_working(self, destination: Destination) -> bool:
        with suppress(BlockingIOError):
            if os.read(self._from, 65536):
                self._heard_at = time.monotonic()
        longest = _LONGEST_SILENCE + _N_TIMEOUTS * destination.timeout_seconds
        return self.process.poll() is None and time.monotonic() - self._heard_at < longest

    def end(self) -> None:
        with self.process:
            self.process.kill()


class Couriers:
    """Keeps a process of courier.py waiting for each destination, so that no delivery begins with imports.

    In a thread, a long catch-up would hold the interpreter's lock against the ticks, and could not be ended.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock, self._is_closed = workspace, Lock(), False
        # By the destination's name and kind.
        self._running: dict[tuple[str, str], _Courier] = {}
        self._watched, self._started_at = {""}, -float("inf")

    def wake(self, destinations: Mapping[str, Destination], watched: str = "") -> None:
        """Have these destinations, which are all there are, brought up to date. It returns at once.

        From now on, the webhooks are told that the site `watched` has stopped if this process dies.
        """
        with self._lock:
            if not self._is_closed:
                self._watched.add(watched)
                self._replace(destinations, may_start=True)
                for courier in self._running.values():
                    courier.say(watched)

    def tend(self, destinations: Mapping[str, Destination]) -> None:
        """Replace couriers that have died or frozen. The next tick may never end, and the pager must hear of that."""
        with self._lock:
            self._replace(destinations, may_start=time.monotonic() - self._started_at > _BETWEEN_STARTS)

    def close(self, seconds: float) -> None:
        """Give a last delivery this long, and then end it. The next delivery repeats what was not confirmed."""
        with self._lock:
            self._is_closed = True
        deadline = time.monotonic() + seconds
        for courier in self._running.values():
            courier.say(GOODBYE)
        for (name, _), courier in self._running.items():
            with suppress(subprocess.TimeoutExpired):
                courier.process.wait(max(deadline - time.monotonic(), 0))
            courier.end()
            if courier.process.returncode:
                reason = "Watching was ended during a delivery. The next run, or `edrisk deliver`, finishes it."
                note_behind(self._workspace, name, reason)

    def _replace(self, destinations: Mapping[str, Destination], *, may_start: bool) -> None:
        wanted = {(name, "webhook" if each.is_webhook else "database"): each for name, each in destinations.items()}
        for key, courier in list(self._running.items()):
            if key not in wanted:
                self._running.pop(key).end()
            elif not courier.is_working(wanted[key]):
                self._running.pop(key).end()
                self._note(key[0], "Its process died or froze, and is being replaced.")
        for name, kind in wanted.keys() - self._running.keys() if may_start else ():
            self._started_at = time.monotonic()
            try:
                courier = self._running[name, kind] = _Courier(self._workspace, name, kind)
            except OSError as error:
                self._note(name, f"Its process could not be started: {error.strerror}.")
            else:
                for site in self._watched:
                    courier.say(site)

    def _note(self, name: str, reason: str) -> None:
        log.warning("[deliver.%s] is behind. %s", name, reason)
        note_behind(self._workspace, name, reason)

"""Delivers beside `edrisk watch`, which must never wait for a destination."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock

from edrisk.core import damage
from edrisk.runner.courier import GOODBYE
from edrisk.runtime import clock
from edrisk.settings.destinations import Destination
from edrisk.workspace.deliveries import Status, read_status, write_status
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")


class Couriers:
    """Keeps a process of courier.py waiting for each destination, so that no delivery begins with imports.

    In a thread, a long catch-up would hold the interpreter's lock against the ticks, and could not be ended.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock, self._is_closed = workspace, Lock(), False
        # By the destination's name and kind.
        self._running: dict[tuple[str, str], subprocess.Popen[bytes]] = {}

    def wake(self, destinations: Mapping[str, Destination], watched: str = "") -> None:
        """Have these destinations, which are all there are, brought up to date. It returns at once.

        From now on, the webhooks are told that the site `watched` has stopped if this process dies.
        """
        wanted = [(name, "webhook" if each.is_webhook else "database") for name, each in destinations.items()]
        with self._lock:
            if self._is_closed:
                return
            for key, courier in list(self._running.items()):
                if key not in wanted or courier.poll() is not None:
                    _end(self._running.pop(key))
            for name, kind in wanted:
                try:
                    _say(self._running.get((name, kind)) or self._start(name, kind), watched)
                except OSError as error:
                    log.warning("The delivery to %s could not be started: %s.", name, error.strerror)

    def close(self, seconds: float) -> None:
        """Give a last delivery this long, and then end it. The next delivery repeats what was not confirmed."""
        with self._lock:
            self._is_closed = True
        deadline = time.monotonic() + seconds
        for courier in self._running.values():
            _say(courier, GOODBYE)
        for (name, _), courier in self._running.items():
            with suppress(subprocess.TimeoutExpired):
                courier.wait(max(deadline - time.monotonic(), 0))
            _end(courier)
            with damage.tolerated():
                if courier.returncode and not ((status := read_status(self._workspace, name)) and status.behind_since):
                    reason = "Watching was ended during a delivery. The next run, or `edrisk deliver`, finishes it."
                    write_status(self._workspace, name, Status(behind_since=clock.now(), reason=reason))

    def _start(self, name: str, kind: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "edrisk.runner.courier", str(self._workspace.root), name, kind]
        # In a process group of its own, Ctrl-C does not end it before it has said that watching has ended.
        courier = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
        assert courier.stdin
        os.set_blocking(courier.stdin.fileno(), False)
        self._running[name, kind] = courier
        return courier


def _say(courier: subprocess.Popen[bytes], line: str) -> None:
    assert courier.stdin
    # A courier that is frozen has enough to read. One that has died is replaced at the next tick.
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(courier.stdin.fileno(), f"{line}\n".encode())


def _end(courier: subprocess.Popen[bytes]) -> None:
    with courier:
        courier.kill()

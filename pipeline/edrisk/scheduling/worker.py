"""The process behind every task: one request on stdin; log lines and then one answer on stdout, all as JSON lines."""

import json
import logging
import os
import sys
import threading
from pathlib import Path
from typing import TextIO

from edrisk.core import redaction
from edrisk.core.errors import Behind, Busy, Crash, SourceUnavailable
from edrisk.core.interrupts import reraise_interrupt
from edrisk.runtime import limits, process


class _Relay(logging.Handler):
    def __init__(self, channel: TextIO) -> None:
        super().__init__()
        self._channel = channel

    def send(self, **message: object) -> None:
        self._channel.write(json.dumps(message) + "\n")
        self._channel.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(level=record.levelno, log=record.getMessage())


def _silence_libraries() -> TextIO:
    """Their warnings and panics may quote rows. Returns the only way left to reach the task's log."""
    channel = os.fdopen(os.dup(1), "w")
    if not redaction.is_debugging():
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return channel


def _die_with_the_task() -> None:
    """The task keeps stdin open. If it is killed, its retry must not find this process still writing."""
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> None:
    """Serve one request and exit. A failure is answered with a safe message, and with whether a retry may help."""
    process.tune_process()
    from edrisk.workspace.folder import Workspace, keep_files_private

    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_die_with_the_task, daemon=True).start()
    relay, log = _Relay(_silence_libraries()), logging.getLogger("edrisk")
    log.handlers, log.propagate = [relay], False
    log.setLevel(logging.INFO)
    keep_files_private()
    try:
        limits.apply(Path(request["workspace"]))
        # Only now, since the libraries read their limits as they are imported.
        from edrisk.scheduling import actions

        action = getattr(actions, request["action"])
        relay.send(result=action(Workspace(Path(request["workspace"])), **request["arguments"]))
    except Exception as error:
        reraise_interrupt(error)
        if redaction.is_debugging():
            raise
        ours = redaction.as_ours(error)
        relay.send(error=str(ours), may_pass=isinstance(ours, SourceUnavailable | Busy | Behind | Crash))
    # Unloading the modelling libraries would add a good part of a second to every task.
    os._exit(0)


if __name__ == "__main__":
    main()

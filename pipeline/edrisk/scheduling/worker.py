"""The process behind every task: one request in; log lines and then one answer out, all as JSON lines."""

import json
import logging
import os
from pathlib import Path
from socket import socket
from typing import Any

from edrisk.core import redaction
from edrisk.core.errors import Behind, Busy, Crash, SourceUnavailable
from edrisk.core.interrupts import reraise_interrupt
from edrisk.runtime import limits


def send(task: socket, **message: object) -> None:
    """Write one line to the task."""
    task.sendall(json.dumps(message).encode() + b"\n")


class _Relay(logging.Handler):
    def __init__(self, task: socket) -> None:
        super().__init__()
        self._task = task

    def emit(self, record: logging.LogRecord) -> None:
        send(self._task, level=record.levelno, log=record.getMessage())


def work(task: socket, workspace: Path, request: dict[str, Any]) -> None:
    """Serve the request and exit. A failure is answered with a safe message, and with whether a retry may help."""
    os.environ.update(request["environment"])
    if redaction.is_debugging():
        for descriptor in (1, 2):
            os.dup2(task.fileno(), descriptor)
    log = logging.getLogger("edrisk")
    log.handlers, log.propagate = [_Relay(task)], False
    log.setLevel(logging.INFO)
    try:
        limits.apply(workspace)
        # Only now, since the libraries read their limits as they are imported.
        from edrisk.scheduling import actions
        from edrisk.workspace.folder import Workspace, keep_files_private

        keep_files_private()
        send(task, result=getattr(actions, request["action"])(Workspace(workspace), **request["arguments"]))
    except Exception as error:
        reraise_interrupt(error)
        if redaction.is_debugging():
            raise
        ours = redaction.as_ours(error)
        send(task, error=str(ours), may_pass=isinstance(ours, SourceUnavailable | Busy | Behind | Crash))
    # A thread that still waits for a source must not keep the task waiting too.
    os._exit(0)
